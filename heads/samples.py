"""One video as a head sees it. Times are seconds of the whole file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from data.grids import pool
from data.records import Video
from data.store.store import Store
from data.views import View
from heads.targets import Floats, density_target


@dataclass(frozen=True)
class Sample:
    features: tuple[Tensor, ...]  # for each view, [tokens, grid, grid, channels] on the CPU
    edges: Floats  # [tokens + 1]: token t owns edges[t] to edges[t + 1]
    shown_at: tuple[Floats, ...]  # for each view, [tokens]: the time of the frames behind a token
    content: str = ""  # the hash of the video's file
    first_cycle: tuple[float, float] | None = None
    first_token: int | None = None  # where the first cycle's tokens begin, in the `cycle` view
    repeats: bool = False  # The user says that it does, however faintly.
    count: float | None = None  # Only training sees `count` and `cycles`.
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


def read_sample(store: Store, video: Video, views: Sequence[View], *grids: int) -> Sample:
    """Read a video's views, pooled to each coarser one of `grids` in turn, with its labels."""
    clips = [store.read(video, view) for view in views]
    seconds, labels = video.timeline.time_of, video.labels
    features = (pool(clip.features, *grids) for clip in clips)
    return Sample(
        features=tuple(torch.from_numpy(np.require(part, requirements="W")) for part in features),
        edges=seconds(clips[0].edges),
        shown_at=tuple(seconds(clip.frames.mean(axis=1)) for clip in clips),
        content=video.content,
        first_cycle=tuple(seconds(labels.first_cycle).tolist()) if labels.first_cycle else None,
        first_token=clips[0].first_token,
        count=labels.truth,
        cycles=seconds(labels.cycles) if labels.cycles and not labels.draft else None,
    )


class SampleCache:
    """Keeps samples until its budget is spent, and reads the others anew each time.

    Epochs visit every video once, so evicting would only lower the share that is found.
    """

    def __init__(self, load: Callable[[Video], Sample], megabytes: int) -> None:
        self._load, self._room = load, megabytes << 20
        self._kept: dict[str, Sample] = {}

    def __call__(self, video: Video) -> Sample:
        if video.id in self._kept:
            return self._kept[video.id]
        sample = self._load(video)
        if (size := sum(part.nbytes for part in sample.features)) <= self._room:
            self._kept[video.id] = sample
            self._room -= size
        return sample
