"""The frozen Video Swin forward pass, for CPU and CUDA alike.

Tokens are the rows of one matrix. Everything but attention treats rows alike, so a block leaves
them in its own window order, and roll, partition and their inverses become one gather.
"""

import itertools
import threading
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from extract.encoders.base import IMAGENET_SCALING
from extract.encoders.checkpoints import Tensors
from extract.encoders.swin.layers import Block, Linear, Merge, Route, parameters
from extract.encoders.swin.weights import Architecture
from extract.encoders.swin.windows import SIDE, merge_order, relative_bias, window_groups

PICTURE = 224
PATCH = 4
_FIRST_STAGE = 3  # layers: two blocks and a merge

Step = tuple[Block | Merge, Route]


class VideoSwin:
    """Maps uint8 clips [B, F, 224, 224, 3], F <= 16, to features [B, ceil(F / 2), 7, 7, C]."""

    def __init__(self, weights: Tensors, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        tensors = {name: tensor.to(device) for name, tensor in weights.items()}
        # The patch embedding stays in fp32: in bf16 it alone makes the error four times larger.
        kernel, bias = parameters(tensors, "patch_embed.proj")
        self.embed = Linear(kernel.permute(0, 2, 3, 4, 1).flatten(1), bias, torch.float32)
        self.embed_norm = parameters(tensors, "patch_embed.norm")
        # One patch's worth of each, so that scaling runs along rows of 96 rather than of 3.
        scaling = torch.tensor(IMAGENET_SCALING, device=device).repeat(1, PATCH * PATCH)
        self.mean, self.deviation = scaling
        # In bf16, the first block takes some videos past the parity limit. A single frame, which
        # shares its token with padding, needs the whole first stage to be exact.
        fast = list(_layers(tensors, dtype))
        precise = _layers(tensors, torch.float32) if dtype == torch.bfloat16 else fast
        exact = list(itertools.islice(precise, _FIRST_STAGE))
        self.layers = exact[:1] + fast[1:]
        self.single_frame_layers = exact + fast[_FIRST_STAGE:]
        self.norm = parameters(tensors, "norm")
        self._planning = threading.Lock()
        self._steps: dict[tuple[int, int], tuple[list[Step], Tensor | None]] = {}
        self._biases: dict[tuple[Block, int], tuple[Tensor, ...]] = {}

    def __call__(self, clips: Tensor) -> Tensor:
        shape = len(clips), clips.shape[1]
        with self._planning:
            if shape not in self._steps:
                self._steps[shape] = self._plan(*shape)
        steps, to_raster = self._steps[shape]
        x = self.embed(self._patches(clips))
        x = F.layer_norm(x, x.shape[1:], *self.embed_norm)
        for layer, route in steps:
            x = layer(_gather(x.to(layer.dtype), route.gather), route)
        x = F.layer_norm(_gather(x, to_raster).float(), x.shape[1:], *self.norm)
        return x.view(len(clips), -1, SIDE, SIDE, x.shape[1])

    def _patches(self, clips: Tensor) -> Tensor:
        """Cut clips into rows of 2 x 4 x 4 x 3 normalised values, in raster order."""
        batch, frames, across = len(clips), clips.shape[1], PICTURE // PATCH
        x = clips.view(batch, frames, across, PATCH, across, PATCH * 3).transpose(3, 4)
        x = (x.reshape(batch, frames, across * across, -1) - self.mean).div_(self.deviation)
        if frames % 2:
            x = F.pad(x, (0, 0, 0, 0, 0, 1))
        return torch.cat([x[:, 0::2], x[:, 1::2]], dim=-1).flatten(0, 2)

    def _plan(self, batch: int, frames: int) -> tuple[list[Step], Tensor | None]:
        time = (frames + 1) // 2
        steps: list[Step] = []
        row_of = torch.arange(batch * time * (PICTURE // PATCH) ** 2).view(batch, -1)
        for layer in self.layers if frames > 1 else self.single_frame_layers:
            if isinstance(layer, Merge):
                gather = row_of[:, merge_order(time, layer.side)].flatten()
                steps.append((layer, Route(self._index(gather))))
                row_of = torch.arange(len(gather) // 4).view(batch, -1)
                continue
            groups = window_groups(time, layer.side, layer.shifted)
            if (layer, time) not in self._biases:
                bias = relative_bias(layer.table.cpu(), time)
                bias -= bias.amax(-1, keepdim=True)  # The logits that matter stay small and exact.
                masked = ((bias + group.mask).to(layer.dtype) for group in groups)
                self._biases[layer, time] = tuple(_aligned(part, self.device) for part in masked)
            numbers = torch.arange(row_of.numel()).view_as(row_of)
            order = torch.cat([numbers[:, group.tokens].flatten() for group in groups])
            windows = tuple(batch * len(group.tokens) for group in groups)
            gather = row_of.flatten()[order]
            steps.append((layer, Route(self._index(gather), windows, self._biases[layer, time])))
            row_of = order.argsort().view(batch, -1)
        return steps, self._index(row_of.flatten())

    def _index(self, gather: Tensor) -> Tensor | None:
        return None if gather.equal(torch.arange(len(gather))) else gather.to(self.device)


def _layers(tensors: Tensors, dtype: torch.dtype) -> Iterator[Block | Merge]:
    side = PICTURE // PATCH
    for stage, depth in enumerate(Architecture.of(tensors).depths):
        for i in range(depth):
            yield Block(tensors, f"layers.{stage}.blocks.{i}", side, i % 2 == 1, dtype)
        if side > SIDE:
            yield Merge(tensors, f"layers.{stage}.downsample", side, dtype)
            side //= 2


def _gather(x: Tensor, rows: Tensor | None) -> Tensor:
    return x if rows is None else x.index_select(0, rows)


def _aligned(bias: Tensor, device: torch.device) -> Tensor:
    """Lay a bias out as fused attention wants it: CUDA would otherwise pad it on every call."""
    length = bias.shape[-1]
    padding = 0 if device.type == "cpu" else -length % 16
    return F.pad(bias, (0, padding)).contiguous().to(device)[None, ..., :length]
