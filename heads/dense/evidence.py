"""The network's input for some clips of one length."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from heads.dense.cues import all_cues
from heads.dense.distances import balance, regional_distances, squared_distances
from heads.dense.profiles import period_profiles


class Window(NamedTuple):
    """A stretch of a video, as squared distances between its ticks."""

    distances: Tensor  # [ticks, ticks]
    regions: Tensor | None  # [regions, ticks, ticks], where the features have a grid
    tick: float  # in seconds


class Evidence(NamedTuple):
    profiles: Tensor  # [periods, steps, clips, PROFILE_SIZE]
    cues: Tensor  # [periods, steps, clips, CUE_SIZE]
    ticks: int


def window_of(features: Tensor, tick: float) -> Window:
    """From features [ticks, regions, channels]."""
    regions = regional_distances(features) if features.shape[1] > 1 else None
    return Window(squared_distances(balance(features)), regions, tick)


def evidence_of(windows: Sequence[Window], steps: int) -> Evidence:
    distances = torch.stack([window.distances for window in windows])
    cues = torch.stack([all_cues(*window, steps) for window in windows], 2)
    return Evidence(period_profiles(distances, steps), cues, distances.shape[1])


def both_ways(window: Window, steps: int) -> Evidence:
    """Two clips: the window played forwards, and backwards."""
    distances = torch.stack([window.distances, window.distances.flip(0, 1)])
    cues = all_cues(*window, steps)
    mirrored = torch.stack([cues, cues.flip(1)], 2)
    return Evidence(period_profiles(distances, steps), mirrored, distances.shape[1])
