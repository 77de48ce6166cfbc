"""From features, as they arrive, to the events of every subject."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch

from data.records import Crop, TimeRange
from data.store.formats.base import Features
from heads.base import Count
from heads.dense.head import count_repetitions
from heads.dense.network import PeriodNetwork
from heads.dense.period_scores import without_torch_threads
from heads.exemplars.records import Exemplar
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from heads.scenes.clusters import MOST_SUBJECTS
from heads.scenes.regions import Box, CellRhythms
from heads.scenes.subjects import Scene
from workflows.streaming.events import EndEvent, Event, GapEvent
from workflows.streaming.history import FeatureHistory
from workflows.streaming.measuring import Measurer, MotionHistory
from workflows.streaming.subjects import SubjectCounter
from workflows.streaming.windows import FAST, SLOW, SlidingWindow

_SEARCH_INTERVAL, _SEARCH_LENGTH = 4.0, 10.0  # seconds, for the search for subjects
_FORGOTTEN = 60.0  # After so many seconds with no second subject, the whole picture is counted.


class FeatureCounter:
    """`lag` is how many seconds the source has gone on since the latest features."""

    def __init__(
        self,
        network: PeriodNetwork,
        motion: MotionHistory | None = None,
        exemplars: Sequence[Exemplar] = (),
        first_cycle: TimeRange | None = None,
    ) -> None:
        self._network, self._motion, self._first_cycle = network, motion, first_cycle
        self._new_window = functools.partial(SlidingWindow, network, exemplars, first_cycle)
        self.area: Crop | None = None  # the pixels that are counted
        self.subjects: list[SubjectCounter] = []
        self._announced_at = self._searched_at = self._split_at = 0.0
        self._found_several = False  # subjects, in the latest search
        self._fast, self._slow = FeatureHistory(FAST.longest), FeatureHistory(SLOW.longest)
        self._add_subject()

    def add(
        self, features: Features, cells: Features, edges: Floats, lag: float = 0
    ) -> list[Event]:
        """Take half a second of tokens on the network's grid and a finer one, and their edges."""
        self._fast.add(features, cells, edges)
        means = (one.mean(0, np.float32)[None].astype(one.dtype) for one in (features, cells))
        self._slow.add(next(means), next(means), edges[[0, -1]])
        return self._count(lag, is_last=False)

    def skip_to(self, time: float) -> list[Event]:
        """End the open sets at a gap in the features. The totals are kept."""
        start, end = round(self._fast.now, 3), round(max(time, self._fast.now), 3)
        events, count = self._count(end - start, is_last=True), self.subjects[0].sets.count
        self._fast.clear()
        if end - start >= SLOW.periods[0]:  # A slow cycle is still recognised across a short gap.
            self._slow.clear()
        if self._motion:
            self._motion.clear()
        return [*events, GapEvent(count=count, start=start, end=end, at=self._announced_at)]

    def finish(self, frames: int, dropped: int, reason: str, lag: float = 0) -> list[Event]:
        events, sets = self._count(lag, is_last=True), self.subjects[0].sets
        end = EndEvent(
            count=sets.count,
            sets=sets.closed,
            counts=[subject.sets.count for subject in self.subjects],
            at=self._announced_at,
            frames=frames,
            dropped=dropped,
            reason=reason,
        )
        return [*events, end]

    def _windows(self) -> list[SlidingWindow]:
        """A first cycle leaves only the window that suits its length."""
        windows = [self._new_window(self._slow, SLOW), self._new_window(self._fast, FAST)]
        if cycle := self._first_cycle:
            return windows[:1] if cycle[1] - cycle[0] > FAST.periods[1] else windows[1:]
        return windows

    def _add_subject(self) -> SubjectCounter:
        measurer = Measurer(self._motion) if self._motion else None
        number = len(self.subjects) + 1
        subject = SubjectCounter(number, self._windows(), self._fast.start, measurer)
        self.subjects.append(subject)
        return subject

    @torch.inference_mode()
    def _count(self, lag: float, is_last: bool) -> list[Event]:
        if (now := self._fast.now) == self._fast.start:
            return []
        self._announced_at = at = max(self._announced_at, round(now + lag, 3))
        with without_torch_threads():
            if is_last or now - self._searched_at >= _SEARCH_INTERVAL:
                self._follow_subjects()
            # While the first subject is the whole picture, the others are not counted.
            active = len(self.subjects) if self.subjects[0].box else 1
            events = [event for one in self.subjects[:active] for event in one.count(at, is_last)]
        return events + [event for one in self.subjects[active:] for event in one.sets.close(at)]

    def _follow_subjects(self) -> None:
        """Find subjects as `predict` does."""
        self._searched_at = now = self._fast.now
        boxes, found_before = self._find_boxes(), self._found_several
        self._found_several = len(boxes) > 1
        # Among thousands of searches, some take noise for a subject. So after the stream's
        # opening, two in a row must find several.
        if self._found_several and (found_before or now < FAST.longest):
            self._split_at = now
            self._assign(boxes)
        elif now - self._split_at > _FORGOTTEN:
            first, *others = (one.last_end > now - _FORGOTTEN for one in self.subjects)
            if first or not any(others):  # Another subject that goes on alone keeps its number.
                self.subjects[0].move_to(None, None)

    def _assign(self, boxes: list[Box]) -> None:
        """Give each box to the subject that was there, or else to a new one."""
        free = list(self.subjects)
        for box in boxes:
            subject = max(free, key=lambda one: _overlap(one.box, box), default=None)
            if subject and _overlap(subject.box, box):
                free.remove(subject)
            elif len(self.subjects) < MOST_SUBJECTS:
                subject = self._add_subject()
            else:
                continue
            subject.move_to(box, self.area and box.within(self.area))

    def _find_boxes(self) -> list[Box]:
        cells = self._fast.cells(_SEARCH_LENGTH)
        clusters = CellRhythms(cells).clusters() if cells.grid > 1 else []  # This needs no network.
        # The noise of an empty room has clusters too, and counting them all would be slow.
        is_repeating = any(subject.is_repeating for subject in self.subjects)
        if len(clusters) < 2 or not (is_repeating or any(one.is_certain for one in clusters)):
            return []
        clip = self._fast.clip(_SEARCH_LENGTH)
        return [one.box for one in Scene(self._count_clip, clip, cells, (clip.grid,)).subjects()]

    def _count_clip(
        self, clip: Clip, first_cycle: TimeRange | None = None, repeats: bool = False
    ) -> Count:
        return count_repetitions(self._network, clip.features, clip.edges, first_cycle, repeats)


def _overlap(one: Box | None, other: Box) -> float:
    """Intersection over union. The whole picture takes the first box that it is offered."""
    if one is None:
        return math.inf
    corners = np.maximum(one[:2], other[:2]), np.minimum(one[2:], other[2:])
    shared = float((corners[1] - corners[0]).clip(0).prod())
    return shared / (one.area + other.area - shared)
