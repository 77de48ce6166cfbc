"""One video's features and labels as a head's input. Times are seconds of the whole file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from data.grids import pool
from data.records import Video
from data.store.formats.base import Features
from data.store.store import Store
from data.views import View
from heads.inputs.features import VideoFeatures
from heads.inputs.targets import Floats, density_target

_VALUES_AT_ONCE = 200_000


@dataclass(frozen=True)
class Sample:
    features: tuple[Tensor, ...]  # for each view, [tokens, grid, grid, channels] on the CPU
    edges: Floats  # [tokens + 1]: token t covers edges[t] to edges[t + 1]
    shown_at: tuple[Floats, ...]  # for each view, [tokens]: the mean time of a token's frames
    content: str = ""  # the hash of the video's file
    first_cycle: tuple[float, float] | None = None
    first_token: int | None = None  # where the first cycle's tokens begin, in the `cycle` view
    repeats: bool = False  # The user states that the video repeats, however faintly.
    count: float | None = None  # `count` and `cycles` are set only in training.
    cycles: Floats | None = None  # [n, 2]

    @property
    def tokens(self) -> int:
        return len(self.edges) - 1

    def target(self) -> Floats | None:
        """Repetitions per token, summing to the count. None where only the count is known."""
        if self.count == 0:
            return np.zeros(self.tokens)
        if self.count is None or self.cycles is None:
            return None
        return density_target(self.edges, self.cycles, self.count)


def sample_of(features: VideoFeatures, views: Sequence[View], *grids: int) -> Sample:
    """Make a sample of `views`. They are pooled in turn to each of `grids` that is coarser."""
    entries, video = [features.entries[view] for view in views], features.video
    seconds, labels = video.timeline.time_of, video.labels
    pooled = (_pooled(entry.features, grids) for entry in entries)
    return Sample(
        features=tuple(torch.from_numpy(np.require(part, requirements="W")) for part in pooled),
        edges=seconds(entries[0].edges),
        shown_at=tuple(seconds(entry.frames.mean(axis=1)) for entry in entries),
        content=video.content,
        first_cycle=tuple(seconds(labels.first_cycle).tolist()) if labels.first_cycle else None,
        first_token=entries[0].first_token,
        count=labels.truth,
        cycles=seconds(labels.cycles) if labels.cycles and not labels.draft else None,
    )


def read_sample(store: Store, video: Video, views: Sequence[View], *grids: int) -> Sample:
    return sample_of(VideoFeatures.read(store, video, views), views, *grids)


def _pooled(features: Features, grids: Sequence[int]) -> Features:
    """Apply `pool` to a few tokens at a time, so that they stay in the processor's cache."""
    if all(grid >= features.shape[1] for grid in grids):
        return features
    parts = np.array_split(features, min(len(features), 1 + features.size // _VALUES_AT_ONCE))
    return np.concatenate([pool(_to_float32(part), *grids) for part in parts])


def _to_float32(finite: Features) -> NDArray[np.float32]:
    """This equals `astype`, and is several times faster. Torch's cast would start threads."""
    bits = finite.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The sign was extended into the exponent.
    values = bits.view(np.float32)
    values *= 2.0 ** (127 - 15)  # from one exponent's bias to the other's
    return values
