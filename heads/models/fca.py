"""FCA-RAC: First Cycle Annotated Repetitive Action Counting.

F is a video's number of tokens, k = 4 a cycle's, d the width, and K the number of neighbours.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from torch.nn import functional as F

from data.views import SAMPLES_PER_CYCLE
from heads.base import Phase
from heads.models.density import Batch
from heads.models.first_cycle import FirstCycleHead
from heads.recipes import FcaSettings, Tka
from heads.samples import Sample

_TKA = "tka"


def granularity_convolution(tokens: Tensor, cycles: Tensor, sizes: Sequence[int]) -> Tensor:
    """MTGC: X [videos, F, d] and n cycles for each, [videos, n, k, d] -> G [videos, n, F, sizes].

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


class KnowledgeBank(nn.Module):
    """The first cycles of the training videos, [videos, k, d], and whose each one is."""

    cycles: Tensor
    owners: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("cycles", torch.zeros(0, SAMPLES_PER_CYCLE, width))
        self.register_buffer("owners", torch.zeros(0, dtype=torch.int64))
        self.register_load_state_dict_pre_hook(_resize_bank)

    def forward(self, first: Tensor, owners: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The K nearest cycles, [videos, K, k, d], and which are of other videos, [videos, K]."""
        distances = torch.cdist(first.detach().flatten(1), self.cycles.flatten(1))
        distances = distances.masked_fill(owners[:, None] == self.owners, torch.inf)
        nearest = distances.topk(min(k, len(self.cycles)), largest=False)
        return self.cycles[nearest.indices], nearest.values.isfinite()


class FeatureFusion(nn.Module):
    """G' [videos, K + 1, F, sizes], the video's own cycle first -> [videos, F, sizes]."""

    def __init__(self, settings: Tka, sizes: int) -> None:
        super().__init__()
        self.mode = settings.fusion
        self.score = nn.Parameter(torch.zeros(sizes))
        # Attention starts out on the video's own cycle, so fine-tuning starts near pre-training.
        self.rank_bias = nn.Parameter(F.pad(torch.tensor([5.0]), (0, settings.k)))

    def forward(self, maps: Tensor, usable: Tensor) -> Tensor:
        unusable = ~usable[..., None, None]
        if self.mode == "max":
            return maps.masked_fill(unusable, -torch.inf).amax(1)
        scores = (maps @ self.score + self.rank_bias[: maps.shape[1], None])[..., None]
        scores = scores if self.mode == "attention" else torch.zeros_like(scores)
        return (scores.masked_fill(unusable, -torch.inf).softmax(1) * maps).sum(1)


class FcaRac(FirstCycleHead):
    settings: FcaSettings

    def __init__(self, settings: FcaSettings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid, inputs=len(settings.kernels))
        self.bank = KnowledgeBank(settings.width)
        self.fusion = FeatureFusion(settings.tka, len(settings.kernels))

    def relate(self, tokens: Tensor, first: Tensor, batch: Batch) -> Tensor:
        # In units of the first cycle, a perfect match gives 1 and a pause gives 0.
        mean = first.mean(1, keepdim=True)
        tokens = (tokens - mean) / _amplitude(first - mean) * batch.mask[..., None]
        if not len(self.bank.cycles):
            return granularity_convolution(tokens, first[:, None], self.settings.kernels)[:, 0]
        owners = owner_numbers(batch.samples).to(self.device)
        neighbours, usable = self.bank(first, owners, self.settings.tka.k)
        cycles = torch.cat([first[:, None], neighbours], 1)
        maps = granularity_convolution(tokens, cycles, self.settings.kernels)
        return self.fusion(maps, F.pad(usable, (1, 0), value=True))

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
    """A number for each video's file, so that no segment or copy of it retrieves another."""
    return torch.tensor([xxhash.xxh3_64_intdigest(s.content.encode()) >> 1 for s in samples])


def _amplitude(cycles: Tensor) -> Tensor:
    """The root mean square length of the tokens of each cycle: [n, k, d] -> [n, 1, 1]."""
    return (cycles.square().sum(2, keepdim=True).mean(1, keepdim=True) + 1e-3).sqrt()


def _resize_bank(bank: KnowledgeBank, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    size = state.get(f"{prefix}cycles", bank.cycles).numel() // bank.cycles.shape[1:].numel()
    bank.cycles = bank.cycles.new_zeros(size, *bank.cycles.shape[1:])
    bank.owners = bank.owners.new_zeros(size)
