"""When a generated clip repeats: segments, rests, holds, pauses and changes of speed."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from recipes.random_draws import log_uniform

_SHORTEST, _LONGEST = 2.5, 170.0  # periods, in tokens
_OFTEN = 0.55  # the chance of a pause after each cycle, where repetitions come alone or in twos


class Schedule(NamedTuple):
    phase: np.ndarray  # [tokens]: repetitions done so far
    rate: np.ndarray  # [tokens]: repetitions per token, zero in a pause
    period: float  # a typical one


def idle_schedule(rng: Generator, tokens: int, most: float = 1) -> Schedule:
    """Nothing repeats: no movement, half of one, or a single one if `most` allows it."""
    length = tokens * log_uniform(rng, 0.1, 1)
    start = rng.uniform(0, tokens - length)
    phase = ((np.arange(tokens) - start) / length).clip(0, 1) * rng.choice([0, 0, 0.5, most])
    return Schedule(phase, np.zeros(tokens), log_uniform(rng, 3, max(tokens, 4)))


def exact_schedule(rng: Generator, tokens: int) -> Schedule:
    """A machine or a drawing, whose period is a whole number of tokens."""
    period = round(log_uniform(rng, 3, min(60, tokens / 2.5)))
    return Schedule(np.arange(tokens) / period, np.full(tokens, 1 / period), period)


def lone_schedule(rng: Generator, tokens: int) -> Schedule:
    """Repetitions that come one at a time, between uneven rests."""
    period = log_uniform(rng, 6, tokens / 10)
    starts = np.cumsum(period * rng.uniform(1.7, 7, tokens) * np.append(0.3, np.ones(tokens - 1)))
    starts = starts[starts < tokens - period]
    done = ((np.arange(tokens + 1)[:, None] - starts) / period).clip(0, 1).sum(1)
    return Schedule((done[:-1] + done[1:]) / 2, np.diff(done), period)


def fading(rng: Generator, tokens: int) -> np.ndarray:
    """[tokens]: the size of a movement, which now and then falls evenly to as little as a sixth."""
    return np.linspace(1, rng.uniform(0.15, 0.6) if rng.random() < 0.15 else 1, tokens)


def repeating_schedule(rng: Generator, tokens: int) -> Schedule:
    """Either trimmed to its repetitions, or with a lead-in, pauses and an ending."""
    trimmed = rng.random() < (0.6 if tokens < 150 else 0.3)
    period = _typical_period(rng, tokens, fewest=1.8 if trimmed else 2.5)
    if trimmed and rng.random() < 0.1:
        return exact_schedule(rng, tokens)
    start, stop = 0.0, float(tokens)
    if not trimmed:
        start = _margin(rng, tokens, period)
        stop -= _margin(rng, tokens - start, period)
    seldom = min(0.4, 1.8 * period / (stop - start))
    pauses = 0 if trimmed else rng.choice([0, seldom, _OFTEN], p=[0.3, 0.45, 0.25])
    knots = _cycles(rng, start, stop, period, pauses)
    starts, ends = knots[:, 0], knots[:, -1]

    first, last = 0.0, ends[-1] if trimmed else max(tokens, ends[1])
    if len(knots) > 2 and rng.random() < 0.35:
        first, last = rng.uniform(0, 0.6) * period, last - rng.uniform(0, 0.6) * period
    stride = (last - first) / tokens
    # Tokens fall on whole frames, so at 25 frames a second every third one is late.
    late = (rng.random() < 0.4) * 0.2 * ((np.arange(tokens) + rng.integers(3)) % 3 - 1)
    time = first + (np.arange(tokens) + 0.5 + late) * stride
    cycle = (np.searchsorted(starts, time) - 1).clip(0)
    rate = ((time >= starts[cycle]) & (time < ends[cycle])) * stride / (ends - starts)[cycle]
    phases = np.arange(len(knots))[:, None] + [0, 0, 0.5, 0.5, 1, 1]
    return Schedule(np.interp(time, knots.ravel(), phases.ravel()), rate, period / stride)


def _margin(rng: Generator, room: float, period: float) -> float:
    """Time without repetitions at one end of a clip: none, a few cycles' worth, or much."""
    lengths = [0, min(period * log_uniform(rng, 0.4, 4), room / 2), rng.uniform(0, 0.55) * room]
    return float(rng.choice(lengths, p=[0.25, 0.4, 0.35]))


def _typical_period(rng: Generator, tokens: int, fewest: float) -> float:
    """Any period that fits, with those of a second or two the most common."""
    period = np.exp(rng.normal(np.log(22), 1.25, 64))
    fits = (period > _SHORTEST) & (period < min(_LONGEST, tokens / fewest))
    return float(period[fits][0]) if fits.any() else _SHORTEST


def _cycles(rng: Generator, now: float, stop: float, period: float, pauses: float) -> np.ndarray:
    """[cycles, 6]: when each starts, leaves, arrives, turns back, is home, and ends.

    `pauses` is the chance of one after each cycle.
    """
    jitter = log_uniform(rng, 0.025, 0.28) * min(1, period / 10) * (rng.random() > 0.06)
    rest = rng.uniform(0, 0.7) * (rng.random() < 0.45) * (period > 8)
    hold = rng.uniform(0, 0.4) * (rng.random() < 0.3) * (period > 8)
    turn = rng.uniform(0.35, 0.65) if period > 8 else 0.5
    usual = np.array([rest / 2, turn, hold, 1 - turn, rest / 2]) / (1 + rest + hold)
    chance = min(0.4, 1.8 * period / (stop - now))  # of a change of speed after a cycle
    speed_changes, tempo = rng.random() < 0.25, 0.0
    knots: list[np.ndarray] = []
    while len(knots) < 2 or now + period * np.exp(tempo) / 2 < stop:
        tempo = 0.95 * tempo + rng.normal() * jitter * 0.4
        if speed_changes and rng.random() < chance:
            tempo = rng.uniform(-0.6, 0.6)
        parts = usual * np.exp(rng.normal(size=5) * jitter * [4, 1.2, 3, 1.2, 4]).clip(0, 4)
        length = np.clip(period * np.exp(tempo) * parts.sum(), 2.3, 180)
        knots.append(now + length * np.append(0, parts.cumsum()) / parts.sum())
        now += length
        if rng.random() < pauses:
            now += max(period, 8) * log_uniform(rng, 0.6, 5)
    return np.array(knots)
