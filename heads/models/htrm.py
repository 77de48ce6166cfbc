"""HTRM-Net: Repetitive Action Counting with Hybrid Temporal Relation Modeling.

T is the number of tokens, 64; d is the width; H is the number of heads.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from data.views import UNIFORM_SAMPLES as T
from heads.models.blocks import (
    Correlation,
    Decoder,
    MatrixHead,
    attention_matrices,
    by_lag,
    embed_scales,
)
from heads.models.density import Batch, to_device
from heads.models.stems import build_stem
from heads.recipes import HtrmSettings


class BiModalSimilarity(nn.Module):
    """V [videos, T, d] -> M_joint [videos, H, T, T]."""

    def __init__(self, settings: HtrmSettings) -> None:
        super().__init__()
        self.modes, self.scale = settings.similarity, settings.width**-0.5
        self.correlation = Correlation(settings.width, settings.heads)
        self.w_sa = nn.Parameter(torch.eye(settings.heads))
        self.w_ds = nn.Parameter(torch.eye(settings.heads))

    def forward(self, tokens: Tensor) -> Tensor:
        correlation = self.correlation(tokens)
        modes = []
        if self.modes != "dual-softmax":
            attention = attention_matrices(correlation * self.scale)  # eq. 3
            modes.append(self.w_sa @ attention.flatten(2))  # eq. 4
        if self.modes != "self-attention":
            dual = correlation.softmax(-2) * correlation.softmax(-1)  # eq. 5
            modes.append((T**0.5 * self.w_ds) @ dual.flatten(2))  # eq. 6, with a fixed gain
        return sum(modes[1:], modes[0]).view_as(correlation)  # eq. 7


class RandomMatrixDropping(nn.Module):
    """In training, with probability p, one of a video's H matrices becomes zero."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, matrices: Tensor) -> Tensor:
        if not self.training:
            return matrices
        videos, heads = matrices.shape[:2]
        dropped = F.one_hot(torch.randint(heads, (videos,)), heads) * (
            torch.rand(videos, 1) < self.p
        )
        return matrices * to_device(1 - dropped, matrices.device).to(matrices)[..., None, None]


class LocalTemporalContext(nn.Module):
    """V [videos, T, d] -> V_C [videos, 1, T, T]."""

    def __init__(self, width: int, reach: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv1d(width, width, 2 * reach + 1, padding=reach, groups=width)
        self.pointwise = nn.Linear(width, T)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(tokens.mT).mT)[:, None]  # eq. 8


class HybridRelation(nn.Module):
    """One scale's V [videos, T, d] -> M [videos, H + 1, T, T]."""

    def __init__(self, settings: HtrmSettings) -> None:
        super().__init__()
        self.by_lag, has_similarity = settings.by_lag, settings.similarity != "none"
        self.matrices = (settings.heads if has_similarity else 0) + (1 if settings.context else 0)
        self.similarity = BiModalSimilarity(settings) if has_similarity else None
        self.drop = (RandomMatrixDropping if settings.drop == "matrix" else nn.Dropout)(
            settings.drop_rate
        )
        self.context = (
            LocalTemporalContext(settings.width, settings.context_reach)
            if settings.context
            else None
        )

    def forward(self, tokens: Tensor) -> Tensor:
        parts = []
        if self.similarity:
            joint = self.drop(self.similarity(tokens))
            parts.append(by_lag(joint) if self.by_lag else joint)
        if self.context:
            parts.append(self.context(tokens))
        return torch.cat(parts, 1)


class MultiScaleFusion(nn.Module):
    """M [videos, scales, H + 1, T, T] -> Z of the same shape.

    The scales are the channels of 3D convolutions with kernels 1, 3 and 5, each of which gives
    one Z_i. A last one mixes the three at every place, and M is added.
    """

    def __init__(self, scales: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(nn.Conv3d(scales, 1, k, padding=k // 2) for k in (1, 3, 5))
        self.merge = nn.Linear(3, scales)

    def forward(self, matrices: Tensor) -> Tensor:
        # A convolution of so few channels is several times faster as a banded 2D one.
        depth = matrices.shape[2]
        parameters: list[Tensor] = list(self.branches.parameters())
        weight = torch.cat([_banded(kernel, depth) for kernel in parameters[::2]])
        bias = torch.cat(parameters[1::2]).repeat_interleave(depth)
        planes = matrices.flatten(1, 2).contiguous(memory_format=torch.channels_last)
        branches = F.relu(F.conv2d(planes, weight, bias, padding=2))
        merged = (
            self.merge.weight @ branches.reshape(len(matrices), 3, -1) + self.merge.bias[:, None]
        )
        return matrices + merged.view_as(matrices)


class HtrmNet(MatrixHead):
    def __init__(self, settings: HtrmSettings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid)
        self.stem = build_stem(settings, channels, grid, norm=True)
        relations = [HybridRelation(settings) for _ in settings.scales]
        self.relations = nn.ModuleList(relations)
        self.fusion = MultiScaleFusion(len(relations)) if settings.fusion else nn.Identity()
        matrices = sum(relation.matrices for relation in relations)
        self.decoder = Decoder(settings, matrices, [settings.width], positions=False)

    def forward(self, batch: Batch) -> Tensor:
        scales = zip(self.relations, embed_scales(self.stem, batch), strict=True)
        matrices = torch.stack([relation(tokens) for relation, tokens in scales], 1)
        return self.decoder(self.fusion(matrices).flatten(1, 2))

    def similarity(self, index: int, tokens: Tensor) -> Tensor | None:
        joint = self.relations[index].similarity
        return joint(tokens) if isinstance(joint, BiModalSimilarity) else None


def _banded(kernel: Tensor, depth: int) -> Tensor:
    """A 3D kernel [1, scales, k, k, k] -> the 2D one, [depth, scales * depth, 5, 5]."""
    margin = (5 - kernel.shape[-1]) // 2
    padded = F.pad(kernel[0], (margin,) * 4 + (margin + depth,) * 2)
    rows = [padded[:, depth + 2 - level : 2 * depth + 2 - level] for level in range(depth)]
    return torch.stack(rows).flatten(1, 2)
