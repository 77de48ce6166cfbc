"""Orders in which to show a real clip's frames, so that the repetitions are known."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recipes.random_draws import log_uniform
from recipes.schedules import Schedule, fading, idle_schedule, repeating_schedule

_MOST_FRAMES = 300


class Replay(NamedTuple):
    track: np.ndarray  # [frames]: the source's frame that each shows, which may be fractional
    rate: np.ndarray  # [frames]: repetitions per frame


def as_it_was(rng: Generator, rate: np.ndarray) -> Replay:
    """The clip, or a part of a long one."""
    first = rng.integers(max(len(rate) - _MOST_FRAMES, 0) + 1)
    track = np.arange(len(rate))[first : first + _MOST_FRAMES]
    return Replay(track, rate[track])


def there_and_back(rng: Generator, frames: int, longest: float, repeats: bool) -> Replay:
    """A stretch of at most `longest` frames, played to and fro, one way or not at all."""
    schedule = any_schedule(rng, repeats)
    stretch = min(longest * rng.uniform(0.6, 1), frames - 1)
    track = rng.uniform(0, frames - 1 - stretch) + stretch * effort(rng, schedule)
    return Replay(track, schedule.rate)


def any_schedule(rng: Generator, repeats: bool) -> Schedule:
    if repeats:
        return repeating_schedule(rng, round(log_uniform(rng, 70, _MOST_FRAMES)))
    return idle_schedule(rng, round(log_uniform(rng, 50, 200)), most=0.5)


def effort(rng: Generator, schedule: Schedule) -> np.ndarray:
    """[frames]: from 0 at rest to about 1 at the far end of each repetition."""
    cycle = schedule.phase.astype(int)
    reach = 1 - rng.uniform(0, 0.3) * rng.random(cycle.max() + 1)
    return reach[cycle] * fading(rng, len(cycle)) * (1 - np.cos(2 * np.pi * schedule.phase)) / 2
