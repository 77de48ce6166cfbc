"""Time a training epoch of `htrm` beside encoding its videos again with mmaction2 in fp32.

    python benchmarks/epoch.py STORE

STORE holds the plan `htrm` on a grid of 7. An epoch is all that `pipeline train` repeats: fitting,
validating, and saving the checkpoint. mmaction2 gets one window a call, as TransRAC calls it.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click
import torch

from data.grids import pool
from data.records import Video
from data.store.store import Store, open_store
from data.support.console import table
from data.views import PLANS
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import load_weights
from heads.request import TrainRequest
from heads.training import plan_training
from heads.training.checkpoint import Checkpoint
from heads.training.loop import Trainer

_SHARE_OF_WINDOWS = 2  # One in this many is timed, and the time is scaled up.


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


def epoch_seconds(store: Store, work: Path, most: int, **settings: object) -> tuple[float, int]:
    """Seconds per video in the second epoch, on up to `most` videos, and their number."""
    request = TrainRequest(store.location, settings={"epochs": 2, "device": "cpu", **settings})
    resolved, roles, recipe = plan_training(request, store)
    share = min(1, most / (len(roles.fit) + len(roles.choose)))
    fit, choose = (part[: round(share * len(part))] for part in (roles.fit, roles.choose))
    trainer = Trainer(recipe, resolved, store, replace(roles, fit=fit, choose=choose))
    state, ends = Checkpoint(recipe), []
    for _ in trainer.epochs(state):
        state.save(work / "checkpoint.safetensors")
        ends.append(time.perf_counter())
    return (ends[1] - ends[0]) / len(fit + choose), len(fit + choose)


def pooled_copy(store: Store, path: Path, grid: int) -> Store:
    copy = Store(path)
    copy.prepare(store.kind, dict.fromkeys(PLANS["htrm"], (grid,)))
    copy.label(store.videos())
    for view in PLANS["htrm"]:
        for key in store.keys(view):
            clip = store.read_entry(view, key)
            copy.write_entry(view, key, replace(clip, features=pool(clip.features, grid)))
    return copy


@click.command(help=__doc__)
@click.argument("location", metavar="STORE")
@click.option("--weights", default="imagenet", show_default=True)
def main(location: str, weights: str) -> None:
    store = open_store(location)
    encoding = encoding_seconds(store.videos()[0], weights)
    rows = [["mmaction2, fp32, encoding again", 1, f"{encoding * 1000:,.0f}", "1x"]]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        small = pooled_copy(store, work / "pooled.zarr", 2)
        for name, source, most, settings in (
            ("light stem, 7x7 store", store, 48, {}),
            ("light stem, 7x7 store, nothing cached", store, 48, {"cache_mb": 0}),
            ("light stem, 2x2 store", small, 48, {}),
            ("light stem, 2x2 store, nothing cached", small, 48, {"cache_mb": 0}),
            ("paper stem, 7x7 store", store, 19, {"stem": "paper"}),
        ):
            seconds, videos = epoch_seconds(source, work, most, **settings)
            rows.append([name, videos, f"{seconds * 1000:,.1f}", f"{encoding / seconds:,.0f}x"])
    click.echo(f"{torch.get_num_threads()} threads")
    click.echo(table(["work", "videos", "ms a video", "speed"], rows))


if __name__ == "__main__":
    main()
