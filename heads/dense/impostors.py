"""Tests for what looks like an action in a matrix of distances, and is none."""

import itertools
import math

from torch import Tensor

from heads.dense.distances import balance, squared_distances

_STILL = 0.06  # A still picture's features vary by less than this share of their energy.
_BUSY = 0.11  # A busy one's change by more than this share in half a second.
_BRIEF = 45  # ticks: too few to tell a faint rhythm from a single movement
_WHITE = 0.25  # Noise is correlated with the next few ticks by less than this.


def liveliness(features: Tensor) -> float:
    """1 where [ticks, regions, channels] change more than noise would make them, down to 0."""
    change = float((features - features[0]).var(0, correction=0).sum())
    if len(features) < 6 or not change:
        return 0.0
    balanced = balance(features)
    apart = 2 * balanced.var(0).sum()
    steps = ((balanced[lag:] - balanced[:-lag]).square().sum(1).mean() for lag in (1, 2, 3))
    order = min(1.0, max(abs(float(1 - step / apart)) for step in steps) / _WHITE) ** 4
    if features.shape[1] == 1:  # Imported features have units of their own.
        return order
    # Distances have no scale, so a codec's pulse in a still picture would pass for an action.
    return order * min(1.0, change / float(features.square().mean(0).sum()) / _STILL) ** 3


def is_busy(features: Tensor) -> bool:
    """Whether a lasting movement could hide an action. Imported features cannot tell."""
    if features.shape[1] == 1 or len(features) < _BRIEF:
        return False
    change = (features[8:] - features[:-8]).square().sum((1, 2)).median() / 2
    return bool(change > _BUSY * features.square().sum((1, 2)).mean())


def only_drifts(features: Tensor, period: float) -> bool:
    """Whether the picture moves on and never comes back.

    A steady pan ripples each time that it crosses one of the encoder's patches.
    """
    if len(features) < 2.5 * period + 2:
        return False
    distances = squared_distances(balance(features))
    lags = (max(1, round(share * period)) for share in (0.25, 0.5, 1, 2))
    quarter, half, one, two = (distances.diagonal(lag).median() for lag in lags)
    # It comes back after a period, or after half of one if two equal strokes make a repetition.
    if one <= half or half < quarter:
        return False
    if one > 1.15 * half and two > 2.2 * half:
        return True
    return bool(two > 1.55 * half) and _slides(features, period)


def _slides(features: Tensor, period: float) -> bool:
    """Whether, a few ripples later, the regions show what their neighbours showed."""
    side = math.isqrt(features.shape[1])
    if side == 1:
        return False
    unrest = features.diff(dim=0).square().sum((0, 1))  # One scale for all regions, unlike balance.
    grid = (features / (unrest + 1e-6).sqrt()).unflatten(1, (side, side))
    for ripples, turned in itertools.product((2, 4, 8), (grid, grid.transpose(1, 2))):
        lag = min(round(ripples * period), len(grid) - 5)
        for picture in (turned, turned.flip(1)):
            stayed, moved = (
                (picture[:-lag, 1:] - later).square().sum((1, 2, 3)).median()
                for later in (picture[lag:, 1:], picture[lag:, :-1])
            )
            if moved < 0.85 * stayed:
                return True
    return False
