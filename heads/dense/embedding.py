"""A learned embedding of the `light` encoder's features, in which a repeated pose looks the same.

Raw features change with everything in the picture. The embedding was trained to follow the
subject's pose, and to ignore the camera and the background. It is the only part of the head that
sees what a video shows.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from data.views import DENSE_GRID

CHANNELS = 112  # those of `light`

_HIDDEN, _SIZE = 384, 47


class Context(NamedTuple):
    """What a window's features usually are. Both are [..., 1, regions, channels]."""

    mean: Tensor
    deviation: Tensor

    @classmethod
    def of(cls, features: Tensor) -> "Context":
        mean = features.mean(-3, keepdim=True)
        return cls(mean, (features - mean).square().mean(-3, keepdim=True).sqrt())


class PoseEmbedding(nn.Module):
    """Features [..., samples, regions, CHANNELS] -> [..., samples, size]. Regions share weights."""

    centre: Tensor  # each channel's mean and deviation over the training clips
    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(CHANNELS))
        self.register_buffer("scale", torch.ones(CHANNELS))
        self.movement = nn.Linear(CHANNELS, _HIDDEN, bias=False)
        self.scene = nn.Linear(2 * CHANNELS, _HIDDEN)
        self.out = nn.Linear(_HIDDEN, 1 + _SIZE)

    @torch.no_grad()
    def poses(self, features: Tensor) -> Tensor | None:
        """Embed one window, if it has the shape of `light`'s features on their usual grid.

        Other features may have that shape by chance. The network was trained to notice that their
        embedding means nothing.
        """
        if features.shape[1:] != (DENSE_GRID**2, CHANNELS):
            return None
        features = features.to(self.scale.device)
        return self(features, Context.of(features)).cpu()

    def forward(self, features: Tensor, context: Context, kept: Tensor | float = 1) -> Tensor:
        """Training drops channels by giving them a weight of zero in `kept`."""
        deviation = context.deviation / self.scale
        # Only the shape of a movement matters here, so a faint one is made as large as any other.
        size = deviation.square().mean((-2, -1), keepdim=True).sqrt() + 1e-4
        moved = (features - context.mean) * (kept / (2 * size * self.scale))
        scene = [(context.mean - self.centre) / self.scale * kept, (deviation / size - 1) * kept]
        hidden = (self.movement(moved) + self.scene(torch.cat(scene, -1))).relu()
        gate, pose = self.out(hidden).float().split([1, _SIZE], -1)
        return (gate.sigmoid() * pose).flatten(-2)
