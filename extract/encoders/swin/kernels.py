"""The operations between Swin's matrix products, in torch's own operators for any device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5


class BiasGroup(NamedTuple):
    """Neighbouring windows that share a shift mask."""

    windows: int
    bias: Tensor  # [heads, N, N], with the mask


class Kernels:
    """Matrix products use `dtype`. `stream` is the dtype of the residual stream."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        # Rounding the stream to bf16's 8 bits would alone use up the parity limit.
        self.stream = torch.float32 if dtype == torch.bfloat16 else dtype

    def standardise(self, x: Tensor, centres: Tensor | None = None) -> Tensor:
        """Normalise each row, then subtract each window's row of `centres` from its rows."""
        x = F.layer_norm(x, x.shape[1:], eps=EPSILON)
        if centres is not None:
            x.view(len(centres), -1, x.shape[1]).sub_(centres[:, None])
        return x.to(self.dtype)

    def add(self, x: Tensor, branch: Tensor) -> None:
        x += branch

    def attend(self, qkv: Tensor, bias_groups: Sequence[BiasGroup]) -> Tensor:
        """Map [windows, N, 3, heads, 32], with scaled queries, to [windows, N, heads, 32]."""
        parts = qkv.permute(2, 0, 3, 1, 4).split([group.windows for group in bias_groups], 1)
        attended = [
            F.scaled_dot_product_attention(q, k, v, group.bias[None], scale=1).transpose(1, 2)
            for (q, k, v), group in zip(parts, bias_groups, strict=True)
        ]
        return torch.cat(attended) if len(attended) > 1 else attended[0]
