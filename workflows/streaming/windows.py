"""A sliding window of recent features, which is counted again and again."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data.records import TimeRange
from heads.dense.hypotheses import Hypothesis, best_hypothesis
from heads.dense.network import PeriodNetwork
from heads.dense.segments import Segment
from heads.exemplars.applying import segments_with_exemplars
from heads.exemplars.records import Exemplar
from heads.inputs.targets import Floats
from heads.scenes.changes import TRAVEL, find_series, find_shots
from heads.scenes.clips import Clip
from heads.scenes.movements import movement_of, place_of
from heads.scenes.regions import Box
from workflows.streaming.history import FeatureHistory

_CYCLES = 7  # A window holds so many cycles of what is going on.
_CLEAR = 0.6  # the support that a slow cycle needs
_LONGEST_WALK = 10.0  # seconds
_DIRECT = 0.7  # A walk's net movement is at least this share of its path.
# A window is counted so many times in its own length, so the work does not grow with it.
_FEWEST_COUNTS, _MOST_COUNTS = 10, 30
_CONTEXT = 0.3  # This oldest share of a window is context for the network, and is not counted.


class Scale(NamedTuple):
    """A window's lengths, and the periods that it counts. All are in seconds."""

    shortest: float
    idle: float  # while nothing repeats
    longest: float
    periods: tuple[float, float]


FAST = Scale(8, 20, 40, periods=(0, 9))
SLOW = Scale(60, 270, 630, periods=(7, math.inf))  # Its tokens are means over half a second.


class WindowCount(NamedTuple):
    clip: Clip
    segments: list[Segment]
    strides: Floats  # [n, 2]: cycles of walking to or from the action, in seconds
    commit_time: float  # No later window counts what came before this time.

    @property
    def now(self) -> float:
        return self.clip.span[1]


class SlidingWindow:
    def __init__(
        self,
        network: PeriodNetwork,
        exemplars: Sequence[Exemplar],
        first_cycle: TimeRange | None,
        history: FeatureHistory,
        scale: Scale,
    ) -> None:
        self._network, self._exemplars, self._first_cycle = network, exemplars, first_cycle
        self._history, self._scale = history, scale
        self._length, self._counted_at = scale.idle, 0.0

    def is_due(self, next_end: float) -> bool:
        """Whether to count now. Counts are more frequent once a repetition should have ended."""
        now = self._history.now
        length = min(now - self._history.start, self._length)
        counts = _MOST_COUNTS if now >= next_end else _FEWEST_COUNTS
        interval = max(length, self._scale.shortest) / counts
        return length >= 2 * self._scale.periods[0] and now - self._counted_at >= interval

    def count(self, box: Box | None, last_end: float, is_last: bool) -> WindowCount:
        """Count the picture or a box. `last_end` is that of the last announced repetition."""
        scale, now = self._scale, self._history.now
        clip = self._history.clip(max(self._length, scale.idle) if is_last else self._length, box)
        segments, strides = list[Segment](), np.empty((0, 2))
        for shot in (clip.tokens(*ends) for ends in find_shots(clip)):
            found = [one for one in self._segments_in(shot) if self._suits(one, is_last)]
            strides = np.vstack([strides, *_walks(shot, found, math.inf if is_last else last_end)])
            segments += found
        # A walk is no reason to shorten the window, which must keep its start in view.
        self._counted_at, self._length = (
            now,
            _length_for([] if len(strides) else segments, now, scale),
        )
        return WindowCount(clip, segments, strides, now - (1 - _CONTEXT) * self._length)

    def _suits(self, segment: Segment, is_last: bool) -> bool:
        """Whether a segment belongs to this window. `predict` counts only clear slow cycles."""
        if self._first_cycle or (is_last and self._scale is FAST):
            return True
        shortest, longest = self._scale.periods
        is_clear = self._scale is FAST or (segment.support >= _CLEAR and segment.count > is_last)
        return shortest <= segment.period <= longest and is_clear

    def _hypothesis(self, shot: Clip) -> Hypothesis:
        """A first cycle outside the shot gives only its length, and only if something repeats."""
        count = functools.partial(best_hypothesis, self._network, shot.features, shot.edges)
        cycle, (start, end) = self._first_cycle, shot.span
        if cycle and start <= sum(cycle) / 2 and cycle[1] <= end:
            return count(cycle, False)
        hypothesis = count(None, False)
        return count(cycle, False) if cycle and hypothesis.segments else hypothesis

    def _segments_in(self, shot: Clip) -> list[Segment]:
        hypothesis = self._hypothesis(shot)
        if self._first_cycle or not (self._exemplars and hypothesis.segments):
            return hypothesis.segments
        return segments_with_exemplars(shot, hypothesis, self._exemplars)


def _walks(clip: Clip, segments: list[Segment], since: float) -> Iterator[Floats]:
    """The spans of each walk.

    A series that starts after `since` and moves steadily across the picture may be the walk to a
    set that has not begun. It is held back as a walk until it stops moving or has lasted too long.
    """
    spans = np.concatenate([np.empty((0, 2)), *(segment.spans() for segment in segments)])
    for series in find_series(clip, spans):
        own = spans[series.first : series.last]
        is_new = own[0, 0] >= since and np.ptp(own) < _LONGEST_WALK
        if series.is_walk or (is_new and _moves_steadily(clip, own)):
            yield own


def _moves_steadily(clip: Clip, spans: Floats) -> bool:
    steps = np.diff([place_of(movement_of(clip, span), clip.grid) for span in spans])
    return bool(abs(steps.sum()) >= max(TRAVEL, _DIRECT * np.abs(steps).sum()))


def _length_for(segments: list[Segment], now: float, scale: Scale) -> float:
    """The window's length for the segment that fills most of its shortest length."""
    lately = [np.ptp(segment.times.clip(now - scale.shortest)) for segment in segments]
    if not any(lately):
        return scale.idle
    period = segments[np.argmax(lately)].period
    return float(np.clip(_CYCLES * period, scale.shortest, scale.longest))
