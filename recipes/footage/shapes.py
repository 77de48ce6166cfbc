"""Drawn shapes, which developers try first: blocks that bounce, pendulums and clocks."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from recipes.footage.camera import SCENE
from recipes.footage.figures import any_backdrop, any_colour
from recipes.random_draws import log_uniform
from recipes.schedules import Schedule

_PATHS = "line", "bounce", "pendulum", "circle", "pulse"


def shape_pictures(rng: Generator, schedule: Schedule) -> Iterator[Image.Image]:
    """A plain or textured shape, bold or faint, that goes once along its path in a repetition."""
    is_plain = rng.random() < 0.6
    backdrop = Image.new("RGB", SCENE, any_colour(rng)) if is_plain else any_backdrop(rng)
    texture = rng.integers(0, 256, (*[rng.choice([1, 1, 4, 12, 40])] * 2, 3), np.uint8)
    paint, side = Image.fromarray(texture), SCENE[1] * log_uniform(rng, 0.07, 0.35)
    opacity, is_round = int(rng.choice([255, 255, 255, 90, 40])), rng.random() < 0.4
    path, centre = rng.choice(_PATHS), np.array(SCENE) * rng.uniform(0.4, 0.6, 2)
    reach, start = SCENE[1] * log_uniform(rng, 0.06, 0.33), rng.choice([0, 0.25, rng.random()])
    heading = rng.choice([1, 1j, np.exp(1j * rng.uniform(0, np.pi))])
    for angle in 2 * np.pi * (schedule.phase + start * schedule.rate.all()):
        offset = reach * _offset(path, angle, heading)
        size = round(side * (1 - (path == "pulse") * 0.35 * np.cos(angle)))
        picture, middle = backdrop.copy(), centre + np.array([offset.real, offset.imag])
        if path == "pendulum":
            ImageDraw.Draw(picture).line([*(centre - [0, 1.5 * reach]), *middle], "grey", 2)
        mask = Image.new("L", (size, size), 0 if is_round else opacity)
        ImageDraw.Draw(mask).ellipse((0, 0, size, size), opacity)
        corner = (middle - size / 2).round().astype(int).tolist()
        picture.paste(paint.resize(mask.size, Image.Resampling.NEAREST), corner, mask)
        yield picture


def with_clock(rng: Generator, pictures: Iterable[Image.Image], fps: int) -> Iterator[Image.Image]:
    """Burn in a clock, whose ticks are no action."""
    corner = np.array(SCENE) * (rng.uniform(0.1, 0.4), rng.choice([0.12, 0.8]))
    start, size, outline = rng.uniform(0, 86400), rng.uniform(12, 30), int(rng.integers(3))
    date = rng.choice(["", "2021-03-14 ", "CAM 2 "])
    for frame, picture in enumerate(pictures):
        now = int(start + frame / fps)
        text = f"{date}{now // 3600:02}:{now // 60 % 60:02}:{now % 60:02}"
        stamped = picture.copy()
        ImageDraw.Draw(stamped).text(
            corner.tolist(),
            text,
            "white",
            font_size=size,
            stroke_width=outline,
            stroke_fill="black",
        )
        yield stamped


def _offset(path: str, angle: float, heading: complex) -> complex:
    """The shape's place, as x + iy, within about one of the centre."""
    return {
        "line": -np.cos(angle) * heading,
        "bounce": 1j * (1 - 2 * abs(np.sin(angle / 2))),
        "pendulum": 2j * np.exp(0.5j * np.cos(angle)) - 1.5j,
        "circle": np.exp(1j * angle),
        "pulse": 0j,
    }[path]
