"""The features that the network is trained on. They are extracted once, into stores in WORK."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.numpy import load_file, save

from data.errors import PipelineError
from data.grids import pool
from data.sources.rows import Dataset, Row
from data.store.store import open_store
from data.support import files
from data.support.console import progress
from data.views import DENSE, DENSE_GRID
from extract.encoders.choice import counting_encoder
from extract.encoders.loading import load_encoder
from extract.extraction import ExtractRequest, extract
from heads.inputs.samples import Sample, read_sample
from recipes.datasets import SOURCES, Clip
from recipes.footage.making import MadeVideo, make_footage
from recipes.footage.refilming import refilmed, refilmed_still

LIGHT, POSES = "light", "poses"
# For each encoder: its weights, and the n for which it encodes every n-th made video.
ENCODERS = {LIGHT: (None, 1), "swin": ("imagenet", 15)}
_TAKES = 2  # in which each real video is filmed again
_STILL_EVERY = 3  # One video in so many gives a still.


class RealFeatures(NamedTuple):
    clip: Clip
    encoder: str  # or POSES
    sample: Sample


class Refilmed(NamedTuple):
    takes: list[RealFeatures]  # parts of the clips, from a carried camera
    stills: list[RealFeatures]  # single frames of the clips, from a restless camera


class MadeFeatures(NamedTuple):
    video: MadeVideo
    encoder: str
    sample: Sample


def real_features(clips: Sequence[Clip], work: Path, encoders: Sequence[str]) -> list[RealFeatures]:
    """The features of the clips that are trained on."""
    clips = [clip for clip in clips if clip.is_trained_on]
    found = [RealFeatures(c, POSES, _pose_sample(c)) for c in clips if c.source.is_poses]
    for encoder in encoders:
        for source in SOURCES:
            if source.is_poses or not (source.is_augmented or encoder == LIGHT):
                continue
            chosen = [clip for clip in clips if clip.source == source]
            samples = _samples([c.row for c in chosen], Path(source.labels).stem, work, encoder)
            found += [RealFeatures(c, encoder, s) for c, s in zip(chosen, samples, strict=True)]
    return found


def refilmed_features(clips: Sequence[Clip], work: Path) -> Refilmed:
    """`light`'s features of the videos that are filmed again. Times are those of their clips."""
    clips = [clip for clip in clips if clip.is_trained_on and not clip.source.is_poses]
    encoder = load_encoder(counting_encoder(LIGHT, None))
    encode = encoder.network(torch.device("cpu"), torch.bfloat16)
    (folder := work / LIGHT / "refilmed").mkdir(parents=True, exist_ok=True)
    takes = [(clip, take, refilmed) for take in range(_TAKES) for clip in clips]
    stills = [(clip, _TAKES, refilmed_still) for clip in clips[::_STILL_EVERY]]
    found = []
    with progress("Filming again", len(takes) + len(stills)) as advance, torch.inference_mode():
        for clip, take, film in takes + stills:
            seed = take, zlib.crc32(clip.row.id.encode())
            path = folder / f"{clip.row.path.stem}-{seed[1]}-{take}.safetensors"
            if not path.exists():
                pictures, edges = film(np.random.default_rng(seed), clip, encoder.picture)
                batches = torch.from_numpy(pictures).split(encoder.batch)
                features = pool(torch.cat([*map(encode, batches)]).float().numpy(), DENSE_GRID)
                files.write_whole(path, save({"features": features, "edges": edges}))
            found.append(RealFeatures(clip, LIGHT, _sample_of(**load_file(path))))
            advance()
    return Refilmed(found[: len(takes)], found[len(takes) :])


def _sample_of(features: np.ndarray, edges: np.ndarray) -> Sample:
    return Sample((torch.tensor(features),), edges, (edges[:-1],))


def made_features(
    clips: Sequence[Clip], work: Path, encoders: Sequence[str], drawn: int
) -> list[MadeFeatures]:
    """The features of the videos that are made from the clips, and of `drawn` drawn ones."""
    footage, found = make_footage(clips, work / "footage", drawn), []
    for encoder in encoders:
        chosen = footage[:: ENCODERS[encoder][1]]
        rows = [Row(f"{made.path.parent.name}/{made.path.name}", made.path) for made in chosen]
        samples = _samples(rows, "footage", work, encoder)
        found += [MadeFeatures(m, encoder, s) for m, s in zip(chosen, samples, strict=True)]
    return found


def _samples(rows: list[Row], name: str, work: Path, encoder: str) -> Iterator[Sample]:
    """Extract what the store lacks, and read each row's features and labels."""
    if not rows:
        return
    location, weights = work / encoder / f"{name}.zarr", ENCODERS[encoder][0]
    request = ExtractRequest(
        Dataset(name, rows, benchmark=True),
        location,
        [DENSE.name],
        encoder=encoder,
        weights=weights,
        precision="bf16",
    )
    if failed := extract(request).failed:
        raise PipelineError(f"{failed[0].id}: {failed[0].reason}")
    store = open_store(location)
    for row in rows:
        yield read_sample(store, store.info(row.id), [DENSE], DENSE_GRID)


def _pose_sample(clip: Clip) -> Sample:
    poses = torch.from_numpy(np.load(clip.row.path)).half()[:, None, None]
    edges = np.arange(len(poses) + 1) / (clip.row.fps or np.nan)
    cycles = clip.cycles() if clip.row.cycles else None
    return Sample((poses,), edges, (edges[:-1],), count=clip.count, cycles=cycles)
