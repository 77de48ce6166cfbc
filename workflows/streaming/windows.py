"""A sliding window of recent features, which is counted again and again."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from heads.dense.hypotheses import best_hypothesis
from heads.dense.network import PeriodNetwork
from heads.dense.segments import Segment
from heads.exemplars.applying import taught_segments
from heads.exemplars.records import Exemplar
from heads.inputs.targets import Floats
from heads.scenes.changes import find_series, find_shots
from heads.scenes.clips import Clip

_CYCLES = 7  # A window holds so many cycles of what is going on,
_SHORTEST, _LONGEST = 8.0, 40.0  # within these seconds,
_IDLE = 20.0  # or so many seconds if nothing is.
# A window is counted so many times in its own length, so the work does not grow with it.
_FEWEST_COUNTS, _MOST_COUNTS = 10, 30
# A smaller movement is ignored, because a codec's keyframes make a rhythm in a still picture.
_SMALLEST = 0.1
_SAMPLES = 32
_CONTEXT = 0.3  # This oldest share of a window is context for the network, and is not counted.


class WindowCount(NamedTuple):
    clip: Clip
    segments: list[Segment]
    strides: Floats  # [n, 2]: cycles of walking to or from the action, in seconds
    commit_time: float  # No later window counts what came before this time.

    @property
    def now(self) -> float:
        return self.clip.span[1]


class SlidingWindow:
    def __init__(self, network: PeriodNetwork, exemplars: Sequence[Exemplar] = ()) -> None:
        self._network, self._exemplars = network, exemplars
        self._tokens: deque[NDArray[np.floating]] = deque()
        self._starts: deque[float] = deque()
        self._now, self._counted_at = 0.0, 0.0
        self._length = _IDLE

    def add(self, features: NDArray[np.floating], edges: Floats) -> None:
        self._tokens.extend(features)
        self._starts.extend(edges[:-1].tolist())
        self._now = float(edges[-1])
        while self._starts[0] < min(self._now - self._length, self._starts[-1]):
            self._tokens.popleft()
            self._starts.popleft()

    @property
    def is_empty(self) -> bool:
        return not self._tokens

    def is_due(self, next_end: float) -> bool:
        """Whether to count now. Counts are more frequent once a repetition should have ended."""
        counts = _MOST_COUNTS if self._now >= next_end else _FEWEST_COUNTS
        return self._now - self._counted_at >= (self._now - self._starts[0]) / counts

    @torch.inference_mode()
    def count(self) -> WindowCount:
        clip = Clip(np.stack(self._tokens), np.append(self._starts, self._now))
        shots = [clip.tokens(*ends) for ends in find_shots(clip)]
        with _on_one_thread():
            by_shot = [(shot, self._segments_in(shot)) for shot in shots]
        segments = [segment for _, found in by_shot for segment in found]
        strides = np.concatenate([_strides(*pair) for pair in by_shot])
        self._counted_at, self._length = self._now, _length_for(segments, self._now)
        return WindowCount(clip, segments, strides, self._now - (1 - _CONTEXT) * self._length)

    def _segments_in(self, shot: Clip) -> list[Segment]:
        hypothesis = best_hypothesis(self._network, shot.features, shot.edges, None, False)
        segments = [one for one in hypothesis.segments if _size(one, shot) >= _SMALLEST]
        if not (self._exemplars and segments):
            return segments
        return taught_segments(shot, replace(hypothesis, segments=segments), self._exemplars)


def _size(segment: Segment, clip: Clip) -> float:
    """The greatest change of a cell in half a cycle, relative to how much the cells differ."""
    times = np.linspace(segment.times[0], segment.times[-1] - segment.period / 2, _SAMPLES)
    now, later = clip.features[clip.token_at([times, times + segment.period / 2])].astype(
        np.float32
    )
    moved = np.square(later - now).mean(-1).max((1, 2))
    return float(np.sqrt(np.median(moved) / (now.var((1, 2)).mean() + 1e-20)))


def _strides(clip: Clip, segments: list[Segment]) -> Floats:
    spans = np.concatenate([np.empty((0, 2)), *(segment.spans() for segment in segments)])
    walks = (spans[one.first : one.last] for one in find_series(clip, spans) if one.is_walk)
    return np.concatenate([spans[:0], *walks])


def _length_for(segments: list[Segment], now: float) -> float:
    """The window's length for the segment that fills most of the last few seconds."""
    lately = [np.ptp(segment.times.clip(now - _SHORTEST)) for segment in segments]
    if not any(lately):
        return _IDLE
    return float(np.clip(_CYCLES * segments[np.argmax(lately)].period, _SHORTEST, _LONGEST))


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """A window is too small for several threads, which would mostly wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
