"""Resample features, which may come at any rate, to the even rates that the network expects."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

_RATE_SLACK = 1.1  # A rate a little too high is kept: resampling it would only blur the tokens.
_TOKENS_AT_ONCE = 1200


class ResampledFeatures:
    """Features resampled to a given number of evenly spaced samples, one window at a time.

    `edges` holds the tokens' edges in seconds. An all-zero token means that nobody was detected,
    and is interpolated from its neighbours. `interval` is the length of a sample in seconds.
    """

    def __init__(
        self, features: NDArray[np.floating], edges: NDArray[np.floating], samples: int
    ) -> None:
        self._features = features.reshape(len(features), -1, features.shape[-1])
        self._edges = edges
        self.duration = float(edges[-1] - edges[0])
        self.interval = self.duration / samples
        present = np.flatnonzero(self._features.any((1, 2)))
        self.share_seen = len(present) / len(features)
        present = present if len(present) else np.arange(1)
        self._tokens, self._weights = _resampling(edges, present, samples)

    def __len__(self) -> int:
        return len(self._weights)

    def at_most(self, rate: float) -> "ResampledFeatures":
        """The same features at no more than about `rate` samples a second."""
        if len(self) <= _RATE_SLACK * self.duration * rate + 1:
            return self
        return ResampledFeatures(self._features, self._edges, max(1, round(self.duration * rate)))

    def times(self, start: int, stop: int) -> NDArray[np.float64]:
        """The edges of some samples, in seconds."""
        return float(self._edges[0]) + self.interval * np.arange(start, stop + 1.0)

    def at(self, samples: NDArray[np.int64]) -> Tensor:
        """Some samples, as [samples, regions, channels] in float32."""
        used, rows = np.unique(self._tokens[samples], return_inverse=True)
        source = torch.from_numpy(self._features[used]).float().flatten(1)
        weights = torch.from_numpy(self._weights[samples])
        mixed = F.embedding_bag(
            torch.from_numpy(rows).view_as(weights), source, mode="sum", per_sample_weights=weights
        )
        return mixed.view(-1, *self._features.shape[1:])

    def window(self, start: int, stop: int) -> Tensor:
        """[samples, regions, channels] in float32."""
        stop = min(stop, len(self))
        mixed = np.empty((max(stop - start, 0), *self._features.shape[1:]), np.float32)
        # At a low sample rate, a window spans minutes of tokens.
        at_once = max(1, _TOKENS_AT_ONCE * len(self) // len(self._features))
        for first in range(start, stop, at_once):
            samples = np.arange(first, min(first + at_once, stop))
            mixed[first - start :][:at_once] = self.at(samples).numpy()
        return torch.from_numpy(mixed)


def _resampling(
    times: NDArray[np.floating], present: NDArray[np.int64], samples: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The tokens that make up each sample and their weights, both [samples, terms].

    A sample is the mean of a few points on the line through the tokens.
    """
    tokens = len(times) - 1
    points = -(-tokens // samples)
    when = np.linspace(times[0], times[-1], 2 * samples * points + 1)[1::2]
    middles = (times[:-1] + times[1:]) / 2
    position = np.interp(when, middles[present], np.arange(len(present)))
    position = position.reshape(samples, points)
    before = position.astype(np.int64)
    share = position - before
    terms = present[np.hstack([before, np.minimum(before + 1, len(present) - 1)])]
    return terms, (np.hstack([1 - share, share]) / points).astype(np.float32)
