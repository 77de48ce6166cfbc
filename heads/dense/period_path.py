"""From each step's probabilities [steps, periods + 1] to one smooth path through the periods."""

import statistics
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from heads.dense.profiles import BINS_PER_OCTAVE, period_grid
from heads.inputs.targets import Floats

_NEAR = 3  # bins: periods that are this close are treated as one
_BLUR = 2.0  # bins over which a period's probability is gathered
_POOLING = 0.5  # the exponent with which the likeliest period gains the others' probability
# The costs of a change by one bin, of a sudden change, and of starting or ending a segment.
_GLIDE, _JUMP, _EDGE = 0.3, 8.0, 1.0
_FLOOR = 1e-3  # is added to each probability, so that one step cannot outweigh all others
_FITS = 0.25  # the support that one octave needs in every part of a segment, to be used throughout
_SUDDEN = 15  # steps: a change of period is measured against the median of this many
_TINY = 1e-300
_HINT_WIDTH = 0.4  # octaves
_HINT_SHARES = {1: 1.0, 2: 0.3, 3: 0.05}  # the weight of moving a period by each factor


@dataclass(frozen=True)
class PeriodPath:
    """A period, or a pause, for each step."""

    probabilities: Floats  # [steps, periods + 1]
    bins: NDArray[np.int64]  # [steps]: the period's place in `period_grid`
    repeating: NDArray[np.bool_]  # [steps]

    def rates(self) -> Floats:
        """Repetitions per sample at each step, zero in a pause."""
        weights = self._near(0) + _TINY
        rates = weights @ (1 / period_grid(weights.shape[1])) / weights.sum(1)
        return np.where(self.repeating, rates, 0)

    def support(self, octaves: int = 0) -> Floats:
        """The probability at each step of the path's period, or of one `octaves` longer."""
        return self._near(octaves).sum(1)

    def runs(self) -> NDArray[np.int64]:
        """[runs, 2]: the first step of each stretch that repeats, and the one after its last."""
        return np.flatnonzero(np.diff(np.pad(self.repeating, 1))).reshape(-1, 2)

    def consistent(self) -> "PeriodPath":
        """Count a segment by single strokes or by pairs throughout, if one of the two fits."""
        bins = self.bins.copy()
        for start, stop in self.runs():
            best, own = 0.0, bins[start:stop].copy()
            levels = _octave_jumps(own)
            for level in np.unique(levels):
                moved = own + BINS_PER_OCTAVE * (level - levels)
                support = PeriodPath(self.probabilities[start:stop], moved, moved >= 0).support()
                weakest = min(support[levels == part].mean() for part in np.unique(levels))
                if weakest >= _FITS and support.sum() > best:
                    best, bins[start:stop] = support.sum(), moved
        return replace(self, bins=bins)

    def favouring(self, octaves: int, odds: float) -> "PeriodPath":
        """The path that results if periods `octaves` longer are made `odds` times likelier."""
        periods, rest = self.probabilities[:, :-1], self.probabilities[:, -1:]
        favoured = periods + (odds - 1) * self._near(octaves) + _TINY
        favoured *= (1 - rest) / favoured.sum(1, keepdims=True)
        path = likeliest_path(np.hstack([favoured, rest]), may_rest=False)
        return replace(path, repeating=self.repeating)

    def _near(self, octaves: int) -> Floats:
        periods = self.probabilities[:, :-1]
        centres = self.bins[:, None] + BINS_PER_OCTAVE * octaves
        return np.where(np.abs(np.arange(periods.shape[1]) - centres) <= _NEAR, periods, 0)


def likeliest_path(probabilities: Floats, may_rest: bool = True) -> PeriodPath:
    """Find the likeliest path with the Viterbi algorithm."""
    rest = probabilities.shape[1] - 1
    apart = _bins_apart(rest)
    pooled = probabilities[:, :rest] @ np.exp(-0.5 * (apart / _BLUR) ** 2) + _TINY
    # An uncertain period must not make a pause look likelier.
    pooled *= (probabilities[:, :rest].sum(1) / pooled.max(1))[:, None] ** _POOLING
    states = np.column_stack(
        [pooled, probabilities[:, rest] if may_rest else np.zeros(len(pooled))]
    )
    costs = -np.log(states / (states.max(1, keepdims=True) + _TINY) + _FLOOR)
    if not may_rest:
        costs[:, rest] = np.inf
    moves = np.pad(np.minimum(_GLIDE * apart**2, _JUMP), (0, 1), constant_values=_EDGE)
    moves[rest, rest] = 0
    came_from = np.zeros(costs.shape, np.int8)
    total = costs[0]
    for step in range(1, len(costs)):
        options = total + moves
        came_from[step], total = options.argmin(1), options.min(1) + costs[step]
    bins = np.full(len(costs), total.argmin())
    for step in range(len(costs) - 1, 0, -1):
        bins[step - 1] = came_from[step, bins[step]]
    return PeriodPath(probabilities, bins, bins != rest).consistent()


def with_hint(probabilities: Floats, period: float, marked: NDArray[np.bool_]) -> Floats:
    """Adjust the probabilities, given that the `marked` steps are one cycle of `period` samples.

    A period's probability moves to its double, half, triple or third, if that is much nearer.
    """
    rest = probabilities.shape[1] - 1
    shares = np.full((rest, rest), -np.inf)
    for factor, share in _HINT_SHARES.items():
        shares[_bins_apart(rest) == round(BINS_PER_OCTAVE * np.log2(factor))] = np.log(share)
    nearness = -0.5 * (np.log2(period_grid(rest) / period) / _HINT_WIDTH) ** 2
    targets = np.append((shares + nearness).argmax(1), rest)
    moved = probabilities @ np.eye(rest + 1)[targets]
    moved[marked] = (moved[marked] + _FLOOR) * np.append(np.exp(nearness - nearness.max()), 0)
    return moved / moved.sum(1, keepdims=True)


def _octave_jumps(bins: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each step, the octaves by which the period has jumped. Gradual changes are ignored."""
    levels, unwrapped = [0], bins.tolist()[:1]
    for period in bins.tolist()[1:]:
        usual = statistics.median(unwrapped[-_SUDDEN:])
        levels.append(round((period - usual) / BINS_PER_OCTAVE))
        unwrapped.append(period - BINS_PER_OCTAVE * levels[-1])
    return np.array(levels)


def _bins_apart(bins: int) -> NDArray[np.int64]:
    return np.abs(np.arange(bins)[:, None] - np.arange(bins))
