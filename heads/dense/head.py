"""The `dense` head, as training and prediction see it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from heads.base import Count, Head
from heads.dense.counting import count_repetitions
from heads.dense.network import period_loss, shipped_network
from heads.dense.scoring import STRIDE, WINDOW, step_edges, window_scores
from heads.dense.tokens import EvenTokens
from heads.samples import Sample
from heads.settings import Settings
from heads.targets import Floats


class DenseHead(Head):
    """Sees only distances between tokens, so it counts any encoder's features."""

    def __init__(self, settings: Settings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid)
        self.network = shipped_network()

    def count(self, sample: Sample) -> Count:
        features = sample.features[0].numpy()
        return count_repetitions(self.network, features, sample.edges, sample.first_cycle)

    def loss(self, samples: Sequence[Sample], rng: np.random.Generator) -> Tensor:
        return torch.stack([self._window_loss(sample, rng) for sample in samples]).mean()

    def _window_loss(self, sample: Sample, rng: np.random.Generator) -> Tensor:
        tokens = EvenTokens(sample.features[0].numpy(), sample.edges)
        ticks = min(len(tokens), STRIDE * WINDOW)
        first = int(rng.integers(len(tokens) - ticks + 1))
        rates = np.diff(self._done_by(sample, tokens.times(first, first + ticks)))
        window = tokens.window(first, first + ticks)
        scores = window_scores(self.network, window, len(step_edges(ticks)) - 1)
        return period_loss(scores[None], rates[None])

    def _done_by(self, sample: Sample, times: Floats) -> Floats:
        """The repetitions that the labels say are done by each time."""
        if sample.cycles is not None:
            starts, ends = sample.cycles.T
            shares = (times[:, None] - starts) / np.maximum(ends - starts, 1e-6)
            return shares.clip(0, 1).sum(1)
        # A count alone is laid where the head itself sees repetitions, or else evenly.
        density = count_repetitions(self.network, sample.features[0].numpy(), sample.edges).density
        running = np.append(0, np.cumsum(density if density.any() else np.diff(sample.edges)))
        return np.interp(times, sample.edges, running) * (sample.count or 0) / running[-1]
