"""What the tests of data/, extract/ and pipeline.py share."""

import json
import logging
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from click.testing import CliRunner

import pipeline
from data import open_store
from data.labels.history import set_rows
from data.records import FeatureSpec, Labels, Video
from data.store.store import Store
from data.timeline import Timeline
from data.views import VIEWS

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
DATASETS = SHARED / "datasets"
PIPELINE = [sys.executable, str(ROOT / "pipeline.py")]
KIND = FeatureSpec("e" * 64, "test", 8, "test.pth")
BITS = 10

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")


def invoke(*arguments, status=0):
    log = logging.getLogger("pipeline")
    before = log.handlers, log.propagate, log.level
    try:
        result = CliRunner().invoke(
            pipeline.main, list(map(str, arguments)), catch_exceptions=False
        )
    finally:
        log.handlers, log.propagate = before[:2]
        log.setLevel(before[2])
    assert result.exit_code == status, result.output
    return result


def ask(*arguments, status=0):
    return json.loads(invoke(*arguments, "--json", status=status).stdout)


def spawn(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*PIPELINE, *map(str, arguments)], **pipes | options)


def random_weights(width=32, depth=6, seed=0):
    import torch

    from extract.encoders.swin.weights import Architecture

    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for name, shape in Architecture(width, (2, 2, depth, 2)).shapes().items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) == 1:
            tensors[name] = 0.1 * noise + name.endswith("weight")
        else:
            tensors[name] = noise if "table" in name else noise / noise[0].numel() ** 0.5
    return tensors


def numbered(number, seed=0, size=(160, 96)):
    """A picture whose top edge spells its number in binary, over a pattern that moves."""
    width, height = size
    rows, columns = np.mgrid[:height, :width]
    shade = 128 + 80 * np.sin((columns + 3 * number) / 9 + seed) * np.cos(rows / (7 + seed % 5))
    picture = np.stack([shade, shade * 0.7, 255 - shade], axis=-1).astype(np.uint8)
    bits = number >> np.arange(BITS)[::-1] & 1
    picture[: height // 6] = 255 * bits[np.arange(width) * BITS // width, None]
    return picture


def number_in(picture):
    height, width, _ = picture.shape
    cells = picture[height // 12, (np.arange(BITS) * 2 + 1) * width // (2 * BITS)].mean(axis=1)
    return int("".join("01"[int(cell > 128)] for cell in cells), 2)


def write_video(
    path,
    frames=6,
    seed=0,
    codec="libx264",
    options=None,
    times=None,
    container=None,
    prepare=None,
    size=(160, 96),
    fps=30,
):
    """`frames` is a number of numbered pictures, or the pictures themselves."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    pictures = (
        [numbered(i, seed, size) for i in range(frames)] if isinstance(frames, int) else frames
    )
    with av.open(str(path), "w", **(container or {})) as output:
        stream = output.add_stream(codec, fps, options or {})
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt = {"mjpeg": "yuvj420p", "gif": "rgb8", "prores": "yuv422p10le"}.get(
            codec, "yuv420p"
        )
        if times is not None:
            context.time_base = Fraction(1, 3000)
        if prepare:
            prepare(stream)
        for i, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts = i if times is None else round(times[i] * 3000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def record(name, n_frames=40, split="train", content=None, **labels):
    import hashlib

    return Video(
        id=name,
        source="made",
        split=split,
        content=hashlib.sha256((content or name).encode()).hexdigest(),
        timeline=Timeline.constant(n_frames, 30),
        start=0,
        end=n_frames,
        labels=Labels(**labels),
    )


def features_of(video, view, grid=2):
    random = np.random.default_rng([int(video.content[:8], 16), len(view)])
    shape = len(VIEWS[view].cut(video).frames), grid, grid, KIND.channels
    return random.normal(size=shape).astype(np.float16)


def fill(location, videos, views=("uniform4", "dense"), grid=2, kind=KIND, labels=None):
    store = Store(location, labels)
    store.prepare(kind, {VIEWS[view]: (grid,) for view in views})
    set_rows(store, videos)
    for video in videos:
        for view in views:
            store.write(
                video, VIEWS[view], VIEWS[view].cut(video), features_of(video, view, grid), {}
            )
    store.commit()
    return open_store(location, labels)


def contents(location):
    """Everything that a reader of a store can see."""
    store = open_store(location)
    clips = {
        (name, view.name): (clip.features.shape, clip.features.tobytes(), clip.frames.tolist())
        for name in store.ids()
        for view in store.views()
        if store.has(name, view)
        for clip in [store.read(name, view)]
    }
    return store.kind, {name: dict(store.rows(name)) for name in store.label_sets()}, clips


def write_array(path, seed=0, frames=40):
    """Features to import, which stand in for a video where only labels matter."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.random.default_rng(seed).normal(size=(frames, 3)))


def flip_byte(path, position=None):
    content = bytearray(Path(path).read_bytes())
    content[len(content) // 2 if position is None else position] ^= 0x10
    Path(path).write_bytes(content)
