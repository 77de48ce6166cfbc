"""Measuring each repetition as it is announced, from the recent optical flow."""

import itertools
from collections import deque
from collections.abc import Sequence

import numpy as np

from data.store.formats.base import Features
from extract.motion.flow import flow_between
from extract.video.pictures import Picture
from heads.measures.poses import TrackedPoints
from heads.measures.repetitions import Timing, time_repetitions
from heads.scenes.regions import Box

_KEPT = 60.0  # seconds of motion
_NEIGHBOURS = 2  # So many repetitions on each side are used to find the movement's direction.


class MotionHistory:
    def __init__(self) -> None:
        self.times: deque[float] = deque()
        self.flow: deque[Features] = deque()
        self._picture: Picture | None = None

    def add(self, picture: Picture, time: float) -> None:
        self.flow.append(flow_between(picture if self._picture is None else self._picture, picture))
        self.times.append(time)
        self._picture = picture
        while self.times[0] < time - _KEPT:
            self.times.popleft()
            self.flow.popleft()

    def clear(self) -> None:
        self.times.clear()
        self.flow.clear()
        self._picture = None


class Measurer:
    """Measures the repetitions of one subject, which is in `box`."""

    def __init__(self, motion: MotionHistory) -> None:
        self._motion, self.box = motion, Box()
        self._box_of_set = self.box  # Ranges can be compared only if one box is used for them all.
        self._shift = 0.0  # seconds from the counter's last repetition to the measured one
        self.latest_end = 0.0  # No repetition starts before it.

    def measure(self, earlier: Sequence[Timing], counted: np.ndarray) -> Timing:
        """Measure the first of the `counted` spans. `earlier` are those before it in its set."""
        if not earlier:
            self._box_of_set = self.box
        times, before = np.array(self._motion.times), earlier[-_NEIGHBOURS:]
        moved = counted[: 1 + _NEIGHBOURS] + (self._shift if before else 0)
        moved = moved.clip(self.latest_end, max(times[-1], self.latest_end))
        spans = np.vstack([*(one[:2] for one in before), moved])
        first = int(times.searchsorted(2 * spans[0, 0] - spans[0, 1]))
        flow = np.array(list(itertools.islice(self._motion.flow, first, None)))
        has_rested = before and not np.isnan(before[-1].departure)
        limits = float(times[0]) if before else self.latest_end, float(times[-1])
        has_motion = spans[0, 0] >= times[0]
        timings, _ = time_repetitions(
            [TrackedPoints(times[first:], flow, self._box_of_set)] if has_motion else [],
            spans,
            limits,
            before[-1].end if has_rested else None,
        )
        timing = timings[len(before)]
        if timing.is_measured:
            self._shift = float(np.mean(timing[:2]) - counted[0].mean())
        elif timing.end <= max(timing.start, self.latest_end):
            timing, self._shift = Timing(*counted[0].tolist()), 0
        start = max(timing.start, self.latest_end)
        self.latest_end = max(timing.end, start)
        return timing.within(start, self.latest_end)
