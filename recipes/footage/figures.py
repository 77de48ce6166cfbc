"""Drawn figures, for what the real clips lack: flat colours, dead rests, sides that take turns."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from recipes.footage.camera import SCENE
from recipes.footage.replays import effort
from recipes.random_draws import wander
from recipes.schedules import Schedule

# A pose is [side, joint]. The joints: shoulder, elbow, hip, knee, and the body's rise and shift.
_JOINTS = 6
_MOVES = np.array(
    [
        [2.4, 0, 0, 0, 0, 0],  # raise
        [1.4, 0, 0, 0, 0, 0],  # raise to the side
        [0, 2.4, 0, 0, 0, 0],  # curl
        [0.8, 0, 1.1, -2.0, 0, 0],  # squat, or a knee raised
        [0, 0, 1.1, -2.0, 0, 0],
        [2.5, 0, 0.4, 0, 0.05, 0],  # jumping jack
        [0, 0, 0.9, 0, 0, 0],  # kick
        [0, 0, 0, 0, 0.25, 0],  # jump
        [0, 0, 0, 0, 0, 0.5],  # slide
    ]
)
_ONE_SIDED = 7  # The moves before this one can be made by either side alone.


def figure_pictures(rng: Generator, schedule: Schedule) -> Iterator[Image.Image]:
    """A figure or a ball that moves to the schedule. Each side's stroke is one repetition."""
    backdrop = any_backdrop(rng)
    colours = [any_colour(rng) for _ in range(3)]
    height = SCENE[1] * rng.uniform(0.3, 0.7)
    ground = np.array([rng.uniform(0.3, 0.7) * SCENE[0], (SCENE[1] + height) / 2])
    is_ball = rng.random() < 0.15
    for pose in _poses(rng, schedule, is_ball):
        picture = backdrop.copy()
        rise, shift = pose[:, 4:].mean(0) * height
        feet = ground + np.array([shift, -rise])
        if is_ball:
            ImageDraw.Draw(picture).circle((feet[0], feet[1] - height / 3), height / 6, colours[0])
        else:
            _draw_figure(ImageDraw.Draw(picture), pose, feet, height, colours)
        yield picture


def _poses(rng: Generator, schedule: Schedule, is_ball: bool) -> np.ndarray:
    frames, cycle = len(schedule.phase), schedule.phase.astype(int)
    alternates = not is_ball and rng.random() < 0.3
    choices = _MOVES[_ONE_SIDED:] if is_ball else _MOVES[: _ONE_SIDED if alternates else None]
    moves = np.tile(rng.choice(choices) * rng.uniform(0.5, 1.1), (cycle.max() + 1, 2, 1))
    if len(moves) > 5 and rng.random() < 0.2:  # a second exercise
        moves[rng.integers(2, len(moves) - 2) :] = rng.choice(choices)
    if alternates:
        first = rng.choice([0, 0, int(rng.integers(len(moves)))])
        moves[first::2, 0] = moves[first + 1 :: 2, 1] = 0
    poses = moves[cycle] * effort(rng, schedule)[:, None, None]
    if schedule.rate.any() and not is_ball and rng.random() < 0.5:
        poses += _walks(rng, schedule.rate)[:, None]
    fidget = wander(rng, frames, 2 * _JOINTS, 40, True).reshape(poses.shape)
    return poses + fidget * rng.choice([0, 0, 0.05, 0.2]) + [0.15, 0, 0.08, 0, 0, 0]


def _walks(rng: Generator, rate: np.ndarray) -> np.ndarray:
    """[frames, joints]: walking in before the exercise and out after it, which is no part of it."""
    active, time = np.flatnonzero(rate), np.arange(len(rate))
    wait, stride = rng.uniform(0, 15), rng.uniform(10, 30)  # in frames
    away = np.minimum(time - active[0] + wait, 0) + np.maximum(time - active[-1] - wait, 0)
    walks = np.zeros((len(rate), _JOINTS))
    walks[:, 2] = 0.45 * np.sin(2 * np.pi * away / stride)
    walks[:, 5] = rng.uniform(0.3, 0.6) * away / stride
    return walks


def _draw_figure(
    pen: ImageDraw.ImageDraw, pose: np.ndarray, feet: np.ndarray, height: float, colours: list
) -> None:
    skin, shirt, trousers = colours
    angles = pose[:, :4].reshape(2, 2, 2).cumsum(-1)  # [side, limb, bone]
    sides = np.array([-1, 1])[:, None, None]
    bones = np.stack([sides * np.sin(angles), np.cos(angles)], -1) * height / 4.5
    limbs = np.pad(bones.cumsum(2), ((0, 0), (0, 0), (1, 0), (0, 0)))
    hip = feet - [0, limbs[:, 1, -1, 1].max()]
    neck = hip - [0, height / 3]
    for arm, leg in limbs:
        pen.line((hip + leg).ravel().tolist(), trousers, round(height / 14), "curve")
        pen.line((neck + arm).ravel().tolist(), skin, round(height / 20), "curve")
    pen.line([*hip, *neck], shirt, round(height / 7))
    pen.circle((neck[0], neck[1] - height / 10), height / 12, skin)


def any_backdrop(rng: Generator) -> Image.Image:
    backdrop = Image.new("RGB", SCENE, any_colour(rng))
    pen = ImageDraw.Draw(backdrop)
    pen.rectangle((0, SCENE[1] * rng.uniform(0.7, 1), *SCENE), any_colour(rng))
    for _ in range(rng.choice([0, 5, 20, 80])):
        corner = rng.random(2) * SCENE
        pen.rectangle([*corner, *(corner + rng.uniform(8, 60, 2))], any_colour(rng))
    return backdrop


def any_colour(rng: Generator) -> tuple[int, ...]:
    return tuple(rng.integers(0, 256, 3).tolist())
