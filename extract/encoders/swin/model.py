"""The frozen Video Swin forward pass, for every device.

Tokens are the rows of one matrix, ordered by window, then clip, then place in the window.
Everything but attention treats rows alike, so a block leaves them in its own windows' order, and
roll, partition and their inverses become one gather.
"""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from extract.encoders.base import avoid_cudnn_attention
from extract.encoders.checkpoints import Tensors
from extract.encoders.swin.kernels import BiasGroup, Kernels
from extract.encoders.swin.layers import Block, Embedding, Merge, parameters
from extract.encoders.swin.weights import Architecture
from extract.encoders.swin.windows import SIDE, merge_order, relative_bias, window_groups

PICTURE = 224
PATCH = 4


class _Layer(NamedTuple):
    forward: Block | Merge
    side: int  # of the stage that it reads
    shifted: bool = False
    bias_table: Tensor | None = None


class _Step(NamedTuple):
    """What a layer needs for clips of one length, however many there are."""

    forward: Block | Merge
    sources: tuple[Tensor, Tensor] | None  # each row's window and place before; None if unmoved
    bias_groups: list[BiasGroup]  # of one clip


class VideoSwin:
    """Maps uint8 clips [B, F, 224, 224, 3] to features [B, ceil(F / 2), 7, 7, C].

    F is 1, or even and at most 16.
    """

    def __init__(self, weights: Tensors, device: torch.device, dtype: torch.dtype) -> None:
        avoid_cudnn_attention(device)
        self.device, self.dtype = device, dtype
        tensors = {name: tensor.to(device) for name, tensor in weights.items()}
        kernels = _kernels(device, dtype)
        self.embeddings = {frames: Embedding(tensors, frames, kernels) for frames in (1, 2)}
        self.layers = list(_layers(tensors, weights, kernels))
        self.norm = parameters(tensors, "norm")
        self._planning = threading.Lock()
        self._plans: dict[int, tuple[Tensor, list[_Step]]] = {}

    def __call__(self, clips: Tensor) -> Tensor:
        batch, frames = clips.shape[:2]
        time, depth = (frames + 1) // 2, min(frames, 2)
        with self._planning:
            if frames not in self._plans:
                pixels = _pixel_order(time, depth).to(self.device)
                self._plans[frames] = pixels, list(self._plan(time))
        (pixels, steps), length = self._plans[frames], time * SIDE * SIDE
        words = clips.reshape(batch, -1).view(torch.int32).gather(1, pixels.expand(batch, -1))
        patches = words.view(torch.uint8).view(batch, -1, length, depth * PATCH * PATCH * 3)
        x = self.embeddings[depth](patches.transpose(0, 1).flatten(0, 2))
        clip_starts = torch.arange(0, batch * length, length, device=self.device)[:, None]
        for forward, sources, bias_groups in steps:
            if sources:
                window, place = sources
                rows = place.add(window, alpha=batch * length) + clip_starts
                x = x.index_select(0, rows.flatten())
            x = forward(x, [BiasGroup(batch * windows, bias) for windows, bias in bias_groups])
        # The last stage is one window, so its rows are in the order of clips, time and space.
        x = F.layer_norm(x.float(), x.shape[1:], *self.norm)
        return x.view(batch, time, SIDE, SIDE, x.shape[1])

    def _plan(self, time: int) -> Iterator[_Step]:
        def unshifted(side: int) -> Tensor:
            return window_groups(time, side, shifted=False)[0].tokens

        length, tokens = time * SIDE * SIDE, unshifted(PICTURE // PATCH)
        for forward, side, shifted, table in self.layers:
            row_of, bias_groups = tokens.flatten().argsort(), []
            if table is None:  # A merge gives its rows in the order that the next block wants.
                tokens = unshifted(side // 2)
                rows = row_of[merge_order(time, side)[tokens]].flatten(1)
            else:
                groups, bias = window_groups(time, side, shifted), relative_bias(table, time)
                bias -= bias.amax(-1, keepdim=True)  # The logits that matter stay small and exact.
                bias_groups = [
                    BiasGroup(len(g.tokens), self._aligned(bias + g.mask)) for g in groups
                ]
                tokens = torch.cat([group.tokens for group in groups])
                rows = row_of[tokens]
            is_moved = not rows.flatten().diff().eq(1).all()
            window, place = rows[:, None] // length, rows[:, None] % length
            sources = (window.to(self.device), place.to(self.device)) if is_moved else None
            yield _Step(forward, sources, bias_groups)

    def _aligned(self, bias: Tensor) -> Tensor:
        """Lay a bias out as fused attention wants it: CUDA would otherwise pad it on every call."""
        length = bias.shape[-1]
        padding = 0 if self.device.type == "cpu" else -length % 16
        padded = F.pad(bias.to(self.dtype), (0, padding)).contiguous()
        return padded.to(self.device)[..., :length]


def _kernels(device: torch.device, dtype: torch.dtype) -> Kernels:
    if (device.type, dtype) != ("cpu", torch.bfloat16):
        return Kernels(dtype)
    from extract.encoders.swin.cpu_bf16 import CpuBf16Kernels  # Numba takes 0.5 s to load.

    return CpuBf16Kernels(dtype)


def _layers(tensors: Tensors, on_cpu: Tensors, kernels: Kernels) -> Iterator[_Layer]:
    side = PICTURE // PATCH
    for stage, depth in enumerate(Architecture.of(tensors).depths):
        for i in range(depth):
            name = f"layers.{stage}.blocks.{i}"
            centred = stage == 0 and kernels.dtype == torch.bfloat16
            table = on_cpu[f"{name}.attn.relative_position_bias_table"]
            yield _Layer(Block(tensors, name, kernels, centred), side, i % 2 == 1, table)
        if side > SIDE:
            yield _Layer(Merge(tensors, f"layers.{stage}.downsample", kernels), side)
            side //= 2


def _pixel_order(time: int, depth: int) -> Tensor:
    """Number a clip's words of 4 bytes by window, then token, then place in its patch."""
    across, words = PICTURE // PATCH // SIDE, PATCH * 3 // 4
    shape = torch.Size([time, depth, across, SIDE, PATCH, across, SIDE, words])
    return torch.arange(shape.numel()).view(shape).permute(2, 5, 0, 3, 6, 1, 4, 7).flatten()
