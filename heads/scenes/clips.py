"""Features with their times, which can be cut in time and in the picture, and counted."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from data.grids import pool
from data.records import TimeRange
from data.store.formats.base import Features
from heads.base import Count
from heads.inputs.targets import Floats

Vectors = NDArray[np.float32]  # [..., all of a token's features]


@dataclass(frozen=True)
class Clip:
    features: Features  # [tokens, grid, grid, channels]
    edges: Floats  # [tokens + 1], in seconds

    def __len__(self) -> int:
        return len(self.features)

    @property
    def grid(self) -> int:
        return self.features.shape[1]

    @property
    def span(self) -> TimeRange:
        return float(self.edges[0]), float(self.edges[-1])

    def tokens(self, first: int, last: int) -> "Clip":
        return Clip(self.features[first:last], self.edges[first : last + 1])

    def token_at(self, times: ArrayLike) -> NDArray[np.int64]:
        return np.searchsorted(self.edges[1:-1], np.asarray(times), "right")

    def vectors(self, tokens: NDArray[np.int64] | slice) -> Vectors:
        chosen = self.features[tokens]
        return chosen.reshape(*chosen.shape[:-3], -1).astype(np.float32)

    def pooled(self, *grids: int) -> "Clip":
        return replace(self, features=pool(self.features, *grids))


class CountClip(Protocol):
    """`first_cycle` marks one repetition, and `repeats` states that the clip does repeat."""

    def __call__(
        self, clip: Clip, first_cycle: TimeRange | None = None, repeats: bool = False
    ) -> Count: ...
