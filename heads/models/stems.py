"""Stems: features [videos, tokens, grid, grid, channels] -> [videos, tokens, width].

`mask` [videos, tokens] is false on padding, which arrives and leaves as zeros.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from data.errors import PipelineError
from data.support.devices import cpu_has_bf16
from heads.recipes import DensitySettings

_MOST_CHANNELS = 8192
_FINEST_CUT_GRID = 7


class PaperStem(nn.Module):
    """A 3x3x3 convolution, batch norm if asked for, ReLU, and the maximum over the grid."""

    def __init__(self, settings: DensitySettings, channels: int, norm: bool, dilation: int) -> None:
        super().__init__()
        self.settings = settings
        spread = (dilation, 1, 1)
        self.conv = nn.Conv3d(channels, settings.width, 3, padding=spread, dilation=spread)
        self.conv.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.norm = nn.BatchNorm3d(settings.width) if norm else nn.Identity()

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        is_bf16 = fast_dtype(self.settings, features.device) == torch.bfloat16
        with torch.autocast(features.device.type, torch.bfloat16, enabled=is_bf16):
            if self.conv.dilation[0] == 1:
                cells = _convolve_in_pairs(self.conv, features).movedim(-1, 1)
            else:
                cells = self.conv(features.movedim(-1, 1))
            cells = self.norm(cells)
        pooled = cells.permute(0, 2, 3, 4, 1).flatten(2, 3).max(2).values  # HTRM-Net's eq. 2
        return F.relu(pooled.float()) * mask[..., None]


class LightStem(nn.Module):
    """A pointwise projection of each pooled cell, and a temporal convolution.

    Between them the video's mean and scale are removed, which keeps its motion and not its
    appearance. `detrend` removes each token's local mean and scale instead, and so also any drift.
    """

    def __init__(self, settings: DensitySettings, channels: int, grid: int) -> None:
        super().__init__()
        self.detrend, self.grid = settings.detrend, grid
        self.project = nn.Linear(channels, -(-settings.width // grid**2), bias=False)
        self.temporal = nn.Conv1d(settings.width, settings.width, 3, padding=1)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        mask, lengths = mask[..., None], mask.sum(1)[:, None, None]
        tokens = self._to_width(self.project(features).float().flatten(2))
        if self.detrend:
            tokens = (
                tokens
                - self._moving_average(tokens) / self._moving_average(mask.float()).clamp_min(1e-3)
            ) * mask
            power = tokens.square().mean(2, keepdim=True)
        else:
            tokens = (tokens - tokens.sum(1, keepdim=True) / lengths) * mask
            power = tokens.square().mean(2, keepdim=True).sum(1, keepdim=True) / lengths
        tokens = tokens * (power + 1e-8).rsqrt()
        return (tokens + F.relu(self.temporal(tokens.mT).mT)) * mask

    def _to_width(self, cells: Tensor) -> Tensor:
        width = self.temporal.in_channels
        if self.grid <= _FINEST_CUT_GRID:
            return cells[..., :width]
        # Cutting would lose up to half of a finer grid, so its cells share channels.
        return F.pad(cells, (0, -cells.shape[2] % width)).unflatten(2, (-1, width)).sum(2)

    def _moving_average(self, values: Tensor) -> Tensor:
        return F.avg_pool1d(values.mT, 2 * self.detrend + 1, 1, self.detrend).mT


def build_stem(
    settings: DensitySettings, channels: int, grid: int, norm: bool = False, dilation: int = 1
) -> nn.Module:
    if not 0 < channels <= _MOST_CHANNELS:
        raise PipelineError(
            f"Features of {channels:,} channels are past the stems' limit of {_MOST_CHANNELS:,}."
        )
    if settings.stem == "paper":
        return PaperStem(settings, channels, norm, dilation)
    return LightStem(settings, channels, grid)


def _convolve_in_pairs(conv: nn.Conv3d, features: Tensor) -> Tensor:
    """`conv`, channels last. Winograd's F(2, 3) takes four 2D convolutions for two tokens."""
    videos, tokens = features.shape[:2]
    padded = F.pad(features, (0, 0, 0, 0, 0, 0, 1, 1 + tokens % 2))
    x0, x1, x2, x3 = padded[:, :-2:2], padded[:, 1:-2:2], padded[:, 2::2], padded[:, 3::2]
    w0, w1, w2 = conv.weight.unbind(2)

    def convolve(planes: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
        kernel = kernel.contiguous(memory_format=torch.channels_last)
        return F.conv2d(planes.flatten(0, 1).movedim(-1, 1), kernel, bias, padding=1).movedim(1, -1)

    shared = convolve(x1 + x2, (w0 + w1 + w2) / 2, conv.bias)
    opposed = convolve(x2 - x1, (w0 - w1 + w2) / 2)
    even, odd = shared + opposed + convolve(x0 - x2, w0), shared - opposed - convolve(x1 - x3, w2)
    return torch.stack([even, odd], 1).view(videos, -1, *even.shape[1:])[:, :tokens]


def fast_dtype(settings: DensitySettings, device: torch.device) -> torch.dtype:
    is_bf16 = settings.precision == "bf16" or (settings.precision == "auto" and _has_bf16(device))
    return torch.bfloat16 if is_bf16 else torch.float32


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return cpu_has_bf16(torch.cpu.get_capabilities())
