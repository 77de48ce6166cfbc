"""From features to the distances between tokens, which are all that the network sees."""

import math

import torch
from torch import Tensor

_SHARED = 0.5  # of what all regions have in common is taken away
_UNREST_LAGS = (1, 4)  # in ticks
_FLOOR = 0.1  # of the mean channel's scale is added to each, so that a dead one stays quiet
_EDGE = 2 / 3  # the weight at the picture's edge: people put their subject in the middle
_TINY = 1e-12


def balance(features: Tensor) -> Tensor:
    """[ticks, regions, channels] -> [ticks, regions * channels], with nuisances turned down.

    What all regions share is mostly lighting, focus and flicker, and a channel that jumps from
    tick to tick is mostly noise.
    """
    if features.shape[1] > 1:
        features = features - _SHARED * features.mean(1, keepdim=True)
    first, later = ((features[lag:] - features[:-lag]).square().sum(0) for lag in _UNREST_LAGS)
    scale = _inverse_scale(first + later) * _centre_weights(features.shape[1])
    return (features * scale).flatten(1)


def squared_distances(features: Tensor) -> Tensor:
    """[..., tokens, channels] -> [..., tokens, tokens]."""
    centred = features - features.mean(-2, keepdim=True)
    gram = centred @ centred.mT
    norms = gram.diagonal(dim1=-2, dim2=-1)
    return (norms[..., None] + norms[..., None, :]).sub_(gram, alpha=2).clamp_min_(0)


def regional_distances(features: Tensor) -> Tensor:
    """[ticks, regions, channels] -> [regions, ticks, ticks], in units that suit any encoder.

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
