"""Counting one subject: its windows, their mergers, and its sets."""

import math
from collections.abc import Iterator, Sequence

from data.records import Crop
from heads.scenes.regions import Box
from workflows.streaming.events import Event
from workflows.streaming.measuring import Measurer
from workflows.streaming.merging import Cycle, WindowMerger
from workflows.streaming.sets import SetGrouper
from workflows.streaming.windows import SlidingWindow

_OVERLAP = 0.25  # A cycle that overlaps the last by a greater share was found in both windows.


class SubjectCounter:
    def __init__(
        self, number: int, windows: Sequence[SlidingWindow], start: float, measurer: Measurer | None
    ) -> None:
        """Count what follows `start`."""
        self.box: Box | None = None  # None is the whole picture.
        self.sets, self._measurer = SetGrouper(number, measurer), measurer
        self.last_end = -math.inf  # of the repetitions that were announced
        self.is_repeating = False  # whether the latest window held a segment
        self._windows = [(window, WindowMerger(start)) for window in windows]

    def move_to(self, box: Box | None, region: Crop | None) -> None:
        self.box, self.sets.region = box, region
        if self._measurer:
            self._measurer.box = box or Box()

    def count(self, at: float, is_last: bool) -> Iterator[Event]:
        """Count the windows that are due, or all of them for the last time."""
        for window, merger in self._windows:
            if window.is_due(merger.next_end, is_last):
                counted = window.count(self.box, self.last_end, is_last)
                self.is_repeating = bool(counted.segments or counted.waiting)
                new = [*self._not_yet_announced(merger.merge(counted, is_last))]
                yield from self.sets.add(new, counted.clip, at)
                if not is_last:
                    yield from self.sets.close_if_resting(counted.now, at)
        if is_last:
            yield from self.sets.close(at)

    def _not_yet_announced(self, cycles: list[Cycle]) -> Iterator[Cycle]:
        for cycle in cycles:
            if cycle.start + _OVERLAP * (cycle.end - cycle.start) >= self.last_end:
                yield cycle._replace(start=max(cycle.start, self.last_end))
                self.last_end = cycle.end
                for window, _ in self._windows:
                    window.note(cycle.period, cycle.end)
