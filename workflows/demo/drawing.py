"""Drawn clips with known counts, so that the whole pipeline can be tried with no data."""

import csv
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from data import defaults
from data.errors import PipelineError
from data.support import files
from data.support.console import log
from workflows.project.template import write_template

FPS = 30
LABELS = "labels.csv"
CLIPS = {"train": 24, "test": 9}
_OURS = ".made-by-pipeline-run"
_WIDTH, _HEIGHT = 320, 240
_ACTIONS = ("jumping_jack", "squat", "curl")


def draw_project(folder: Path, weights: str) -> Path:
    """Draw the clips, and write a pipeline.yaml. An earlier one is kept, with any edits."""
    config = folder / defaults.PROJECT
    if not (folder / _OURS).exists() and any(folder.glob("*")):
        raise PipelineError(f"{folder} holds other files. Name a new folder with --out.")
    (folder / _OURS).mkdir(parents=True, exist_ok=True)
    if config.exists():
        log.info("Going on with %s as it is, with the weights that it names.", config)
    else:
        log.info("Drawing %d clips in %s.", sum(CLIPS.values()), folder)
        write_template(config, draw_dataset(folder, CLIPS), weights)
    return config


def draw_dataset(folder: Path, splits: Mapping[str, int], seed: int = 0) -> Path:
    """Draw clips of 2 to 12 repetitions, and return their manifest. `splits` gives how many."""
    rows: list[tuple[object, ...]] = []
    for split, clips in splits.items():
        for count in np.linspace(2, 12, clips).round().astype(int):
            random = np.random.default_rng([seed, len(rows)])
            # The length is independent of the count, so that a head cannot guess from it.
            length, (before, after) = random.integers(150, 210), random.integers(0, 20, 2)
            shares = np.append(0, random.uniform(0.9, 1.1, int(count)).cumsum())
            bounds = (before + shares / shares[-1] * (length - before - after)).round().astype(int)
            phases = np.interp(np.arange(length), bounds, np.arange(count + 1))
            action = _ACTIONS[len(rows) % len(_ACTIONS)]
            name = f"clips/{len(rows):02}-{action}.mp4"
            if not (folder / name).exists():
                _write(folder / name, _frames(action, phases, random))
            cycles = " ".join(f"{a}-{b}" for a, b in itertools.pairwise(bounds))
            rows.append((name, split, action, count, cycles))
    manifest = folder / LABELS
    with files.replacing(manifest) as temporary, temporary.open("w", newline="") as stream:
        csv.writer(stream).writerows([("video", "split", "action", "count", "cycles"), *rows])
    return manifest


def _frames(
    action: str, phases: NDArray[np.float64], random: np.random.Generator
) -> Iterator[Image.Image]:
    wall, floor, shirt = (
        tuple(random.integers(*light, 3).tolist()) for light in ((170, 250), (90, 160), (0, 130))
    )
    feet = np.array([random.uniform(0.35, 0.65) * _WIDTH, 0.9 * _HEIGHT])
    size = random.uniform(0.6, 0.72) * _HEIGHT
    for phase in phases:
        image = Image.new("RGB", (_WIDTH, _HEIGHT), wall)
        pen = ImageDraw.Draw(image)
        pen.rectangle((0, 0.82 * _HEIGHT, _WIDTH, _HEIGHT), floor)
        head, limbs = _pose(action, (1 - np.cos(2 * np.pi * phase)) / 2)
        for side in (-1, 1):
            for limb in limbs:
                points = (feet + np.array(limb) * (side, -1) * size).flatten().tolist()
                pen.line(points, shirt, width=round(size / 13), joint="curve")
        pen.circle((feet[0], feet[1] - head * size), size / 11, shirt)
        yield image


def _pose(action: str, effort: float) -> tuple[float, list[list[tuple[float, float]]]]:
    """The head's height, and the right half's trunk, leg and arm, in heights of the figure."""
    spread, bend, curl = (effort * (action == name) for name in _ACTIONS)
    hip = 0.45 - 0.25 * bend - 0.03 * spread
    shoulder, upper = hip + 0.33, 0.3 + 2.3 * spread + 1.2 * bend
    elbow = 0.2 * np.sin(upper), shoulder - 0.2 * np.cos(upper)
    lower = upper + 2.5 * curl
    hand = elbow[0] + 0.2 * np.sin(lower), elbow[1] - 0.2 * np.cos(lower)
    knee = 0.06 + 0.1 * spread + 0.17 * bend, hip / 2 + 0.08 * bend
    trunk_and_leg = [(0, shoulder), (0, hip), knee, (0.09 + 0.2 * spread, 0)]
    return shoulder + 0.12, [trunk_and_leg, [(0, shoulder), elbow, hand]]


def _write(path: Path, images: Iterable[Image.Image]) -> None:
    with files.replacing(path) as temporary, av.open(str(temporary), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = _WIDTH, _HEIGHT
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
