"""Orders in which to show a real clip's frames, so that the repetitions are known."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recipes.random_draws import log_uniform, wander
from recipes.schedules import Schedule, idle_schedule, repeating_schedule

_MOST_FRAMES = 300
_FEWEST_FOR_A_PAUSE = 16  # frames in a cycle: nobody stops dead in a faster action


class Replay(NamedTuple):
    track: np.ndarray  # [frames]: the source's frame that each shows, which may be fractional
    rate: np.ndarray  # [frames]: repetitions per frame


def as_it_was(rng: Generator, rate: np.ndarray) -> Replay:
    """The clip, or a part of a long one."""
    first = rng.integers(max(len(rate) - _MOST_FRAMES, 0) + 1)
    track = np.arange(len(rate))[first : first + _MOST_FRAMES]
    return Replay(track, rate[track])


def with_pauses(rng: Generator, rate: np.ndarray, starts: np.ndarray) -> Replay:
    """The clip, held nearly still before some of the cycles that begin at `starts`."""
    track, rate = as_it_was(rng, rate)
    period = np.median(np.diff(starts))
    if period < _FEWEST_FOR_A_PAUSE:
        return Replay(track, rate)
    places = np.flatnonzero(np.isin(track, starts))
    track = track.astype(float)
    for place in np.sort(rng.permutation(places)[: rng.integers(1, 4)])[::-1]:
        frames = round(min(period * log_uniform(rng, 0.7, 3), 100))
        fidget = wander(rng, frames, 1, 30, True)[:, 0] * np.hanning(frames) * rng.choice([0, 1.5])
        track = np.insert(track, place, track[place] + fidget)
        rate = np.insert(rate, place, np.zeros(frames))
    return Replay(track, rate)


def there_and_back(rng: Generator, frames: int, longest: float, repeats: bool) -> Replay:
    """A stretch of at most `longest` frames, played to and fro many times, once or not at all."""
    schedule = any_schedule(rng, repeats)
    stretch = min(longest * rng.uniform(0.6, 1), frames - 1)
    track = rng.uniform(0, frames - 1 - stretch) + stretch * effort(rng, schedule)
    return Replay(track, schedule.rate)


def any_schedule(rng: Generator, repeats: bool) -> Schedule:
    if repeats:
        return repeating_schedule(rng, round(log_uniform(rng, 70, _MOST_FRAMES)))
    return idle_schedule(rng, round(log_uniform(rng, 50, 200)))


def effort(rng: Generator, schedule: Schedule) -> np.ndarray:
    """[frames]: from 0 at rest to about 1 at the far end of each repetition."""
    cycle = schedule.phase.astype(int)
    reach = 1 - rng.uniform(0, 0.3) * rng.random(cycle.max() + 1)
    return reach[cycle] * (1 - np.cos(2 * np.pi * schedule.phase)) / 2
