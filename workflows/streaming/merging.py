"""Merging the counts of overlapping windows into one series of repetitions.

An announced repetition cannot be taken back, but two windows may disagree. So each window counts
everything since the commit time again. If it finds more than was announced, the rest is announced.
If it finds fewer, the next repetitions are skipped until the counts agree. Errors at a window's
newest edge therefore do not add up. The commit time moves on with the window.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from data.sets import is_rest
from heads.dense.segments import Segment
from heads.inputs.targets import Floats
from workflows.streaming.windows import WindowCount

_FAINT = 0.3  # Support up to this is no evidence of a rhythm.
# A tempo is confirmed after so many cycles and seconds, each weighted by its support above that.
_CYCLES, _SECONDS = 2.0, 1.2
_CLEAR = 0.7  # With this support, one repetition at a recent tempo is confirmed.
_RECENT = 60.0  # seconds for which a tempo and an unconfirmed repetition are kept
_SAME_TEMPO = 1.5  # the greatest ratio of periods
_ENDED = 0.5  # A segment has ended after a pause of so many seconds.


class Cycle(NamedTuple):
    """A repetition before it is measured. The period and the support are its segment's."""

    start: float
    end: float
    period: float
    support: float


class WindowMerger:
    def __init__(self, start: float) -> None:
        self._commit_time = start  # Nothing before it is counted again.
        self._carried = 0.0  # the part of a cycle that was done by then
        self._unconfirmed: list[Cycle] = []  # before the commit time, and not announced
        self._uncommitted = 0  # how many were announced after the commit time
        self._last = Cycle(-math.inf, -math.inf, 1.0, 0.0)  # the last that was announced
        self.next_end = math.inf  # when the next repetition should end

    def merge(self, window: WindowCount, is_last: bool = False) -> list[Cycle]:
        """Return the new repetitions. In the last window all are confirmed, as in `predict`."""
        segments = [one for one in window.segments if one.times[-1] > self._commit_time]
        confirmed = [one for one in segments if is_last or self._is_confirmed(one, window)]
        running = [s for s in segments if not is_last and window.now - s.times[-1] <= _ENDED][-1:]
        found: list[Cycle] = []
        until = self._last.end
        for segment in confirmed:
            if segment.times[0] >= until:  # A new segment starts with no carried-over excess.
                self._uncommitted, until = min(self._uncommitted, len(found)), math.inf
            has_ended = not any(segment is other for other in running)
            found += _without_strides(self._cycles_of(segment, has_ended), window)
        new = found[self._uncommitted :]
        self._uncommitted += len(new)
        if new:
            new = self._without_overlaps(self._confirmed_by(new[0]) + new)
        self.next_end = min(
            (window.now + (1 - self._phase(one)[-1] % 1) * one.period for one in running),
            default=math.inf,
        )
        self._commit(segments, window)
        return new

    def _is_confirmed(self, segment: Segment, window: WindowCount) -> bool:
        """Whether a segment continues a recent tempo, or its tempo has lasted long enough."""
        last, pause = self._last, segment.times[0] - self._last.end
        is_recent = _same_tempo(segment.period, last.period) and pause < _RECENT
        if pause < 0 or (
            is_recent and (segment.support >= _CLEAR or not is_rest(pause, last.period))
        ):
            return True
        alike = [other for other in window.segments if _same_tempo(segment.period, other.period)]
        cycles = np.array([other.cycles * (other.support - _FAINT) for other in alike])
        seconds = cycles @ [other.period for other in alike]
        return bool(cycles.sum() >= _CYCLES and seconds >= _SECONDS)

    def _confirmed_by(self, first: Cycle) -> list[Cycle]:
        """Take the unconfirmed repetitions at `first`'s tempo that lead up to it or are clear."""
        confirmed = [first]
        while self._unconfirmed:
            cycle = self._unconfirmed.pop()
            leads_up = not is_rest(confirmed[0].start - cycle.end, cycle.period)
            if _same_tempo(cycle.period, first.period) and (leads_up or cycle.support >= _CLEAR):
                confirmed.insert(0, cycle)
        return confirmed[:-1]

    def _without_overlaps(self, new: list[Cycle]) -> list[Cycle]:
        """Start none before the last has ended. One that was missed shares the next one's time."""
        placed: list[Cycle] = []
        waiting = 0
        for number, cycle in enumerate(new, start=1):
            waiting, until = waiting + 1, self._last.end
            if cycle.end - until > cycle.period / 2 or number == len(new):
                bounds = np.linspace(max(cycle.start, until), max(cycle.end, until), waiting + 1)
                spans = itertools.pairwise(bounds.tolist())
                placed += [cycle._replace(start=start, end=end) for start, end in spans]
                waiting, self._last = 0, placed[-1]
        return placed

    def _commit(self, segments: list[Segment], window: WindowCount) -> None:
        """Move the commit time on to the window's."""
        if (time := window.commit_time) <= self._commit_time:
            return
        carried = 0.0
        for segment in (segment for segment in segments if segment.times[0] < time):
            has_ended = segment.times[-1] <= time
            cycles = [cycle for cycle in self._cycles_of(segment, has_ended) if cycle.end <= time]
            if not has_ended:
                carried = np.interp(time, segment.times, self._phase(segment)) - len(cycles)
            cycles = _without_strides(cycles, window)
            self._unconfirmed += [c for c in cycles[self._uncommitted :] if c.end > self._last.end]
            self._uncommitted = max(self._uncommitted - len(cycles), 0)
        if self._last.end < time - self._last.period:
            self._uncommitted = 0
        self._unconfirmed = [cycle for cycle in self._unconfirmed if cycle.end > time - _RECENT]
        self._commit_time, self._carried = time, carried

    def _cycles_of(self, segment: Segment, has_ended: bool) -> list[Cycle]:
        """A segment's repetitions since the commit time."""
        phase = self._phase(segment)
        count = int(phase[-1] + (1 - segment.enough if has_ended else 0))
        bounds = np.interp(np.arange(count + 1), phase, segment.times).tolist()
        return [
            Cycle(*ends, segment.period, segment.support) for ends in itertools.pairwise(bounds)
        ]

    def _phase(self, segment: Segment) -> Floats:
        """The cycles done by each of a segment's times, since the last committed one ended."""
        if segment.times[0] >= self._commit_time:
            return segment.phase
        committed = np.interp(self._commit_time, segment.times, segment.phase)
        return segment.phase - committed + self._carried


def _without_strides(cycles: list[Cycle], window: WindowCount) -> list[Cycle]:
    def is_stride(middle: float) -> bool:
        return any(start <= middle < end for start, end in window.strides)

    return [cycle for cycle in cycles if not is_stride((cycle.start + cycle.end) / 2)]


def _same_tempo(period: float, other: float) -> bool:
    return max(period, other) <= _SAME_TEMPO * min(period, other)
