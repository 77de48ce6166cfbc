"""The one place that decides whether a segment is an action: a logistic regression.

Its weights are fitted by `recipes/`, to segments of clips that the network had not seen.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from heads.dense.network import SEGMENT_PREDICTORS
from heads.dense.period_path import PeriodPath
from heads.dense.segments import Segment
from heads.inputs.targets import Floats

_EPSILON = 0.02  # is added before a logarithm is taken
_ALIKE = 0.6  # octaves: segments whose periods are this close are evidence for each other
_RIPPLE = 0.2  # seconds
_POSES = 16  # places in a segment at which its movement is measured
# Predictors are clipped to these ranges, beyond which they are no further evidence.
_BRIEF, _LONG = 2.5, 8.0  # seconds. A brief movement is often a gesture.
_SIZES = 0.02, 0.35
_DRIFTS = 0.3, 2.0


def are_actions(
    segments: Sequence[Segment], path: PeriodPath, weights: Floats
) -> NDArray[np.bool_]:
    """Decide for each segment. Weights that were never fitted are zero, and reject none."""
    return segment_predictors(segments, path) @ weights >= 0


def log_odds(probability: float) -> float:
    return float(np.log((probability + _EPSILON) / (1 - probability + _EPSILON)))


def segment_predictors(segments: Sequence[Segment], path: PeriodPath) -> Floats:
    """[segments, SEGMENT_PREDICTORS]. Each grows with the evidence for an action.

    None of them depends on the video's length.
    """
    periods = np.array([segment.period for segment in segments])
    seconds = periods * [segment.cycles for segment in segments]
    sizes = np.clip([movement_size(segment) for segment in segments], *_SIZES) / _SIZES[1]
    evidence = seconds * sizes * [segment.support for segment in segments]
    halves, doubles = path.support(-1), path.support(1)
    rows = []
    for segment, size, own in zip(segments, sizes, evidence, strict=True):
        # Single strokes and pairs both show that something repeats, so their support is added.
        either_way = segment.support + max(
            halves[segment.steps].mean(), doubles[segment.steps].mean()
        )
        alike = np.exp(-0.5 * (np.log2(periods / segment.period) / _ALIKE) ** 2)
        durations = np.minimum(alike @ seconds / [_BRIEF, _LONG], 1)
        # A few quick cycles beside a long, slow action are usually a part of that action.
        share = own / (own + (evidence * (1 - alike) ** 4).max() + 1e-20)
        returning = 1 / np.clip(_drift_ratio(segment), *_DRIFTS)
        # Texture that passes the encoder's grid makes a quick ripple that never comes back.
        passing = min(returning, 1) ** min(_RIPPLE / segment.period, 1)
        odds = map(log_odds, (segment.support, min(either_way, 1)))
        rows.append([1, *odds, *np.log([*durations, size, returning, passing, share + _EPSILON])])
    return np.reshape(rows, (-1, SEGMENT_PREDICTORS))


def movement_size(segment: Segment) -> float:
    """How far the liveliest region moves within a cycle, against how much the regions differ.

    Features with no grid have no such scale, and their size is infinite.
    """
    poses = _poses_over(segment, 0.5)
    if poses.shape[2] == 1:
        return np.inf
    moved = (poses[1:] - poses[0]).square().mean(-1).amax((0, 2)).median()
    return float(moved / (poses[0].var(1, correction=0).mean() + 1e-20)) ** 0.5


def _drift_ratio(segment: Segment) -> float:
    """How far a whole cycle moves the features against half a cycle, in the steadiest region.

    An action comes back, which gives a ratio under 1. Texture that a pan passes over does not.
    """
    poses = _poses_over(segment, 1)
    half, whole = (poses[1:] - poses[0]).square().mean((1, 3))
    return float(((whole + 1e-20) / (half + 1e-20)).min())


def _poses_over(segment: Segment, cycles: float) -> Tensor:
    """[3, places, regions, channels]: the start, middle and end of stretches of so many cycles."""
    starts = np.linspace(0, max(segment.cycles - cycles, 0), _POSES)
    places = np.searchsorted(segment.phase[1:-1], starts + cycles * np.array([[0], [0.5], [1]]))
    return segment.features.at(segment.first + places.ravel()).unflatten(0, places.shape)
