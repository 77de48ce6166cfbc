"""Showing the counter the recent past, over and over. Nothing older is kept."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from heads.dense.hypotheses import best_hypothesis
from heads.dense.network import PeriodNetwork
from heads.dense.segments import Segment
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from heads.scenes.cuts import shots_of
from heads.scenes.movements import Movements

_CYCLES = 7  # A window holds so many cycles of what is going on,
_SHORTEST, _LONGEST = 8.0, 40.0  # within these seconds,
_IDLE = 20.0  # or so many seconds if nothing is.
# Looks in a window's length, so that the work does not grow with it.
_FEWEST_LOOKS, _MOST_LOOKS = 10, 30
# With no action in a window to dwarf it, a codec's pulse in a still picture is a perfect rhythm.
_SMALLEST = 0.1
_SAMPLES = 32
_CONTEXT = 0.3  # of a window: its oldest part has been settled, and only sets the scene


class Look(NamedTuple):
    clip: Clip
    segments: list[Segment]
    strides: Floats  # [n, 2]: cycles of walking to or from the action, in seconds
    settled: float  # No later look will judge what came before this time.

    @property
    def now(self) -> float:
        return self.clip.span[1]


class Lookout:
    def __init__(self, network: PeriodNetwork) -> None:
        self._network = network
        self._tokens: deque[NDArray[np.floating]] = deque()
        self._starts: deque[float] = deque()
        self._now, self._looked = 0.0, 0.0
        self._length = _IDLE

    def add(self, features: NDArray[np.floating], edges: Floats) -> None:
        self._tokens.extend(features)
        self._starts.extend(edges[:-1].tolist())
        self._now = float(edges[-1])
        while self._starts[0] < min(self._now - self._length, self._starts[-1]):
            self._tokens.popleft()
            self._starts.popleft()

    @property
    def has_seen_anything(self) -> bool:
        return bool(self._tokens)

    def is_due(self, expected: float) -> bool:
        """Looks come faster once a repetition is `expected` to have ended."""
        looks = _MOST_LOOKS if self._now >= expected else _FEWEST_LOOKS
        return self._now - self._looked >= (self._now - self._starts[0]) / looks

    @torch.inference_mode()
    def look(self) -> Look:
        clip = Clip(np.stack(self._tokens), np.append(self._starts, self._now))
        with _on_one_thread():
            by_shot = [(shot, self._segments_in(shot)) for shot in shots_of(clip)]
        segments = [segment for _, found in by_shot for segment in found]
        strides = np.concatenate([_strides(*pair) for pair in by_shot])
        self._looked, self._length = self._now, _length_for(segments, self._now)
        return Look(clip, segments, strides, self._now - (1 - _CONTEXT) * self._length)

    def _segments_in(self, shot: Clip) -> list[Segment]:
        hypothesis = best_hypothesis(self._network, shot.features, shot.edges, None, False)
        return [segment for segment in hypothesis.segments if _size(segment, shot) >= _SMALLEST]


def _size(segment: Segment, clip: Clip) -> float:
    """How far the liveliest cell moves in half a cycle, against how much the cells differ."""
    times = np.linspace(segment.times[0], segment.times[-1] - segment.period / 2, _SAMPLES)
    now, later = clip.features[clip.token_at([times, times + segment.period / 2])].astype(
        np.float32
    )
    moved = np.square(later - now).mean(-1).max((1, 2))
    return float(np.sqrt(np.median(moved) / (now.var((1, 2)).mean() + 1e-20)))


def _strides(clip: Clip, segments: list[Segment]) -> Floats:
    spans = np.concatenate([np.empty((0, 2)), *(segment.spans() for segment in segments)])
    return spans[Movements(clip, spans).strides()]


def _length_for(segments: list[Segment], now: float) -> float:
    """It suits the segment that has lately lasted longest."""
    lately = [np.ptp(segment.times.clip(now - _SHORTEST)) for segment in segments]
    if not any(lately):
        return _IDLE
    return float(np.clip(_CYCLES * segments[np.argmax(lately)].period, _SHORTEST, _LONGEST))


@contextmanager
def _on_one_thread() -> Iterator[None]:
    """A window is too small to share out: more threads would mostly spin."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
