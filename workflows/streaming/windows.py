"""A sliding window of recent features, which is counted again and again.

`predict`'s classifier decides which of a window's segments are actions. An announcement cannot be
taken back, so a new segment waits until the window holds enough repetitions for its confidence, or
until the segment is about to leave the window.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from data.records import TimeRange
from data.sets import is_rest
from heads.dense.confidence import SURE, confidence_of, predictors_of
from heads.dense.hypotheses import Hypothesis, best_hypothesis
from heads.dense.network import PeriodNetwork
from heads.dense.segments import Segment
from heads.exemplars.applying import segments_with_exemplars
from heads.exemplars.records import Exemplar
from heads.inputs.targets import Floats
from heads.scenes.changes import SIDE, TRAVEL, find_series, find_shots
from heads.scenes.clips import Clip
from heads.scenes.movements import movement_of, place_of
from heads.scenes.regions import Box
from workflows.streaming.history import FeatureHistory

_CYCLES = 7  # A window holds so many cycles of what is going on.
_SAMPLES = 16  # for each of those cycles. More would only take longer to count.
_DIRECT = 0.7  # A walk's net movement is at least this share of its path.
# A window is counted so many times in its own length, so the work does not grow with it.
_FEWEST_COUNTS, _MOST_COUNTS = 6, 30
_COUNTED = 0.7  # This newest share of a window is counted. The rest is context for the network.


class Scale(NamedTuple):
    """A window's lengths and the periods that it counts, in seconds, and its sample rates."""

    shortest: float
    idle: float  # while nothing is being announced
    longest: float
    periods: tuple[float, float]
    rates: tuple[float, float]


FAST = Scale(8, 20, 40, periods=(0, 7), rates=(10, math.inf))
SLOW = Scale(60, 360, 630, periods=(5, math.inf), rates=(1, 1))


class WindowCount(NamedTuple):
    clip: Clip
    segments: list[Segment]  # Their repetitions can be announced.
    waiting: list[Segment]  # These come after them, and cannot be announced yet.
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
        self._length, self._rate, self._counted_at = scale.idle, scale.rates[1], 0.0
        self._start = 0.0  # The window holds nothing earlier.
        self._held = np.empty((0, 2))  # the spans of strides that were not announced

    def note(self, period: float, end: float) -> None:
        """Note an announced repetition. As in `predict`, quick ones win over slow cycles."""
        if period < self._scale.periods[0]:
            self._start = end

    def is_due(self, next_end: float, is_last: bool) -> bool:
        """Whether to count now. Counts are more frequent once a repetition should have ended."""
        scale, now = self._scale, self._history.now
        length = min(now - max(self._history.start, self._start), self._length)
        counts = _MOST_COUNTS if now >= next_end else _FEWEST_COUNTS
        interval = 0 if is_last else max(length, scale.shortest) / counts
        return length > 2 * scale.periods[0] and now - self._counted_at >= interval

    def count(self, box: Box | None, last_end: float, is_last: bool) -> WindowCount:
        """Count the picture or a box. `last_end` is that of the last announced repetition."""
        scale, now = self._scale, self._history.now
        length = max(self._length, scale.idle) if is_last else self._length
        clip = self._history.clip(min(length, now - self._start), self._rate, box)
        # What starts before this time cannot wait for another window.
        deadline = math.inf if is_last else now - _COUNTED * scale.idle
        # A stride stays one, once a later repetition has been announced.
        passed = self._held[(self._held[:, 1] > clip.span[0]) & (self._held[:, 1] <= last_end)]
        segments, ready, strides = list[Segment](), 0, passed
        for shot in (clip.tokens(*ends) for ends in find_shots(clip)):
            found, are_enough = self._segments_in(shot, is_last)
            for segment in found:
                segments.append(segment)
                if are_enough or segment.times[0] < max(last_end, deadline):
                    ready = len(segments)
            strides = np.vstack([strides, *self._walks(shot, found, box, last_end, deadline)])
        self._counted_at = now
        self._held = np.vstack([passed, strides[strides[:, 0] >= last_end]])
        self._fit_to(segments, may_shorten=ready == len(segments) and not len(strides))
        commit_time = now - _COUNTED * self._length
        return WindowCount(clip, segments[:ready], segments[ready:], strides, commit_time)

    def _segments_in(self, shot: Clip, is_last: bool) -> tuple[list[Segment], bool]:
        """The segments that belong to this window, and whether they are enough to announce."""
        hypothesis = self._hypothesis(shot)
        if not (segments := hypothesis.segments):
            return [], False
        if self._exemplars and not self._first_cycle:
            segments = segments_with_exemplars(shot, hypothesis, self._exemplars)
        calibration = self._network.confidence.cpu().numpy()
        is_sure = bool(confidence_of(predictors_of(hypothesis), calibration) >= SURE)
        if not (self._first_cycle or (is_last and self._scale is FAST)):
            shortest, longest = self._scale.periods
            segments = [one for one in segments if shortest <= one.period <= longest]
        count = sum(one.count for one in segments)
        # As in `predict`, slow cycles count only if they are clear, and one alone does not.
        if self._scale is SLOW and not (self._first_cycle or (is_sure and count > 1)):
            return [], False
        # The search for changes needs a few repetitions, to tell a walk from a set. With many, a
        # low confidence only means that one may be missed.
        return segments, count >= (SIDE if is_sure else _CYCLES)

    def _hypothesis(self, shot: Clip) -> Hypothesis:
        """A first cycle outside the shot gives only its length, and only if something repeats."""
        count = functools.partial(best_hypothesis, self._network, shot.features, shot.edges)
        cycle, (start, end) = self._first_cycle, shot.span
        if cycle and start <= sum(cycle) / 2 and cycle[1] <= end:
            return count(cycle, False)
        hypothesis = count(None, False)
        return count(cycle, False) if cycle and hypothesis.segments else hypothesis

    def _fit_to(self, segments: list[Segment], may_shorten: bool) -> None:
        """Suit the next window to the segment that fills most of its shortest length."""
        scale = self._scale
        self._length, self._rate = scale.idle, scale.rates[1]
        lately = [np.ptp(one.times.clip(self._counted_at - scale.shortest)) for one in segments]
        if any(lately):
            period = segments[np.argmax(lately)].period
            shortest = scale.shortest if may_shorten else scale.idle
            self._length = float(np.clip(_CYCLES * period, shortest, scale.longest))
            if may_shorten:
                quickest = min(one.period for one in segments)
                self._rate = float(np.clip(_SAMPLES / quickest, *scale.rates))

    def _walks(
        self, shot: Clip, segments: list[Segment], box: Box | None, last_end: float, deadline: float
    ) -> Iterator[Floats]:
        """The spans of each walk.

        A new series that moves steadily across the picture may be the walk to a set that has not
        begun. It is taken for one, unless it is still going on at its deadline or the stream ends.
        """
        spans = np.concatenate([np.empty((0, 2)), *(segment.spans() for segment in segments)])
        for series in find_series(shot, spans):
            own = spans[series.first : series.last]
            has_ended = is_rest(shot.span[1] - own[-1, 1], np.ptp(own[-1])) and deadline < math.inf
            if series.is_walk:
                yield own
            elif own[0, 0] >= last_end and (has_ended or own[0, 0] >= deadline):
                # The first few strides stay within one cell of the network's grid.
                fine = shot if box else self._history.cells(self._history.now - own[0, 0])
                if _moves_steadily(fine, own):
                    yield own


def _moves_steadily(clip: Clip, spans: Floats) -> bool:
    steps = np.diff([place_of(movement_of(clip, span), clip.grid) for span in spans])
    return bool(abs(steps.sum()) >= max(TRAVEL, _DIRECT * np.abs(steps).sum()))
