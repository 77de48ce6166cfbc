"""The one place that decides whether a segment is an action: a logistic regression.

Its weights are fitted by `recipes/`, to segments of clips that the network had not seen.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from heads.dense.network import SEGMENT_PREDICTORS
from heads.dense.period_path import PeriodPath
from heads.dense.segments import Segment
from heads.inputs.targets import Floats

_EPSILON = 0.02  # is added before a logarithm is taken
_ALIKE = 0.6  # octaves: segments whose periods are this close are evidence for each other
_ENOUGH = 8.0  # seconds, beyond which more are no further evidence
_POSES = 16  # pairs of samples from which a movement's size is measured
_SIZES = 0.02, 0.35  # Beyond these, a movement is simply faint or simply large.
# A brief movement is often a gesture, and a quick, drifting one is often texture that a pan passes
# over. They need these higher log odds.
_ODDS_IF_BRIEF, _ODDS_IF_DRIFTING = 1.25, 2.5
_BRIEF = 2.05  # seconds of action in all
_QUICK, _DRIFTING = 0.3, 1.15  # the longest period in seconds, and the least `_drift_ratio`


def are_actions(
    segments: Sequence[Segment], path: PeriodPath, weights: Floats
) -> NDArray[np.bool_]:
    """Decide for each segment. Weights that were never fitted are zero, and reject none."""
    odds = segment_predictors(segments, path) @ weights
    is_action = odds >= 0
    likely, best = list(compress(segments, is_action)), odds.max(initial=0)
    is_gesture = best < _ODDS_IF_BRIEF and sum(one.cycles * one.period for one in likely) < _BRIEF
    is_pan = best < _ODDS_IF_DRIFTING and all(map(_is_passing_texture, likely))
    return is_action & (not weights.any() or not (is_gesture or is_pan))


def log_odds(probability: float) -> float:
    return float(np.log((probability + _EPSILON) / (1 - probability + _EPSILON)))


def segment_predictors(segments: Sequence[Segment], path: PeriodPath) -> Floats:
    """[segments, SEGMENT_PREDICTORS]. None of them depends on the video's length."""
    periods = np.array([segment.period for segment in segments])
    seconds = periods * [segment.cycles for segment in segments]
    halves, doubles = path.support(-1), path.support(1)
    rows = []
    for segment in segments:
        # Single strokes and pairs both show that something repeats, so their support is added.
        either_way = segment.support + max(
            halves[segment.steps].mean(), doubles[segment.steps].mean()
        )
        repeating = 1 - path.probabilities[segment.steps, -1].mean()
        alike = np.exp(-0.5 * (np.log2(periods / segment.period) / _ALIKE) ** 2)
        duration = min(alike @ seconds, _ENOUGH)
        size = np.clip(movement_size(segment), *_SIZES) / _SIZES[1]
        odds = map(log_odds, (segment.support, min(either_way, 1), repeating))
        rows.append([1, *odds, np.log(duration), np.log(size)])
    return np.reshape(rows, (-1, SEGMENT_PREDICTORS))


def movement_size(segment: Segment) -> float:
    """How far the liveliest region moves within a cycle, against how much the regions differ.

    Features with no grid have no such scale, and their size is infinite.
    """
    features = segment.features
    starts = np.linspace(0, max(segment.cycles - 0.5, 0), _POSES)
    places = np.searchsorted(segment.phase[1:-1], starts + np.array([[0], [0.25], [0.5]]))
    poses = features.at(segment.first + places.ravel()).unflatten(0, places.shape)
    if poses.shape[2] == 1:
        return np.inf
    moved = (poses[1:] - poses[0]).square().mean(-1).amax((0, 2)).median()
    return float(moved / (poses[0].var(1, correction=0).mean() + 1e-20)) ** 0.5


def _is_passing_texture(segment: Segment) -> bool:
    return segment.period < _QUICK and _drift_ratio(segment) > _DRIFTING


def _drift_ratio(segment: Segment) -> float:
    """How far a whole cycle moves the features against half a cycle, in the steadiest region.

    An action comes back, which gives a ratio under 1. It is 0 where there is too little to tell.
    """
    starts = np.linspace(0, max(segment.cycles - 1, 0), 2 * _POSES)
    places = np.searchsorted(segment.phase[1:-1], starts + np.array([[0], [0.5], [1]]))
    poses = segment.features.at(segment.first + places.ravel()).unflatten(0, places.shape)
    if poses.shape[2] == 1 or segment.cycles < 2:
        return 0
    half, whole = (poses[1:] - poses[0]).square().mean((1, 3))
    return float((whole / (half + 1e-20)).min())
