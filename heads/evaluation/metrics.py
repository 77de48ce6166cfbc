"""The metrics, their confidence intervals, and the best constant answer as a baseline.

MAE is the mean of |predicted - true| / true. OBO (off by one) is the share of counts within one.
RMSE is the root of the mean of (predicted - true)², in repetitions.
"""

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
    rmse: float | None = None  # None in a result that an earlier release saved


def whole(estimate: float) -> int:
    return math.floor(estimate + 0.5)


def score(truths: Sequence[float], answers: Sequence[float]) -> Score:
    """Videos whose count is zero are left out of MAE and kept in OBO and RMSE."""
    errors, hits = per_video(truths, answers)
    mae = float(errors.mean()) if len(errors) else None
    rmse = math.dist(truths, answers) / math.sqrt(len(hits))
    return Score(mae, float(hits.mean()), len(hits), rmse)


def intervals(truths: Sequence[float], answers: Sequence[float]) -> list[Interval | None]:
    """95% bootstrap intervals of MAE and OBO, over videos."""
    return [
        _bootstrap(values, np.ones(len(values))) if len(values) else None
        for values in per_video(truths, answers)
    ]


def paired_difference(
    ours: np.ndarray, theirs: np.ndarray, groups: Sequence[str]
) -> tuple[float, Interval | None]:
    """The mean difference of two runs' values on the same videos, and its 95% interval.

    Whole groups are resampled, since their videos go wrong together. One group has no interval.
    """
    members = np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(members, ours - theirs), np.bincount(members)
    mean = float(sums.sum() / sizes.sum())
    return mean, _bootstrap(sums, sizes) if len(sizes) > 1 else None


def best_constant(counts: Sequence[int]) -> int:
    """The answer with the least MAE: the median, with each count weighted by its inverse."""
    positive = np.sort([count for count in counts if count])
    if not len(positive):
        return 0
    weights = np.cumsum(1 / positive)
    return int(positive[np.searchsorted(weights, weights[-1] / 2)])


def is_clearly_better(truths: Sequence[int], answers: Sequence[int], rival: Sequence[int]) -> bool:
    """Whether `answers` beat `rival` on several videos, and on average by over a standard error."""
    truth = np.asarray(truths, float)
    gains = (np.abs(rival - truth) - np.abs(answers - truth)) / np.maximum(truth, 1)
    if np.count_nonzero(gains > 0) < 2:
        return False
    return bool(gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains)))


def per_video(truths: Sequence[float], answers: Sequence[float]) -> list[np.ndarray]:
    """The relative errors where the truth is above zero, and whether each answer is within one."""
    truth = np.asarray(truths, float)
    error = np.abs(np.asarray(answers, float) - truth)
    return [error[truth > 0] / truth[truth > 0], error <= 1]


def _bootstrap(sums: np.ndarray, sizes: np.ndarray) -> Interval:
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    means = [sums[drawn].sum() / sizes[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [0.025, 0.975]).tolist()
    return low, high
