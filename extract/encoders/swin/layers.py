"""Swin's frozen layers, over tokens that are the rows of one matrix."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from extract.encoders.checkpoints import Tensors
from extract.encoders.onednn import onednn_runs
from extract.encoders.swin.weights import HEAD_WIDTH

_LOGITS_IN_CACHE = 1 << 20
_HIDDEN_BYTES_IN_CACHE = 10 << 20


@dataclass(frozen=True)
class Route:
    """What one layer needs for one shape of batch."""

    gather: Tensor | None  # from the previous layer's order of rows to this one's
    windows: tuple[int, ...] = ()  # in each group that shares a mask
    biases: tuple[Tensor, ...] = ()  # [1, heads, N, N] for each group, its mask included


class Linear:
    """On the CPU, oneDNN applies GELU or a residual inside the product."""

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        self.packed = weight.is_cpu and onednn_runs(dtype)
        self.weight, self.bias, self.exact_bias = weight.to(dtype), bias.to(dtype), bias
        if self.packed:
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, 1024)

    def __call__(self, x: Tensor, gelu: bool = False) -> Tensor:
        if self.packed:
            fused = ("gelu", (), "none") if gelu else ("none", (), "")
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.exact_bias, *fused)
        x = F.linear(x, self.weight, self.bias)
        return F.gelu(x) if gelu else x

    def add_to(self, residual: Tensor, x: Tensor) -> Tensor:
        if self.packed:
            fused = torch.ops.mkldnn._linear_pointwise.binary
            return fused(x, residual, self.weight, self.bias, "add")
        return self(x).add_(residual)


class Block:
    def __init__(
        self, tensors: Tensors, name: str, side: int, shifted: bool, dtype: torch.dtype
    ) -> None:
        self.side, self.shifted, self.dtype = side, shifted, dtype
        self.table = tensors[f"{name}.attn.relative_position_bias_table"]
        weight, bias = _after_norm(tensors, f"{name}.norm1", f"{name}.attn.qkv")
        for queries in (weight.chunk(3)[0], bias.chunk(3)[0]):
            queries *= HEAD_WIDTH**-0.5
        self.qkv = Linear(weight, bias, dtype)
        self.proj = Linear(*parameters(tensors, f"{name}.attn.proj"), dtype)
        self.fc1 = Linear(*_after_norm(tensors, f"{name}.norm2", f"{name}.mlp.fc1"), dtype)
        self.fc2 = Linear(*parameters(tensors, f"{name}.mlp.fc2"), dtype)
        # Torch's fused kernel spends more on starting a window this small than on its arithmetic.
        batched = self.qkv.packed and dtype == torch.bfloat16
        self.attend = _attend_batched if batched else _attend_fused

    def __call__(self, x: Tensor, route: Route) -> Tensor:
        _, heads, length, _ = route.biases[0].shape
        qkv = self.qkv(_standardise(x)).view(-1, length, 3, heads, HEAD_WIDTH)
        x = self.proj.add_to(x, self.attend(qkv.permute(2, 0, 3, 1, 4), route).reshape(x.shape))
        rows = _HIDDEN_BYTES_IN_CACHE // (4 * x[0].nbytes) if x.is_cpu else len(x)
        return _joined([self._mlp(part) for part in x.split(rows)])

    def _mlp(self, x: Tensor) -> Tensor:
        return self.fc2.add_to(x, self.fc1(_standardise(x), gelu=True))


class Merge:
    def __init__(self, tensors: Tensors, name: str, side: int, dtype: torch.dtype) -> None:
        self.side, self.dtype = side, dtype
        self.reduction = Linear(*_after_norm(tensors, f"{name}.norm", f"{name}.reduction"), dtype)

    def __call__(self, x: Tensor, route: Route) -> Tensor:
        return self.reduction(_standardise(x.view(-1, 4 * x.shape[1])))


def parameters(tensors: Tensors, name: str) -> tuple[Tensor, Tensor]:
    weight = tensors[f"{name}.weight"]
    return weight, tensors.get(f"{name}.bias", weight.new_zeros(len(weight)))


def _after_norm(tensors: Tensors, norm: str, linear: str) -> tuple[Tensor, Tensor]:
    """Fold a norm's scale and shift into the linear layer that follows it."""
    (scale, shift), (weight, bias) = parameters(tensors, norm), parameters(tensors, linear)
    # A matrix product would round by where the weights lie in memory, which differs under Ray.
    return weight * scale, bias + (weight * shift).sum(1)


def _standardise(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0]


def _attend_fused(qkv: Tensor, route: Route) -> Tensor:
    """Map [3, windows, heads, N, 32] to [windows, N, heads, 32]."""
    attended = [
        F.scaled_dot_product_attention(q, k, v, attn_mask=bias, scale=1).transpose(1, 2)
        for (q, k, v), bias in zip(qkv.split(list(route.windows), 1), route.biases, strict=True)
    ]
    return _joined(attended)


def _attend_batched(qkv: Tensor, route: Route) -> Tensor:
    """The same, as three oneDNN calls for as many windows as stay in the cache."""
    _, windows, heads, length, _ = qkv.shape
    attended = qkv.new_empty(windows, length, heads, HEAD_WIDTH)
    at_once, first = max(1, _LOGITS_IN_CACHE // (heads * length**2)), 0
    for group, bias in zip(qkv.split(list(route.windows), 1), route.biases, strict=True):
        for part in group.split(at_once, 1):
            size = part.shape[1]
            q, k, v = part.contiguous().flatten(1, 2)
            logits = bias[0].repeat(size, 1, 1).baddbmm_(q, k.mT)
            mixed = logits.to_mkldnn().softmax(-1).to_dense() @ v
            attended[first : first + size] = mixed.unflatten(0, (size, heads)).transpose(1, 2)
            first += size
    return attended
