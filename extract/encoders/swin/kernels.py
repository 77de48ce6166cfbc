"""What lies between Swin's matrix products, as torch's own operators do it on any device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5


class Run(NamedTuple):
    """Neighbouring windows that share a shift mask."""

    windows: int
    bias: Tensor  # [heads, N, N], with the mask


class Kernels:
    """Products take and give `dtype`. The residual stream that they are added to is `stream`."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype
        # Rounding the stream to bf16's 8 bits would alone use up the parity limit.
        self.stream = torch.float32 if dtype == torch.bfloat16 else dtype

    def standardise(self, x: Tensor, centres: Tensor | None = None) -> Tensor:
        """Normalise each row, then take from the rows of each window its row of `centres`."""
        x = F.layer_norm(x, x.shape[1:], eps=EPSILON)
        if centres is not None:
            x.view(len(centres), -1, x.shape[1]).sub_(centres[:, None])
        return x.to(self.dtype)

    def add(self, x: Tensor, branch: Tensor) -> None:
        x += branch

    def attend(self, qkv: Tensor, runs: Sequence[Run]) -> Tensor:
        """Map [windows, N, 3, heads, 32], with scaled queries, to [windows, N, heads, 32]."""
        parts = qkv.permute(2, 0, 3, 1, 4).split([run.windows for run in runs], 1)
        attended = [
            F.scaled_dot_product_attention(q, k, v, run.bias[None], scale=1).transpose(1, 2)
            for (q, k, v), run in zip(parts, runs, strict=True)
        ]
        return torch.cat(attended) if len(attended) > 1 else attended[0]
