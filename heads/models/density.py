"""The heads that regress a density over a view's tokens, and their loss."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from heads.base import Count, Head
from heads.inputs.samples import Sample
from heads.models.augment import augmented
from heads.models.stems import fast_dtype
from heads.recipes import DensitySettings


@dataclass(frozen=True)
class Batch:
    """Samples padded with zeros to one length."""

    samples: Sequence[Sample]
    features: Tensor  # [videos, views, tokens, grid, grid, channels]
    mask: Tensor  # [videos, tokens]: false on padding

    @classmethod
    def of(
        cls, samples: Sequence[Sample], device: torch.device, dtype: torch.dtype = torch.float32
    ) -> "Batch":
        """The batch is assembled on the host, so that a GPU receives it in one copy."""
        lengths = torch.tensor([sample.tokens for sample in samples])
        longest, views = max(sample.tokens for sample in samples), samples[0].features
        shape = len(samples), len(views), longest, *views[0].shape[1:]
        features = torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")
        for slots, sample in zip(features, samples, strict=True):
            for slot, view in zip(slots, sample.features, strict=True):
                slot[: sample.tokens], slot[sample.tokens :] = view, 0
        mask = torch.arange(longest) < lengths[:, None]
        return cls(samples, to_device(features, device), to_device(mask, device))

    def padded(self, rows: Sequence[np.ndarray]) -> Tensor:
        """A value for each token of each sample -> [videos, tokens]."""
        tensors = [torch.from_numpy(row).float() for row in rows]
        return to_device(pad_sequence(tensors, batch_first=True), self.mask.device)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory does not wait for the GPU to finish its work."""
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class DensityHead(Head):
    """A subclass builds its layers and writes `forward`."""

    def __init__(self, settings: DensitySettings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid)
        self.settings = settings

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Repetitions per token, [videos, tokens]; zero on padding."""

    def supervision(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """The target density, and a mask of the tokens that the density loss covers."""
        target = sample.target()
        known = np.full(sample.tokens, target is not None)
        return np.zeros(sample.tokens) if target is None else target, known

    def augment(self, sample: Sample, rng: np.random.Generator) -> Sample:
        return augmented(sample, self.settings.augment, rng)

    def loss(self, samples: Sequence[Sample], rng: np.random.Generator) -> Tensor:
        samples = [self.augment(sample, rng) for sample in samples]
        dtype, weights = fast_dtype(self.settings, self.device), self.settings.loss
        batch = Batch.of(samples, self.device, dtype)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            density = self(batch).float()
        counts = torch.tensor([sample.count for sample in samples], dtype=torch.float32)
        counts = to_device(counts, self.device)
        count_error = (density.sum(1) - counts).abs() / counts.clamp_min(1)
        density_error, has_target = self.density_error(density, batch)
        if weights.relative:
            density_error = density_error * (batch.mask.sum(1) / counts.clamp_min(1)).square()
        # A video without cycles trains through its count, even where that loss is turned off.
        count_weight = torch.where(has_target, weights.count, weights.count or 1.0)
        return (count_weight * count_error + weights.density * density_error).mean()

    def density_error(self, density: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each video's mean squared error (HTRM-Net's eq. 11), and whether it has a target."""
        target, known = map(batch.padded, zip(*map(self.supervision, batch.samples), strict=True))
        squares = ((density - target).square() * known).sum(1)
        return squares / known.sum(1).clamp_min(1), known.any(1)

    def count(self, sample: Sample) -> Count:
        density = self.infer(Batch.of([sample], self.device))[0]
        return Count(density.double().cpu().numpy(), sample.edges)

    def infer(self, batch: Batch) -> Tensor:
        return self(batch)
