"""What FCA-RAC and its baselines share. F is a video's number of tokens; k = 4 is a cycle's."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from data.views import SAMPLES_PER_CYCLE as K
from heads.inputs.samples import Sample
from heads.inputs.targets import density_target
from heads.models.density import Batch, DensityHead
from heads.models.stems import build_stem
from heads.recipes import CycleSettings

_HIDDEN = 48
_FIRST_CYCLE_TARGET = density_target(np.arange(K + 1.0), np.array([[0.0, K]]), 1)


class PredictionLayers(nn.Module):
    """Three 1D convolutions with Tanh: [videos, F, n] -> the density [videos, F].

    With `output=density` they predict it directly, as in the paper. Otherwise they predict a speed
    relative to the first cycle's. It starts as 1, giving the rule "length ÷ first cycle's length".
    """

    def __init__(self, inputs: int, settings: CycleSettings) -> None:
        super().__init__()
        self.gives_speed = settings.output == "speed"
        self.hidden = nn.ModuleList(
            nn.Conv1d(width, _HIDDEN, 7, padding=3) for width in (inputs, _HIDDEN)
        )
        self.dropout = nn.Dropout(settings.dropout)
        self.out = nn.Conv1d(_HIDDEN, 1, 3, padding=1)
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, context: Tensor, batch: Batch) -> Tensor:
        hidden, mask = context.mT, batch.mask[:, None]
        for layer in self.hidden:
            hidden = self.dropout(layer(hidden * mask).tanh())
        output = self.out(hidden * mask)[:, 0].float()
        return (1 + output) * spans(batch) if self.gives_speed else output * batch.mask


class FirstCycleHead(DensityHead):
    """A subclass relates the video to its first cycle, in `inputs` channels."""

    def __init__(self, settings: CycleSettings, channels: int, grid: int, inputs: int) -> None:
        super().__init__(settings, channels, grid)
        self.stem = build_stem(settings, channels, grid)
        self.predictor = PredictionLayers(inputs, settings)

    @abstractmethod
    def relate(self, tokens: Tensor, first: Tensor, batch: Batch) -> Tensor:
        """X [videos, F, d] and its first cycle X' [videos, k, d] -> [videos, F, inputs]."""

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the video's tokens X and its first cycle's tokens X'."""
        tokens = self.stem(batch.features[:, 0], batch.mask)
        starts = torch.tensor([sample.first_token for sample in batch.samples])
        return tokens, tokens[torch.arange(len(starts))[:, None], starts[:, None] + torch.arange(K)]

    def forward(self, batch: Batch) -> Tensor:
        return self.predictor(self.relate(*self.encode(batch), batch), batch)

    def supervision(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Only the first cycle's density is supervised."""
        before = sample.first_token or 0
        target = np.pad(_FIRST_CYCLE_TARGET, (before, sample.tokens - before - K))
        return target, target > 0


def spans(batch: Batch) -> Tensor:
    """Each token's length in first cycles, [videos, F]: a quarter, or less at the ends."""
    lengths = [np.diff(sample.edges) for sample in batch.samples]
    starts = [sample.first_token or 0 for sample in batch.samples]
    return batch.padded(
        [row / row[at : at + K].sum() for row, at in zip(lengths, starts, strict=True)]
    )
