"""Run the network over a video of any length, one window at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from heads.dense.distances import balance, squared_distances
from heads.dense.impostors import liveliness
from heads.dense.network import PeriodNetwork
from heads.dense.profiles import PERIODS
from heads.dense.tokens import EvenTokens
from heads.targets import Floats

STRIDE = 3  # ticks in a step
WINDOW = 200  # steps that the network sees at once


def step_edges(ticks: int) -> Floats:
    """The steps' edges, in ticks."""
    return np.linspace(0, ticks, -(-ticks // STRIDE) + 1)


def state_probabilities(network: PeriodNetwork, tokens: EvenTokens) -> Floats:
    """[steps, periods + 1]: the probability of each period and, last, of not repeating."""
    edges = step_edges(len(tokens)).round().astype(np.int64)
    total = np.zeros((len(edges) - 1, len(PERIODS) + 1))
    for first, last in _windows(len(total)):
        features = tokens.window(edges[first], edges[last])
        odds = window_scores(network, features, last - first).double().exp().cpu().numpy()
        odds[:, :-1] *= liveliness(features)
        # A step counts most in the window that shows most of its surroundings.
        weights = np.hanning(last - first + 2)[1:-1] / odds.sum(1)
        total[first:last] += weights[:, None] * odds
    return total / total.sum(1, keepdims=True)


def window_scores(network: PeriodNetwork, features: Tensor, steps: int) -> Tensor:
    """Features [ticks, regions, channels] -> log-probabilities [steps, periods + 1].

    They are the mean of two readings, one forwards and one backwards.
    """
    distances = squared_distances(balance(features))
    forwards, backwards = network(torch.stack([distances, distances.flip(0, 1)]), steps)
    return ((forwards + backwards.flip(0)) / 2).log_softmax(-1)


def _windows(steps: int) -> Iterator[tuple[int, int]]:
    spare = max(steps - WINDOW, 0)
    for first in np.linspace(0, spare, -(-2 * spare // WINDOW) + 1).round().astype(int):
        yield first, min(first + WINDOW, steps)
