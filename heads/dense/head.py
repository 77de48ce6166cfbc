"""The `dense` head, as training and prediction see it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from heads.base import Count, Head
from heads.dense.counting import count_repetitions
from heads.dense.labels import cycles_seen
from heads.dense.network import load_network, period_loss
from heads.dense.scoring import WINDOW, clocks_of, steps_in, window_scores
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats, cycles_done
from heads.models.settings import Settings


class DenseHead(Head):
    """Sees only distances between tokens, so it counts any encoder's features."""

    def __init__(self, settings: Settings, channels: int = 0, grid: int = 0) -> None:
        super().__init__(settings, channels, grid)
        self.network = load_network()

    def count(self, sample: Sample) -> Count:
        features, edges = sample.features[0].numpy(), sample.edges
        return count_repetitions(self.network, features, edges, sample.first_cycle, sample.repeats)

    def loss(self, samples: Sequence[Sample], rng: np.random.Generator) -> Tensor:
        return torch.stack([self._window_loss(sample, rng) for sample in samples]).mean()

    def _window_loss(self, sample: Sample, rng: np.random.Generator) -> Tensor:
        clocks = clocks_of(sample.features[0].numpy(), sample.edges)
        tokens = clocks[rng.integers(len(clocks))]
        ticks = min(len(tokens), WINDOW)
        first = int(rng.integers(len(tokens) - ticks + 1))
        rates = np.diff(self._done_by(sample, tokens.times(first, first + ticks)))
        window = tokens.window(first, first + ticks)
        return period_loss(window_scores(self.network, window, tokens.tick, steps_in(ticks)), rates)

    def _done_by(self, sample: Sample, times: Floats) -> Floats:
        """The repetitions that the labels say are done by each time."""
        if sample.cycles is not None:
            return cycles_done(sample.cycles, times)
        seen = cycles_seen(
            self.network, sample
        )  # A count alone is laid where the head sees cycles.
        return np.interp(times, sample.edges, seen) * (sample.count or 0) / seen[-1]
