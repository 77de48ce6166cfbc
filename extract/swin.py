"""The frozen Video Swin forward pass, for CPU and CUDA alike.

Tokens are the rows of one matrix. Everything but attention treats rows alike, so a block leaves
them in its own window order, and roll, partition and their inverses become one gather.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from extract.weights import HEAD_WIDTH, Architecture
from extract.windows import SIDE, merge_order, relative_bias, window_groups

PICTURE = 224
PATCH = 4
MEAN = (123.675, 116.28, 103.53)
DEVIATION = (58.395, 57.12, 57.375)

Tensors = Mapping[str, Tensor]


def normalise(frames: Tensor) -> Tensor:
    """Scale uint8 RGB frames [..., 3] by ImageNet's mean and deviation."""
    mean, deviation = torch.tensor([MEAN, DEVIATION], device=frames.device)
    return (frames - mean) / deviation


class Linear:
    """A frozen linear layer. On the CPU, oneDNN applies GELU or a residual inside the product."""

    def __init__(self, tensors: Tensors, name: str) -> None:
        self.weight, self.bias = tensors[f"{name}.weight"], tensors.get(f"{name}.bias")
        self.packed = self.weight.is_cpu and _onednn_runs(self.weight.dtype)
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 1024)

    def __call__(self, x: Tensor, gelu: bool = False) -> Tensor:
        if self.packed:
            fused = ("gelu", [], "none") if gelu else ("none", [], "")
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, *fused)
        x = F.linear(x, self.weight, self.bias)
        return F.gelu(x) if gelu else x

    def add_to(self, residual: Tensor, x: Tensor) -> Tensor:
        if self.packed:
            fused = torch.ops.mkldnn._linear_pointwise.binary
            return fused(x, residual, self.weight, self.bias, "add")
        return residual + self(x)


def _onednn_runs(dtype: torch.dtype) -> bool:
    if (
        not torch.backends.mkldnn.is_available()
        or not torch.backends.cpu.get_cpu_capability().startswith("AVX")
    ):
        return False
    if dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_fp16_supported()


class Norm:
    def __init__(self, tensors: Tensors, name: str) -> None:
        self.weight, self.bias = tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def __call__(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias)


@dataclass(frozen=True)
class Route:
    """What one layer needs for one shape of batch."""

    gather: Tensor | None  # from the previous layer's order of rows to this one's
    rows: tuple[int, ...] = ()  # in each group of windows
    biases: tuple[Tensor, ...] = ()  # [1, heads, N, N] for each group, its mask included


class Block:
    def __init__(self, tensors: Tensors, name: str, side: int, shifted: bool) -> None:
        self.side, self.shifted = side, shifted
        self.table = tensors[f"{name}.attn.relative_position_bias_table"]
        self.norm1, self.norm2 = Norm(tensors, f"{name}.norm1"), Norm(tensors, f"{name}.norm2")
        self.qkv = Linear(tensors, f"{name}.attn.qkv")
        self.proj = Linear(tensors, f"{name}.attn.proj")
        self.fc1, self.fc2 = Linear(tensors, f"{name}.mlp.fc1"), Linear(tensors, f"{name}.mlp.fc2")

    def __call__(self, x: Tensor, route: Route) -> Tensor:
        groups = self.qkv(self.norm1(x)).split(list(route.rows))
        attended = [_attend(qkv, bias) for qkv, bias in zip(groups, route.biases, strict=True)]
        x = self.proj.add_to(x, torch.cat(attended) if len(attended) > 1 else attended[0])
        return self.fc2.add_to(x, self.fc1(self.norm2(x), gelu=True))


def _attend(qkv: Tensor, bias: Tensor) -> Tensor:
    _, heads, length, _ = bias.shape
    q, k, v = qkv.view(-1, length, 3, heads, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v, attn_mask=bias)
    return attended.transpose(1, 2).reshape(-1, heads * HEAD_WIDTH)


class Merge:
    def __init__(self, tensors: Tensors, name: str, side: int) -> None:
        self.side = side
        self.norm = Norm(tensors, f"{name}.norm")
        self.reduction = Linear(tensors, f"{name}.reduction")

    def __call__(self, x: Tensor, route: Route) -> Tensor:
        return self.reduction(self.norm(x.view(-1, 4 * x.shape[1])))


class VideoSwin:
    """Maps uint8 clips [B, F, 224, 224, 3], F <= 16, to features [B, ceil(F / 2), 7, 7, C]."""

    def __init__(self, weights: Tensors, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        # The patch embedding stays in fp32: in bf16 it alone makes the error four times larger.
        tensors = {
            name: tensor.to(device, torch.float32 if name.startswith("patch_embed") else dtype)
            for name, tensor in weights.items()
        }
        kernel = tensors["patch_embed.proj.weight"].permute(0, 2, 3, 4, 1)
        tensors["patch_embed.proj.weight"] = kernel.flatten(1)
        self.embed = Linear(tensors, "patch_embed.proj")
        self.embed_norm = Norm(tensors, "patch_embed.norm")
        # One patch's worth of each, so that scaling runs along rows of 96 rather than of 3.
        scaling = torch.tensor([MEAN, DEVIATION], device=device).repeat(1, PATCH * PATCH)
        self.mean, self.deviation = scaling
        self.layers: list[Block | Merge] = []
        side = PICTURE // PATCH
        for stage, depth in enumerate(Architecture.of(weights).depths):
            for i in range(depth):
                self.layers.append(Block(tensors, f"layers.{stage}.blocks.{i}", side, i % 2 == 1))
            if side > SIDE:
                self.layers.append(Merge(tensors, f"layers.{stage}.downsample", side))
                side //= 2
        self.norm = Norm(tensors, "norm")
        self._routes: dict[tuple[int, int], list[Route]] = {}
        self._biases: dict[tuple[Block, int], tuple[Tensor, ...]] = {}

    def __call__(self, clips: Tensor) -> Tensor:
        shape = len(clips), (clips.shape[1] + 1) // 2
        if shape not in self._routes:
            self._routes[shape] = self._plan_routes(*shape)
        return self.forward(clips, self._routes[shape])

    def forward(self, clips: Tensor, routes: list[Route]) -> Tensor:
        x = self.embed_norm(self.embed(self._patches(clips))).to(self.dtype)
        for layer, route in zip(self.layers, routes[:-1], strict=True):
            x = layer(_gather(x, route), route)
        return _gather(self.norm(x), routes[-1]).view(len(clips), -1, SIDE, SIDE, x.shape[1])

    def _patches(self, clips: Tensor) -> Tensor:
        """Cut clips into rows of 2 x 4 x 4 x 3 normalised values, in raster order."""
        batch, frames, across = len(clips), clips.shape[1], PICTURE // PATCH
        x = clips.view(batch, frames, across, PATCH, across, PATCH * 3).transpose(3, 4)
        x = (x.reshape(batch, frames, across * across, -1) - self.mean).div_(self.deviation)
        if frames % 2:
            x = F.pad(x, (0, 0, 0, 0, 0, 1))
        return torch.cat([x[:, 0::2], x[:, 1::2]], dim=-1).flatten(0, 2)

    def _plan_routes(self, batch: int, time: int) -> list[Route]:
        routes = []
        row_of = torch.arange(batch * time * (PICTURE // PATCH) ** 2).view(batch, -1)
        for layer in self.layers:
            if isinstance(layer, Merge):
                gather = row_of[:, merge_order(time, layer.side)].flatten()
                routes.append(Route(self._index(gather)))
                row_of = torch.arange(len(gather) // 4).view(batch, -1)
                continue
            groups = window_groups(time, layer.side, layer.shifted)
            if (layer, time) not in self._biases:
                bias = relative_bias(layer.table, time)
                self._biases[layer, time] = tuple(_aligned(bias + g.mask.to(bias)) for g in groups)
            numbers = torch.arange(row_of.numel()).view_as(row_of)
            order = torch.cat([numbers[:, group.tokens].flatten() for group in groups])
            rows = tuple(batch * group.tokens.numel() for group in groups)
            gather = row_of.flatten()[order]
            routes.append(Route(self._index(gather), rows, self._biases[layer, time]))
            row_of = order.argsort().view(batch, -1)
        return [*routes, Route(self._index(row_of.flatten()))]

    def _index(self, gather: Tensor) -> Tensor | None:
        return None if gather.equal(torch.arange(len(gather))) else gather.to(self.device)


def _gather(x: Tensor, route: Route) -> Tensor:
    return x if route.gather is None else x.index_select(0, route.gather)


def _aligned(bias: Tensor) -> Tensor:
    """Lay a bias out as fused attention wants it: CUDA would otherwise pad it on every call."""
    length = bias.shape[-1]
    padding = 0 if bias.is_cpu else -length % 16
    return F.pad(bias, (0, padding)).contiguous()[None, ..., :length]
