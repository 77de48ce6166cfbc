"""Blocks that several heads use. T is the number of tokens of a uniform view, 64."""

import copy
from abc import abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from data.views import UNIFORM_SAMPLES as T
from heads.inputs.samples import Sample
from heads.models.density import Batch, DensityHead
from heads.recipes import UniformSettings

_START_DENSITY = 0.1


class MatrixHead(DensityHead):
    """A head that counts from learned self-similarity matrices."""

    settings: UniformSettings
    stem: nn.Module

    @abstractmethod
    def similarity(self, index: int, tokens: Tensor) -> Tensor | None:
        """V [videos, T, d] of the scale at `index` -> [videos, heads, T, T], or None."""

    def matrices(self, sample: Sample) -> dict[int, Tensor]:
        """For each scale, the mean over the heads, [T, T]."""
        embedded = embed_scales(self.stem, Batch.of([sample], self.device))
        return {
            self.settings.scales[index]: learned[0].float().mean(0)
            for index, tokens in enumerate(embedded)
            if (learned := self.similarity(index, tokens)) is not None
        }


class Correlation(nn.Module):
    """V [videos, T, d] -> Q Kᵀ for each head, [videos, heads, T, T]."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key = query_and_key(width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key = (
            layer(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key)
        )
        return query @ key.mT


class Decoder(nn.Module):
    """Matrices [videos, n, T, T] -> a transformer layer over rows -> an MLP -> [videos, T]."""

    def __init__(
        self, settings: UniformSettings, matrices: int, hidden: list[int], positions: bool
    ) -> None:
        super().__init__()
        width, self.softplus = settings.width, settings.softplus
        self.embed = nn.Linear(matrices * T, width)
        added = sinusoids(width) if positions else torch.zeros(T, width)
        self.register_buffer("positions", added, persistent=False)
        self.transformer = nn.TransformerEncoderLayer(
            width, 4, width, settings.dropout, batch_first=True
        )
        self.mlp = nn.Sequential()
        for before, after in zip([width, *hidden], hidden, strict=False):
            self.mlp.extend([nn.Linear(before, after), nn.ReLU()])
        self.out = nn.Linear(hidden[-1], 1)
        nn.init.zeros_(self.out.weight)
        start = torch.tensor(_START_DENSITY)
        nn.init.constant_(self.out.bias, float(start.expm1().log() if self.softplus else start))

    def forward(self, matrices: Tensor) -> Tensor:
        rows = self.embed(matrices.transpose(1, 2).flatten(2))
        decoded = self.transformer(rows + self.get_buffer("positions"))  # HTRM-Net's eq. 9
        density = self.out(self.mlp(decoded))[..., 0].float()  # eq. 10
        return F.softplus(density) if self.softplus else density


def query_and_key(width: int) -> tuple[nn.Linear, nn.Linear]:
    """Two projections that start out equal, so that Q Kᵀ is a true self-similarity at once."""
    query = nn.Linear(width, width)
    return query, copy.deepcopy(query)


def embed_scales(stem: nn.Module, batch: Batch) -> tuple[Tensor, ...]:
    """Run one stem over every scale: a [videos, T, d] for each."""
    videos, scales = batch.features.shape[:2]
    tokens = stem(batch.features.flatten(0, 1), batch.mask.repeat_interleave(scales, 0))
    return tokens.unflatten(0, (videos, scales)).unbind(1)


def attention_matrices(logits: Tensor) -> Tensor:
    """The softmax of each row, shifted and scaled so that even attention is 0 and none is -1.

    Left at about 1 / T, its pattern is a ripple on a constant, and takes far longer to learn.
    """
    return T * logits.softmax(-1) - 1


def by_lag(matrices: Tensor) -> Tensor:
    """Entry [t, lag] becomes the mean of [t, t - lag] and [t, t + lag], where they exist.

    A period then looks the same in every row, so it need not be learnt for each.
    """
    times = torch.arange(T, device=matrices.device)
    lags = (times[:, None] - times).abs()
    pairs = torch.zeros_like(lags).scatter_add(1, lags, torch.ones_like(lags))
    summed = torch.zeros_like(matrices).scatter_add(-1, lags.expand_as(matrices), matrices)
    return summed / pairs.clamp_min(1)


def sinusoids(width: int) -> Tensor:
    angles = torch.arange(T)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
