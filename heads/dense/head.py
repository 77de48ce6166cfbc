"""The `dense` head: it scores periods with a network, and counts along the likeliest path."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from data.records import TimeRange
from heads.base import Count, Head
from heads.dense.confidence import alternatives_to, confidence_of, doubt_about, predictors_of
from heads.dense.hypotheses import Hypothesis, best_hypothesis
from heads.dense.network import PeriodNetwork, load_network, period_loss
from heads.dense.period_scores import (
    WINDOW,
    resample_at_rates,
    steps_in,
    window_scores,
    without_torch_threads,
)
from heads.dense.segments import density_of
from heads.inputs.samples import Sample
from heads.inputs.targets import Floats, cycles_done
from heads.settings import Settings


class DenseHead(Head):
    """The head uses only distances between tokens, so it counts any encoder's features."""

    def __init__(self, settings: Settings, channels: int = 0, grid: int = 0) -> None:
        super().__init__(settings, channels, grid)
        self.network = load_network()

    def count(self, sample: Sample) -> Count:
        features, edges = sample.features[0].numpy(), sample.edges
        return count_repetitions(self.network, features, edges, sample.first_cycle, sample.repeats)

    def loss(self, samples: Sequence[Sample], rng: np.random.Generator) -> Tensor:
        return torch.stack([self._window_loss(sample, rng) for sample in samples]).mean()

    def _window_loss(self, sample: Sample, rng: np.random.Generator) -> Tensor:
        versions = resample_at_rates(sample.features[0].numpy(), sample.edges)
        resampled = versions[rng.integers(len(versions))]
        length = min(len(resampled), WINDOW)
        first = int(rng.integers(len(resampled) - length + 1))
        rates = np.diff(self._done_by(sample, resampled.times(first, first + length)))
        window = resampled.window(first, first + length)
        return period_loss(
            window_scores(self.network, window, resampled.interval, steps_in(length)), rates
        )

    def _done_by(self, sample: Sample, times: Floats) -> Floats:
        """The number of labelled repetitions that are done by each time."""
        if sample.cycles is not None:
            return cycles_done(sample.cycles, times)
        # A count without cycles is spread over the cycles that the network finds.
        seen = cycles_seen(self.network, sample)
        return np.interp(times, sample.edges, seen) * (sample.count or 0) / seen[-1]


@torch.no_grad()
@without_torch_threads()
def count_repetitions(
    network: PeriodNetwork,
    features: NDArray[np.floating],
    edges: Floats,
    first_cycle: TimeRange | None = None,
    repeats: bool = False,
) -> Count:
    """Count features [tokens, ..., channels] whose tokens lie between `edges`, in seconds."""
    hypothesis = best_hypothesis(network, features, edges, first_cycle, repeats)
    return count_of(hypothesis, edges, network.confidence.cpu().numpy(), first_cycle)


def count_of(
    hypothesis: Hypothesis, edges: Floats, calibration: Floats, first_cycle: TimeRange | None = None
) -> Count:
    spans = [np.empty((0, 2)), *(segment.spans(first_cycle) for segment in hypothesis.segments)]
    confidence = round(float(confidence_of(predictors_of(hypothesis), calibration)), 3)
    # A marked cycle has settled what one repetition is.
    alternatives = () if first_cycle else alternatives_to(hypothesis)
    doubt = doubt_about(hypothesis, confidence, alternatives)
    density = density_of(hypothesis.segments, edges)
    return Count(density, edges, np.concatenate(spans), confidence, doubt, alternatives)


def cycles_seen(network: PeriodNetwork, sample: Sample) -> Floats:
    """The cycles that the network counts up to each edge. If it finds none, one even cycle."""
    density = count_repetitions(network, sample.features[0].numpy(), sample.edges).density
    steady = np.diff(sample.edges) / np.ptp(sample.edges)
    return np.append(0, np.cumsum(density if density.any() else steady))
