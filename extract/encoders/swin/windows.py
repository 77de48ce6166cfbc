"""Swin's window arithmetic, worked out once as indices and biases.

A stage's tokens are numbered in raster order: time, row, column. Clips are no longer than a
window, so a window spans all of time and only space is ever shifted.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

SIDE = 7
DEPTH = 8
SHIFT = 3
MASKED = -100.0


@dataclass(frozen=True)
class WindowGroup:
    """The windows of one clip that share a shift mask."""

    tokens: Tensor  # [windows, N]: raster numbers
    mask: Tensor  # [N, N]


def window_groups(time: int, side: int, shifted: bool) -> list[WindowGroup]:
    """Partition a `time` x `side` x `side` stage into windows, grouped by their mask.

    A shift leaves only four masks: inside, last column, last row and corner. Grouping lets
    attention broadcast a small bias instead of reading one for every window.
    """
    shift = SHIFT if shifted and side > SIDE else 0
    line = torch.arange(side)
    wrapped = line >= side - shift
    regions = (2 * wrapped[:, None] + wrapped[None, :]).expand(time, side, side)
    raster = torch.arange(time * side * side).view(time, side, side)
    tokens = _partition(raster.roll((-shift, -shift), (1, 2)))
    patterns, pattern_of_window = _partition(regions).unique(dim=0, return_inverse=True)
    return [
        WindowGroup(tokens[pattern_of_window == i], MASKED * (region[:, None] != region[None, :]))
        for i, region in enumerate(patterns)
    ]


def relative_bias(table: Tensor, time: int) -> Tensor:
    """Look up the position bias [heads, N, N] of a window that is `time` tokens long."""
    place = torch.cartesian_prod(torch.arange(time), torch.arange(SIDE), torch.arange(SIDE))
    offset = place[:, None] - place[None, :] + torch.tensor([DEPTH - 1, SIDE - 1, SIDE - 1])
    span = 2 * SIDE - 1
    return table[(offset[..., 0] * span + offset[..., 1]) * span + offset[..., 2]].permute(2, 0, 1)


def merge_order(time: int, side: int) -> Tensor:
    """Return the raster numbers [tokens / 4, 4] that patch merging concatenates."""
    raster = torch.arange(time * side * side).view(time, side // 2, 2, side // 2, 2)
    return raster.permute(0, 1, 3, 4, 2).reshape(-1, 4)


def _partition(stage: Tensor) -> Tensor:
    time, side, _ = stage.shape
    across = side // SIDE
    windows = stage.reshape(time, across, SIDE, across, SIDE).permute(1, 3, 0, 2, 4)
    return windows.reshape(across * across, -1)
