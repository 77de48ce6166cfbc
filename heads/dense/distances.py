"""From features to the distances between tokens, which are all that the network sees."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_SHARED = 0.5  # This share of the mean over regions is subtracted.
_NOISE_LAGS = (1, 4)  # in samples
_FLOOR = 0.1  # of the mean energy is added to each channel's, so that a dead one is not amplified
_EDGE = 2 / 3  # the weight at the picture's edge: people put their subject in the middle
_TINY = 1e-12


class Window(NamedTuple):
    """A stretch of a video, as squared distances between its samples."""

    distances: Tensor  # [samples, samples]
    regions: Tensor | None  # [regions, samples, samples], where the features have a grid
    interval: float  # in seconds
    poses: Tensor | None = None  # [samples, samples], in the pose embedding, where there is one


def window_of(features: Tensor, interval: float, poses: Tensor | None = None) -> Window:
    """From features [samples, regions, channels], and their embedding [samples, size]."""
    regions = regional_distances(features) if features.shape[1] > 1 else None
    embedded = None if poses is None else squared_distances(poses)
    return Window(squared_distances(balance(features)), regions, interval, embedded)


def balance(features: Tensor) -> Tensor:
    """[samples, regions, channels] -> [samples, regions * channels], with less lighting and noise.

    What all regions share is mostly lighting, focus and flicker, and a channel that jumps from
    sample to sample is mostly noise.
    """
    if features.shape[1] > 1:
        features = features - _SHARED * features.mean(1, keepdim=True)
    first, later = ((features[lag:] - features[:-lag]).square().sum(0) for lag in _NOISE_LAGS)
    scale = _inverse_scale(first + later) * _centre_weights(features.shape[1])
    return (features * scale).flatten(1)


def squared_distances(features: Tensor) -> Tensor:
    """[..., tokens, channels] -> [..., tokens, tokens]."""
    centred = features - features.mean(-2, keepdim=True)
    gram = centred @ centred.mT
    norms = gram.diagonal(dim1=-2, dim2=-1)
    return (norms[..., None] + norms[..., None, :]).sub_(gram, alpha=2).clamp_min_(0)


def regional_distances(features: Tensor) -> Tensor:
    """[samples, regions, channels] -> [regions, samples, samples], in units that suit any encoder.

    Each channel is measured against how much it varies over the whole picture and over time.
    """
    centred = features - features.mean((0, 1))
    scale = _inverse_scale(centred.square().mean((0, 1))) / math.sqrt(features.shape[2])
    return squared_distances((centred * scale).transpose(0, 1))


def _inverse_scale(energy: Tensor) -> Tensor:
    return (energy + _FLOOR * energy.mean() + _TINY).rsqrt()


def _centre_weights(regions: int) -> Tensor:
    """[regions, 1] for a square grid."""
    line = _EDGE ** torch.linspace(-1, 1, math.isqrt(regions)).square()
    return torch.outer(line, line).reshape(-1, 1)
