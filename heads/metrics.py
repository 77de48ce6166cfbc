"""MAE and OBO, their uncertainty, and the constant answer that a head has to beat."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

_RESAMPLES = 1000

Interval = tuple[float, float]


class Score(msgspec.Struct, frozen=True):
    mae: float | None  # None where every count is zero
    obo: float
    videos: int


def whole(estimate: float) -> int:
    return math.floor(estimate + 0.5)


def score(truths: Sequence[float], answers: Sequence[float]) -> Score:
    """Videos whose count is zero are left out of MAE and kept in OBO."""
    errors, hits = _per_video(truths, answers)
    return Score(float(errors.mean()) if len(errors) else None, float(hits.mean()), len(hits))


def intervals(truths: Sequence[float], answers: Sequence[float]) -> list[Interval | None]:
    """95% bootstrap intervals of MAE and OBO, over videos."""
    return [_bootstrap(values) if len(values) else None for values in _per_video(truths, answers)]


def best_constant(counts: Sequence[int]) -> int:
    """The answer with the least MAE: the median, with each count weighted by its inverse."""
    positive = np.sort([count for count in counts if count])
    if not len(positive):
        return 0
    weights = np.cumsum(1 / positive)
    return int(positive[np.searchsorted(weights, weights[-1] / 2)])


def is_clearly_better(truths: Sequence[int], answers: Sequence[int], rival: Sequence[int]) -> bool:
    """Whether several videos gain, and the relative error falls by more than its standard error."""
    truth = np.asarray(truths, float)
    gains = (np.abs(rival - truth) - np.abs(answers - truth)) / np.maximum(truth, 1)
    if np.count_nonzero(gains > 0) < 2:
        return False
    return bool(gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains)))


def _per_video(truths: Sequence[float], answers: Sequence[float]) -> list[np.ndarray]:
    truth = np.asarray(truths, float)
    error = np.abs(np.asarray(answers, float) - truth)
    return [error[truth > 0] / truth[truth > 0], error <= 1]


def _bootstrap(values: np.ndarray) -> Interval:
    rng = np.random.default_rng(0)
    means = [rng.choice(values, len(values)).mean() for _ in range(_RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return low, high
