"""Generated videos, stores and samples for the tests of stage two."""

import hashlib
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from generated_features import write_store
from msgspec.structs import replace

from data.labels.history import set_rows
from data.records import Labels, Video
from data.store.store import Store
from data.timeline import Timeline
from heads.base import build_head
from heads.inputs.samples import Sample
from heads.request import TrainRequest
from heads.settings import resolve
from heads.training import train

SMALL = {"epochs": 2, "width": 64, "batch_size": 4}


def without_fsync():
    """The store's own tests cover durability. Here it would only cost time."""
    return mock.patch("os.fsync")


def make_video(number: int, split: str | None, name: str | None = None) -> Video:
    """2 to 14 cycles at a changing speed, with a pause in most videos."""
    rng = np.random.default_rng(number)
    count = round(2 * 7 ** rng.random())
    lengths = np.round(rng.uniform(14, 30) * rng.uniform(0.9, 1.1, count)).astype(int)
    pauses = np.zeros(count + 1, int)
    pauses[rng.integers(count + 1)] = rng.uniform(0, 1.2) * lengths.sum()
    ends = np.cumsum(lengths + pauses[:-1])
    cycles = tuple(zip((ends - lengths).tolist(), ends.tolist(), strict=True))
    frames = int(ends[-1] + pauses[-1])
    return Video(
        id=name or f"{split}/{number:03}.mp4",
        source="my labels.csv",
        split=split,
        content=hashlib.sha256(str(number).encode()).hexdigest(),
        timeline=Timeline.constant(frames, 25),
        start=0,
        end=frames,
        labels=Labels(count, cycles, cycles[0], action=f"action {number % 3}"),
    )


def make_videos(**sizes: int) -> list[Video]:
    splits = [split for split, size in sizes.items() for _ in range(size)]
    return [make_video(i, None if s == "unsplit" else s) for i, s in enumerate(splits)]


def make_store(path: Path, videos: list[Video], plans=("htrm",), grid: int = 1) -> Store:
    with without_fsync():
        return write_store(path, videos, plans, grid)


def relabel(path: Path, id: str, **labels) -> None:
    store = Store(path)
    video = store.info(id)
    set_rows(store, [replace(video, labels=replace(video.labels, **labels))])


def small_request(store: Path, out: Path, head: str = "htrm", **settings) -> TrainRequest:
    return TrainRequest(str(store), head, out, settings=SMALL | settings)


def make_head(name: str, channels: int = 6, grid: int = 1, **settings):
    """A small head with every weight random, so that no zero hides a mistake."""
    torch.manual_seed(0)
    settings = {"width": 64, "precision": "fp32"} | settings
    head = build_head(name, resolve(name, settings), channels, grid)
    for parameter in head.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return head.eval()


def make_sample(tokens: int, views: int = 1, seed: int = 0, grid: int = 1, **fields) -> Sample:
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(views, tokens, grid, grid, 6, generator=generator).half()
    edges = np.arange(tokens + 1.0)
    fields = {"content": f"video {seed}", "first_token": min(2, tokens - 4), "count": 3} | fields
    return Sample(tuple(features), edges, (edges[:-1] + 0.5,) * views, **fields)


@pytest.fixture(autouse=True)
def quick_writes():
    with without_fsync():
        yield


@pytest.fixture(scope="session")
def trained_project(tmp_path_factory):
    """A folder with `features.zarr` and `runs/htrm`. Tests do not change it."""
    folder = tmp_path_factory.mktemp("trained")
    videos = make_videos(train=8, val=3, test=4)
    make_store(folder / "features.zarr", videos, ["htrm", "fca"])
    train(small_request(folder / "features.zarr", folder / "runs/htrm"))
    return folder


@pytest.fixture
def project(trained_project, tmp_path, monkeypatch):
    """A copy of it to change, as the working folder."""
    folder = shutil.copytree(trained_project, tmp_path / "project")
    monkeypatch.chdir(folder)
    return folder
