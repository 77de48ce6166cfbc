"""FCA-RAC: First Cycle Annotated Repetitive Action Counting.

F is a video's number of tokens, k = 4 a cycle's, d the width, and K the number of neighbours.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional as F

from data.views import SAMPLES_PER_CYCLE
from heads.base import Phase
from heads.inputs.samples import Sample
from heads.inputs.targets import cycles_done
from heads.models.augment import paused
from heads.models.density import Batch, to_device
from heads.models.first_cycle import FirstCycleHead
from heads.recipes import FcaSettings, Tka

_TKA = "tka"
_LAGS = (SAMPLES_PER_CYCLE // 2, SAMPLES_PER_CYCLE)


def granularity_convolution(tokens: Tensor, cycles: Tensor, sizes: Sequence[int]) -> Tensor:
    """The paper's multi-temporal granularity convolution (MTGC).

    X [videos, F, d] and n cycles for each, [videos, n, k, d] -> G [videos, n, F, sizes].
    Each cycle is interpolated to each size, loses its mean, is scaled to a mean square of one over
    its tokens, and slides over the video.
    """
    maps = []
    for size in sizes:
        kernels = F.interpolate(cycles.flatten(0, 1).mT, size, mode="linear").mT
        kernels = kernels - kernels.mean(1, keepdim=True)
        kernels = kernels / (size * _amplitude(kernels))
        products = kernels.unflatten(0, cycles.shape[:2]) @ tokens[:, None].mT  # [.., size, F]
        padded = F.pad(products, ((size - 1) // 2, size // 2))
        maps.append(padded.unfold(3, size, 1).diagonal(dim1=2, dim2=4).sum(-1))
    return torch.stack(maps, -1)


def motion(tokens: Tensor, first: Tensor, mask: Tensor) -> Tensor:
    """X [videos, F, d] and X' [videos, k, d] -> three distances, [videos, F, 3]. Not in the paper.

    The distance across half a cycle is small in a pause. The distance across a whole cycle grows
    as the tempo departs from the first cycle's. The distance to the nearest token of the first
    cycle is large where the action has ended.
    """
    squares = []
    for lag in _LAGS:
        apart = (tokens[:, lag:] - tokens[:, :-lag]).square().sum(2) * mask[:, lag:]
        squares.append(F.pad(apart, (lag // 2, lag // 2)))
    squares.append((tokens[:, :, None] - first[:, None]).square().sum(3).amin(2))
    return (torch.stack(squares, 2) + 1e-3).sqrt().log1p()


class KnowledgeBank(nn.Module):
    """The first cycles of the training videos, [videos, k, d], and each one's `owner_number`."""

    cycles: Tensor
    owners: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("cycles", torch.zeros(0, SAMPLES_PER_CYCLE, width))
        self.register_buffer("owners", torch.zeros(0, dtype=torch.int64))
        self.register_load_state_dict_pre_hook(_resize_bank)

    def forward(self, first: Tensor, owners: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The distances and indices of the K nearest cycles of other videos, [videos, K]."""
        distances = torch.cdist(first.detach().flatten(1), self.cycles.flatten(1))
        distances = distances.masked_fill(owners[:, None] == self.owners, torch.inf)
        return distances.topk(min(k, len(self.cycles)), largest=False)


class FeatureFusion(nn.Module):
    """G' [videos, K + 1, F, sizes], the video's own cycle first -> [videos, F, sizes].

    Attention scores a cycle by its response at each token, by that response's strength over the
    whole video, and by its rank. It starts out with half on the video's own cycle.
    """

    def __init__(self, settings: Tka, sizes: int) -> None:
        super().__init__()
        self.is_average, k = settings.fusion == "average", settings.neighbours
        self.score = nn.Parameter(torch.zeros(sizes))
        self.strength = nn.Parameter(torch.zeros(sizes))
        self.rank_bias = nn.Parameter(F.pad(torch.tensor([math.log(max(k, 1))]), (0, k)))

    def forward(self, maps: Tensor, usable: Tensor, mask: Tensor) -> Tensor:
        return (self.attention(maps, usable, mask)[..., None] * maps).sum(1)

    def attention(self, maps: Tensor, usable: Tensor, mask: Tensor) -> Tensor:
        """Each cycle's share at each token, [videos, K + 1, F]."""
        maps, mask = maps.float(), mask[:, None, :, None]
        power = (maps.square() * mask).sum(2, keepdim=True) / mask.sum(2, keepdim=True)
        scores = (maps * self.score + (power + 1e-4).log() / 2 * self.strength).sum(3)
        scores = scores + self.rank_bias[: maps.shape[1], None]
        scores = torch.zeros_like(scores) if self.is_average else scores
        return scores.masked_fill(~usable[..., None], -torch.inf).softmax(1)


class Retrieved(NamedTuple):
    """The neighbours that training knowledge augmentation (TKA) found for each video."""

    owners: Tensor  # [videos, K]
    distances: Tensor  # [videos, K]: infinite where the bank has too few other videos
    maps: Tensor  # G' [videos, K + 1, F, sizes]

    @property
    def usable(self) -> Tensor:
        return F.pad(self.distances.isfinite(), (1, 0), value=True)


class Neighbour(NamedTuple):
    owner: int  # See `owner_number`.
    distance: float
    share: float  # of the attention, over the whole video


class FcaRac(FirstCycleHead):
    settings: FcaSettings

    def __init__(self, settings: FcaSettings, channels: int, grid: int) -> None:
        inputs = len(settings.kernels) + (len(_LAGS) + 1 if settings.motion else 0)
        super().__init__(settings, channels, grid, inputs)
        self.bank = KnowledgeBank(settings.width)
        self.fusion = FeatureFusion(settings.tka, len(settings.kernels))

    def relate(self, tokens: Tensor, first: Tensor, batch: Batch) -> Tensor:
        scaled = _in_units_of(first, tokens) * batch.mask[..., None]
        if len(self.bank.cycles):
            found = self.retrieve(scaled, first, batch)
            context = self.fusion(found.maps, found.usable, batch.mask)
        else:
            context = granularity_convolution(scaled, first[:, None], self.settings.kernels)[:, 0]
        if not self.settings.motion:
            return context
        return torch.cat([context, motion(scaled, _in_units_of(first, first), batch.mask)], 2)

    def retrieve(self, scaled: Tensor, first: Tensor, batch: Batch) -> Retrieved:
        owners = to_device(owner_numbers(batch.samples), self.device)
        distances, indices = self.bank(first, owners, self.settings.tka.neighbours)
        cycles = torch.cat([first[:, None], self.bank.cycles[indices]], 1)
        maps = granularity_convolution(scaled, cycles, self.settings.kernels)
        if self.settings.tka.rescale:  # So a flawed first cycle does not weaken the others' maps.
            amplitudes = _amplitude(cycles - cycles.mean(2, keepdim=True))
            maps = maps * amplitudes[:, :1] / amplitudes
        return Retrieved(self.bank.owners[indices], distances, maps)

    def neighbours(self, sample: Sample) -> list[Neighbour]:
        """The training videos whose first cycles help to count this one, the nearest first."""
        if not len(self.bank.cycles):
            return []
        batch = Batch.of([sample], self.device)
        tokens, first = self.encode(batch)
        found = self.retrieve(_in_units_of(first, tokens), first, batch)
        shares = self.fusion.attention(found.maps, found.usable, batch.mask).mean(2)[:, 1:]
        columns = (part[found.usable[:, 1:]].tolist() for part in (*found[:2], shares))
        return [Neighbour(*row) for row in zip(*columns, strict=True)]

    def supervision(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """With `supervise=all`, every labelled cycle is spread evenly over its span."""
        target, known = super().supervision(sample)
        if self.settings.supervise == "first":
            return target, known
        if sample.cycles is None:
            return known / SAMPLES_PER_CYCLE, known
        share_done = cycles_done(sample.cycles, sample.edges) / len(sample.cycles)
        return np.diff(share_done) * (sample.count or 0), np.ones_like(known)

    def augment(self, sample: Sample, rng: np.random.Generator) -> Sample:
        share = self.settings.augment.pause
        if share and rng.random() < share:
            sample = paused(sample, rng)
        # A scrambled cycle would have no neighbours in the bank.
        return sample if len(self.bank.cycles) else super().augment(sample, rng)

    def own_rates(self) -> Mapping[nn.Module, float]:
        return {self.fusion: self.settings.tka.attention_lr}

    def phases(self) -> list[Phase]:
        tka = self.settings.tka
        return [Phase("pre-training"), *([Phase(_TKA, tka.length, tka.lr)] if tka.k else [])]

    def refresh(self, phase: Phase, training: Iterable[Sample]) -> None:
        if phase.name == _TKA:
            entries = [
                (self.encode(Batch.of([sample], self.device))[1], owner_numbers([sample]))
                for sample in training
            ]
            cycles, owners = map(torch.cat, zip(*entries, strict=True))
            self.bank.cycles, self.bank.owners = cycles, owners.to(self.device)


def owner_numbers(samples: Sequence[Sample]) -> Tensor:
    return torch.tensor([owner_number(sample.content) for sample in samples])


def owner_number(content: str) -> int:
    """A number for a video's file, so that no segment or copy of it retrieves another."""
    return xxhash.xxh3_64_intdigest(content.encode()) >> 1


def _in_units_of(first: Tensor, tokens: Tensor) -> Tensor:
    """Normalise by the first cycle's mean and amplitude, so that a match gives 1 and a pause 0."""
    mean = first.mean(1, keepdim=True)
    return (tokens - mean) / _amplitude(first - mean)


def _amplitude(cycles: Tensor) -> Tensor:
    """The root mean square length of the tokens of each cycle: [.., k, d] -> [.., 1, 1]."""
    return (cycles.square().sum(-1, keepdim=True).mean(-2, keepdim=True) + 1e-3).sqrt()


def _resize_bank(bank: KnowledgeBank, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    size = state.get(f"{prefix}cycles", bank.cycles).numel() // bank.cycles.shape[1:].numel()
    bank.cycles = bank.cycles.new_zeros(size, *bank.cycles.shape[1:])
    bank.owners = bank.owners.new_zeros(size)
