"""From each step's probabilities to one smooth path through the periods."""

import numpy as np
from numpy.typing import NDArray

from heads.dense.profiles import BINS_PER_OCTAVE, PERIODS
from heads.targets import Floats

REST = len(PERIODS)  # the state "not repeating"

_NEAR = 2  # bins either side of a period that stand for the same reading
_GLIDE, _JUMP, _START = 0.3, 8.0, 2.0  # costs: of one bin, of any larger change, of a bout's edge
_BIAS = 0.0
_BINS_APART = np.abs(np.arange(REST)[:, None] - np.arange(REST))


def best_path(probabilities: Floats) -> NDArray[np.int64]:
    """The Viterbi path [steps] through the states [steps, periods + 1]."""
    # Doubt about the exact period is not doubt that something repeats.
    pooled = probabilities[:, :REST] @ np.exp(-0.5 * (_BINS_APART / _NEAR) ** 2)
    costs = -np.log(np.column_stack([pooled, probabilities[:, REST]]) + 1e-3)
    costs[:, REST] += _BIAS
    moves = np.pad(np.minimum(_GLIDE * _BINS_APART**2, _JUMP), (0, 1), constant_values=_START)
    moves[REST, REST] = 0
    came_from = np.zeros(costs.shape, np.int8)
    total = costs[0]
    for step in range(1, len(costs)):
        options = total + moves
        came_from[step], total = options.argmin(1), options.min(1) + costs[step]
    path = np.full(len(costs), total.argmin())
    for step in range(len(costs) - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path


def rates_along(path: NDArray[np.int64], probabilities: Floats) -> Floats:
    """Repetitions per tick at each step: the mean over the periods near the path's."""
    weights = (probabilities[:, :REST] + 1e-9) * (_BINS_APART[path % REST] <= _NEAR + 1)
    return (path != REST) * (weights @ (1 / PERIODS)) / weights.sum(1)


def doubt(rates: Floats, probabilities: Floats) -> Floats:
    """By how many repetitions per tick each step is expected to be wrong."""
    return (probabilities * np.abs(np.append(1 / PERIODS, 0) - rates[:, None])).sum(1)


def favour(probabilities: Floats, period: float) -> Floats:
    """Move each period's probability to its double, half, triple or third, if nearer `period`."""
    octaves = np.log2(PERIODS / period)
    moves = np.eye(REST)
    for factor, share in ((2, 0.3), (3, 0.05)):
        moves += share * (round(BINS_PER_OCTAVE * np.log2(factor)) == _BINS_APART)
    nearest = (np.log(moves + 1e-300) - 0.5 * (octaves / 0.4) ** 2).argmax(1)
    return np.column_stack(
        [probabilities[:, :REST] @ np.eye(REST)[nearest], probabilities[:, REST]]
    )
