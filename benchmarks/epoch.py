"""Time a training epoch of `htrm` beside reading serially, and beside encoding again.

    python benchmarks/epoch.py [STORE]

STORE is a Zarr folder with the plan `htrm` on a grid of 7. Without one, features are generated.
An epoch is all that `pipeline train` repeats: fitting, validating, and saving the checkpoint.
The serial path reads each video when it is needed, with stock zarr, and pools it with stock NumPy.
mmaction2 encodes in fp32, and gets one window a call, as TransRAC calls it.
"""

import hashlib
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import click
import numpy as np
import torch
import zarr

from data.grids import pool
from data.labels.history import set_rows
from data.records import FeatureSpec, Labels, Video
from data.store.formats.base import Features
from data.store.formats.folder import ZarrFolder
from data.store.store import Store, open_store
from data.support.console import table
from data.timeline import Timeline
from data.views import PLANS
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import load_weights
from heads.inputs.samples import Sample, read_sample
from heads.request import TrainRequest
from heads.training import plan_training
from heads.training.checkpoint import Checkpoint
from heads.training.loop import Trainer

_SHARE_OF_WINDOWS = 2  # One in this many is timed, and the time is scaled up.
_VIDEOS_FOR_PAPER_STEM = 10


class StockZarr(ZarrFolder):
    def features(self, path: str) -> Features:
        return zarr.open_array(self.root / path, mode="r")[:]


class SerialTrainer(Trainer):
    def __init__(self, recipe, settings, store, roles, scratch) -> None:
        super().__init__(recipe, settings, store, roles)
        self.store = Store(store.location, store.labels, StockZarr(Path(store.location)))

    def _samples(self, videos: Iterable[Video]) -> Iterator[Sample]:
        for video in videos:
            with mock.patch(
                "heads.inputs.samples._pooled", lambda whole, grids: pool(whole, *grids)
            ):
                sample = read_sample(self.store, video, PLANS["htrm"], *self.recipe.pooling)
            yield sample


def generated_store(path: Path, videos: int) -> Store:
    """Noise in the shape of Swin's features. An epoch's time does not depend on what they show."""
    store, rng = Store(path), np.random.default_rng(0)
    store.prepare(
        FeatureSpec("generated", "none", 768, "generated"), dict.fromkeys(PLANS["htrm"], (7,))
    )
    noise = rng.standard_normal((64, 7, 7, 768), np.float32).astype(np.float16)
    for number in range(videos):
        video = Video(
            id=f"{number}.mp4",
            split="train",
            content=hashlib.sha256(bytes(number)).hexdigest(),
            timeline=Timeline.constant(300, 30),
            start=0,
            end=300,
            labels=Labels(6, tuple((start, start + 50) for start in range(0, 300, 50))),
        )
        set_rows(store, [video])
        for view in PLANS["htrm"]:
            store.write(video, view, view.cut(video), rng.permutation(noise), {})
    return store


def encoding_seconds(video: Video, weights: str) -> float:
    """The encoder alone, without decoding. Its time does not depend on what the frames show."""
    encoder = ReferenceSwin(load_weights(weights), torch.device("cpu"), torch.float32)
    seconds = 0.0
    with torch.inference_mode():
        for view in PLANS["htrm"]:
            windows, length = view.cut(video).clips.shape
            window = torch.randint(256, (1, length, 224, 224, 3), dtype=torch.uint8)
            encoder(window)
            start = time.perf_counter()
            for _ in range(windows // _SHARE_OF_WINDOWS):
                encoder(window)
            seconds += (time.perf_counter() - start) * _SHARE_OF_WINDOWS
    return seconds


class Timed:
    """A training on up to `most` videos, which goes on one epoch at a time."""

    def __init__(
        self, store: Store, most: int, scratch: Path | None, kind: type = Trainer, **settings
    ) -> None:
        request = TrainRequest(store.location, settings={"epochs": 20, "device": "cpu", **settings})
        resolved, roles, recipe = plan_training(request, store)
        share = min(1, most / (len(roles.train) + len(roles.validation)))
        train, validation = (
            part[: round(share * len(part))] for part in (roles.train, roles.validation)
        )
        trainer = kind(
            recipe, resolved, store, replace(roles, train=train, validation=validation), scratch
        )
        self.state, self.videos = Checkpoint(recipe), len(train + validation)
        self.epochs, self.times = trainer.epochs(self.state), []

    def advance(self, checkpoint: Path) -> None:
        start = np.array([time.perf_counter(), time.process_time()])
        next(self.epochs)
        self.state.save(checkpoint)
        self.times.append(([time.perf_counter(), time.process_time()] - start) / self.videos)

    def seconds(self) -> np.ndarray:
        """Wall and CPU time for a video, in the median epoch after the first."""
        return np.median(self.times[1:], axis=0)


def pooled_copy(store: Store, path: Path, grid: int) -> Store:
    copy = Store(path)
    copy.prepare(store.kind, dict.fromkeys(PLANS["htrm"], (grid,)))
    set_rows(copy, store.videos())
    for view in PLANS["htrm"]:
        for key in store.keys(view):
            clip = store.read_entry(view, key)
            copy.write_entry(view, key, replace(clip, features=pool(clip.features, grid)))
    return copy


@click.command(help=__doc__)
@click.argument("location", metavar="[STORE]", required=False)
@click.option("--weights", default="imagenet", show_default=True)
@click.option("--videos", type=click.IntRange(2), default=48, show_default=True)
@click.option("--light-only", is_flag=True, help="Leave out mmaction2 and the paper's stem.")
def main(location: str | None, weights: str, videos: int, light_only: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        store = open_store(location) if location else generated_store(work / "s.zarr", videos)
        small = pooled_copy(store, work / "pooled.zarr", 2)
        serial = Timed(store, videos, None, SerialTrainer, cache_mb=0)
        light = {
            "7x7, nothing kept, read serially": serial,
            "7x7, nothing kept, read ahead": Timed(store, videos, None, cache_mb=0),
            "7x7, cache_mb=0": Timed(store, videos, work, cache_mb=0),
            "7x7, in memory": Timed(store, videos, work),
            "2x2, cache_mb=0": Timed(small, videos, work, cache_mb=0),
        }
        for timed in 4 * list(light.values()):  # In turn, since the machine's speed drifts.
            timed.advance(work / "checkpoint.safetensors")
        if len({tuple(timed.state.history) for timed in light.values()}) > 1:
            raise click.ClickException("The ways of reading gave different trainings.")
        timings, encoding = dict(light), None
        if not light_only:
            paper = Timed(store, min(videos, _VIDEOS_FOR_PAPER_STEM), work, stem="paper")
            for _ in range(2):
                paper.advance(work / "checkpoint.safetensors")
            timings["7x7, in memory, the paper's stem"] = paper
            encoding = encoding_seconds(store.videos()[0], weights)
            click.echo(f"mmaction2 encodes a video in {encoding:.1f} s")
    rows = []
    for name, timed in timings.items():
        wall, cpu = timed.seconds()
        beside_serial = f"{serial.seconds()[0] / wall:.1f}x" if name in light else ""
        beside_encoding = f"{encoding / wall:,.0f}x" if encoding else ""
        times = f"{wall * 1000:,.1f}", f"{cpu * 1000:,.1f}"
        rows.append([name, timed.videos, *times, beside_serial, beside_encoding])
    click.echo(f"{torch.get_num_threads()} threads")
    header = ["store", "videos", "ms a video", "CPU ms", "beside serial", "beside encoding"]
    click.echo(table(header, rows))


if __name__ == "__main__":
    main()
