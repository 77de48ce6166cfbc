"""Run the network over a video of any length: on several clocks, one window at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from heads.dense.evidence import both_ways, window_of
from heads.dense.network import PeriodNetwork
from heads.dense.profiles import BINS_PER_OCTAVE, PERIODS
from heads.dense.tokens import EvenTokens
from heads.inputs.targets import Floats

STRIDE = 3  # ticks of the coarsest clock in a step
WINDOW = 600  # ticks that the network sees at once
_HOP = 0.7  # of a window, at most, lies between two
_FASTEST_CLOCK, _SLOWEST_CLOCK = 60, 9.5  # ticks a second
# A clock is trusted least with the periods at either end of its range.
_TRUST = np.interp(PERIODS, [3, 6, 90, 181], [0.1, 1, 1, 0.1])


@dataclass(frozen=True)
class Rhythms:
    """What the network makes of a video. Periods are those of `period_grid`, in `tokens`' ticks."""

    tokens: EvenTokens
    probabilities: Floats  # [steps, periods + 1]: of each period and, last, of not repeating
    clocks: int  # how many had a say

    @property
    def steps(self) -> Floats:
        """The steps' edges, in ticks."""
        return np.linspace(0, len(self.tokens), len(self.probabilities) + 1)


def clocks_of(features: NDArray[np.floating], edges: Floats) -> list[EvenTokens]:
    """The tokens' own clock, for fast actions, and then each half as fast as the one before."""
    clocks = [EvenTokens(features, edges, len(features)).at_most(_FASTEST_CLOCK)]
    while (rate := 0.5 / clocks[-1].tick) >= _SLOWEST_CLOCK and len(clocks[-1]) > 2 * STRIDE:
        clocks.append(clocks[-1].at_most(rate))
    return clocks


def steps_in(ticks: int) -> int:
    return -(-ticks // STRIDE)


def find_rhythms(network: PeriodNetwork, clocks: Sequence[EvenTokens]) -> Rhythms:
    """Pool the clocks' scores. Each clock is half as fast as the one before."""
    steps = steps_in(len(clocks[-1]))
    bins = len(PERIODS) + BINS_PER_OCTAVE * (len(clocks) - 1)
    scores, trust = np.zeros((steps, bins)), np.zeros(bins)
    for octave, tokens in enumerate(clocks):
        periods = BINS_PER_OCTAVE * octave + np.arange(len(PERIODS))
        scores[:, periods] += _TRUST * _log_odds(network, tokens, steps)
        trust[periods] += _TRUST
    return Rhythms(
        clocks[0], softmax(np.pad(scores / trust, ((0, 0), (0, 1))), axis=1), len(clocks)
    )


def window_scores(network: PeriodNetwork, features: Tensor, tick: float, steps: int) -> Tensor:
    """Features [ticks, regions, channels] -> log-probabilities [steps, periods + 1].

    They are the mean of two readings, one forwards and one backwards.
    """
    forwards, backwards = network(both_ways(window_of(features, tick), steps))
    return ((forwards + backwards.flip(0)) / 2).log_softmax(-1)


def _log_odds(network: PeriodNetwork, tokens: EvenTokens, steps: int) -> Floats:
    """[steps, periods]: of each period against not repeating."""
    edges = np.linspace(0, len(tokens), steps + 1).round().astype(np.int64)
    total = np.zeros((steps, len(PERIODS) + 1))
    for first, last in _windows(steps, round(WINDOW * steps / len(tokens))):
        features = tokens.window(edges[first], edges[last])
        scores = window_scores(network, features, tokens.tick, last - first)
        # A step counts most in the window that shows most of its surroundings.
        weights = np.hanning(last - first + 2)[1:-1, None]
        total[first:last] += weights * scores.double().exp().cpu().numpy()
    return np.log(total[:, :-1] / total[:, -1:])


def _windows(steps: int, size: int) -> Iterator[tuple[int, int]]:
    spare = max(steps - size, 0)
    for first in np.linspace(0, spare, math.ceil(spare / (_HOP * size)) + 1).round().astype(int):
        yield first, min(first + size, steps)
