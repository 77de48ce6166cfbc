"""From each step's probabilities [steps, periods + 1] to one smooth path through the periods."""

import numpy as np
from numpy.typing import NDArray

from heads.dense.profiles import BINS_PER_OCTAVE, PERIODS
from heads.dense.scoring import STRIDE
from heads.targets import Floats

Path = NDArray[np.int64]

_REST = len(PERIODS)  # the state "not repeating"
_RATES = np.append(1 / PERIODS, 0)
_BINS_APART = np.abs(np.arange(_REST)[:, None] - np.arange(_REST))
_NEAR = _BINS_APART <= 3  # periods that stand for the same reading
_GLIDE, _JUMP, _EDGE = 0.3, 8.0, 2.0  # costs: of one bin, of a sudden change, of a bout's edge
_CLEAR, _FAINT = 0.6, 0.2  # the mean probability along a path


def likeliest_rates(probabilities: Floats, may_be_faint: bool) -> Floats:
    """Repetitions per tick at each step, zero in a pause."""
    path = _viterbi(probabilities, may_rest=True)
    cycles = STRIDE * _RATES[path].sum()
    if may_be_faint and (_support(path, probabilities) < _CLEAR or cycles < 1.7):
        # No part stands out, but a faint rhythm that lasts throughout is an action too.
        throughout = _viterbi(probabilities, may_rest=False)
        if _support(throughout, probabilities) >= _FAINT:
            path = throughout
    weights = (probabilities[:, :_REST] + 1e-12) * _NEAR[path % _REST]
    return (path != _REST) * (weights @ (1 / PERIODS)) / weights.sum(1)


def doubt(rates: Floats, probabilities: Floats) -> Floats:
    """By how many repetitions per tick each step is expected to be wrong."""
    return (probabilities * np.abs(_RATES - rates[:, None])).sum(1)


def with_hint(probabilities: Floats, period: float, marked: NDArray[np.bool_]) -> Floats:
    """Given that the `marked` steps are one repetition, `period` ticks long.

    Each period hands its probability to its double, half, triple or third, if that is much nearer.
    """
    shares = np.full((_REST, _REST), -np.inf)
    for factor, share in ((1, 1.0), (2, 0.3), (3, 0.05)):
        shares[np.equal(_BINS_APART, round(BINS_PER_OCTAVE * np.log2(factor)))] = np.log(share)
    nearness = -0.5 * (np.log2(PERIODS / period) / 0.4) ** 2
    heirs = np.append((shares + nearness).argmax(1), _REST)
    moved = probabilities @ np.eye(_REST + 1)[heirs]
    moved[marked] = (moved[marked] + 1e-3) * np.append(np.exp(nearness - nearness.max()), 0)
    return moved / moved.sum(1, keepdims=True)


def _viterbi(probabilities: Floats, may_rest: bool) -> Path:
    # Doubt about the exact period is not doubt that something repeats.
    pooled = probabilities[:, :_REST] @ np.exp(-(_BINS_APART**2) / 8)
    costs = -np.log(np.column_stack([pooled, probabilities[:, _REST]]) + 1e-3)
    costs[:, _REST] += 0 if may_rest else np.inf
    moves = np.pad(np.minimum(_GLIDE * _BINS_APART**2, _JUMP), (0, 1), constant_values=_EDGE)
    moves[_REST, _REST] = 0
    came_from = np.zeros(costs.shape, np.int8)
    total = costs[0]
    for step in range(1, len(costs)):
        options = total + moves
        came_from[step], total = options.argmin(1), options.min(1) + costs[step]
    path = np.full(len(costs), total.argmin())
    for step in range(len(costs) - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path


def _support(path: Path, probabilities: Floats) -> float:
    """The mean probability of the path's periods, over the steps where it repeats."""
    repeating = path != _REST
    near = probabilities[repeating, :_REST] * _NEAR[path[repeating]]
    return float(near.sum() / max(len(near), 1))
