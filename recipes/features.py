"""The corpus as features, made by the product's own extraction and kept in a working folder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from data.errors import PipelineError
from data.sources.reading import read_source
from data.sources.rows import Dataset, Row
from data.store.store import open_store
from data.views import DENSE, DENSE_GRID
from extract.extraction import ExtractRequest, extract
from heads.inputs.samples import Sample, read_sample
from recipes.datasets import VIDEOS, Clip, real_clips
from recipes.footage.making import Made, make_footage

LIGHT, POSES = "light", "poses"
_SHORT = 200  # frames: slow encoders see no longer clips


class Encoding(NamedTuple):
    """An encoder, and how much of the corpus it is given: one clip in so many, or none."""

    name: str
    encoder: str
    weights: str | None = None
    only_short: bool = False
    real_step: int = 1
    made_step: int | None = 1  # None keeps the encoder out of training altogether.


ENCODINGS = (
    Encoding(LIGHT, "light"),
    Encoding("swin", "swin", "imagenet", made_step=15),
    Encoding("dinov2", "hf:facebook/dinov2-small", only_short=True, real_step=3, made_step=None),
)


class Real(NamedTuple):
    clip: Clip
    encoding: str
    sample: Sample


class Encoded(NamedTuple):
    made: Made
    encoding: str
    sample: Sample


def real_features(datasets: Path, work: Path, encodings: Sequence[Encoding]) -> list[Real]:
    clips = real_clips(datasets)
    found = [
        Real(clip, POSES, _pose_sample(clip.row)) for clip in clips if clip.dataset not in VIDEOS
    ]
    for encoding in encodings:
        for name, source in VIDEOS.items():
            chosen = [clip for clip in clips if clip.dataset == name]
            if encoding.only_short:
                chosen = [clip for clip in chosen if len(clip.frames()) <= _SHORT]
            chosen = chosen[:: encoding.real_step]
            dataset = replace(read_source(datasets / source), rows=[clip.row for clip in chosen])
            samples = _samples(
                dataset, work / encoding.name / f"{Path(source).stem}.zarr", encoding
            )
            found += [Real(c, encoding.name, s) for c, s in zip(chosen, samples, strict=True)]
    return found


def made_features(datasets: Path, work: Path, encodings: Sequence[Encoding]) -> list[Encoded]:
    videos = [clip for clip in real_clips(datasets) if clip.dataset in VIDEOS]
    footage, found = make_footage(videos, work / "footage"), []
    for encoding in (encoding for encoding in encodings if encoding.made_step):
        chosen = footage[:: encoding.made_step]
        rows = [Row(f"{made.path.parent.name}/{made.path.name}", made.path) for made in chosen]
        samples = _samples(
            Dataset("footage", rows), work / encoding.name / "footage.zarr", encoding
        )
        found += [Encoded(m, encoding.name, s) for m, s in zip(chosen, samples, strict=True)]
    return found


def _samples(dataset: Dataset, location: Path, encoding: Encoding) -> Iterator[Sample]:
    if not dataset.rows:
        return
    options = {"encoder": encoding.encoder, "weights": encoding.weights, "precision": "bf16"}
    if failed := extract(ExtractRequest(dataset, location, ["dense"], **options)).failed:
        raise PipelineError(f"{failed[0].id}: {failed[0].reason}")
    store = open_store(location)
    for row in dataset.rows:
        yield read_sample(store, store.info(row.id), [DENSE], DENSE_GRID)


def _pose_sample(row: Row) -> Sample:
    poses = torch.from_numpy(np.load(row.path)).half()[:, None, None]
    edges = np.arange(len(poses) + 1) / row.fps
    cycles = np.array(row.cycles) / row.fps if row.cycles else None
    first = next((tuple(cycle) for cycle in cycles if np.ptp(cycle)), None) if row.cycles else None
    return Sample((poses,), edges, (edges[:-1],), first_cycle=first, count=row.count, cycles=cycles)
