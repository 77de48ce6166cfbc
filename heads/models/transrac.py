"""TransRAC, the baseline of both papers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from heads.models.blocks import (
    Correlation,
    Decoder,
    MatrixHead,
    attention_matrices,
    by_lag,
    embed_scales,
)
from heads.models.density import Batch
from heads.models.stems import build_stem
from heads.recipes import TransRacSettings

_MAPS = 32


class TransRac(MatrixHead):
    def __init__(self, settings: TransRacSettings, channels: int, grid: int) -> None:
        super().__init__(settings, channels, grid)
        width = settings.width
        self.by_lag, self.scale = settings.by_lag, (width / settings.heads) ** -0.5
        self.stem = build_stem(settings, channels, grid, norm=True, dilation=3)
        self.correlation = Correlation(width, settings.heads)
        self.conv = nn.Conv2d(len(settings.scales) * settings.heads, _MAPS, 3, padding=1)
        self.decoder = Decoder(settings, _MAPS, [width, width // 2], positions=True)

    def forward(self, batch: Batch) -> Tensor:
        scales = enumerate(embed_scales(self.stem, batch))
        attention = torch.cat([self.similarity(*scale) for scale in scales], 1)
        return self.decoder(F.relu(self.conv(by_lag(attention) if self.by_lag else attention)))

    def similarity(self, index: int, tokens: Tensor) -> Tensor:
        return attention_matrices(self.correlation(tokens) * self.scale)
