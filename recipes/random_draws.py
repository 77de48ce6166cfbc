"""The random draws that generated clips are made of."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter


def normal(rng: Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def wander(rng: Generator, tokens: int, size: int, memory: float, smooth: bool) -> np.ndarray:
    """[tokens, size] of norm about one: a random walk that decorrelates in `memory` tokens."""
    keep = np.exp(-(2 if smooth else 1) / memory)
    start, steps = rng.normal(size=(1, size)), normal(rng, tokens, size)
    path = lfilter([np.sqrt(1 - keep**2)], [1, -keep], steps, axis=0, zi=keep * start)[0]
    if smooth:
        path = 1.3 * lfilter([1 - keep], [1, -keep], path, axis=0, zi=keep * start / 1.3)[0]
    return np.asarray(path / np.sqrt(size), np.float32)


def fitful_wander(rng: Generator, tokens: int, size: int, memory: float) -> np.ndarray:
    """A random walk, rough or smooth, whose speed varies."""
    pace = np.exp(rng.uniform(0, 1.1) * wander(rng, tokens, 1, log_uniform(rng, 3, 60), False))
    position = 2 * pace.cumsum() / pace.mean()
    path = wander(rng, 2 * tokens + 2, size, 2 * memory, rng.random() < 0.5)
    before, share = position.astype(np.int64), position[:, None] % 1
    return path[before] * (1 - share) + path[before + 1] * share
