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

from heads.dense.segments import Segment
from heads.inputs.targets import Floats
from workflows.streaming.windows import WindowCount

_ENDED = 0.5  # A segment has ended after a pause of so many seconds.


class Cycle(NamedTuple):
    """A repetition before it is measured. The period is its segment's."""

    start: float
    end: float
    period: float


class WindowMerger:
    def __init__(self, start: float) -> None:
        self._commit_time = start  # Nothing before it is counted again.
        self._carried = 0.0  # the part of a cycle that was done by then
        self._uncommitted = 0  # how many were announced after the commit time
        self._last = Cycle(-math.inf, -math.inf, 1.0)  # the last that was announced
        self.next_end = math.inf  # when the next repetition should end

    def merge(self, window: WindowCount, is_last: bool = False) -> list[Cycle]:
        """Return the new repetitions."""
        segments = [one for one in window.segments if one.times[-1] > self._commit_time]
        newest = [] if is_last else [*segments, *window.waiting][-1:]
        running = [one for one in newest if window.now - one.times[-1] <= _ENDED]
        found: list[Cycle] = []
        until = self._last.end
        for segment in segments:
            if segment.times[0] >= until:  # A new segment starts with no carried-over excess.
                self._uncommitted, until = min(self._uncommitted, len(found)), math.inf
            has_ended = not any(segment is other for other in running)
            found += _without_strides(self._cycles_of(segment, has_ended), window)
        new = found[self._uncommitted :]
        self._uncommitted += len(new)
        new = self._without_overlaps(new)
        self.next_end = min(
            (window.now + (1 - self._phase(one)[-1] % 1) * one.period for one in running),
            default=math.inf,
        )
        self._commit(segments, window)
        return new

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
            self._uncommitted = max(self._uncommitted - len(_without_strides(cycles, window)), 0)
        if self._last.end < time - self._last.period:
            self._uncommitted = 0
        self._commit_time, self._carried = time, carried

    def _cycles_of(self, segment: Segment, has_ended: bool) -> list[Cycle]:
        """A segment's repetitions since the commit time."""
        phase = self._phase(segment)
        count = int(phase[-1] + (1 - segment.enough if has_ended else 0))
        bounds = np.interp(np.arange(count + 1), phase, segment.times).tolist()
        return [Cycle(*ends, segment.period) for ends in itertools.pairwise(bounds)]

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
