"""Announced repetitions, grouped into sets as they come, by the rules that `predict` has."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from data.sets import split_at_rests, tempo_of
from heads.inputs.targets import Floats
from heads.measures.repetitions import Timing
from heads.measures.sets import repetition_measures, set_measures
from heads.scenes.clips import Clip
from heads.scenes.movements import Movements
from workflows.streaming.events import RepetitionEvent, SetEvent
from workflows.streaming.measuring import Timer
from workflows.streaming.tally import Done

_RECENT = 8  # repetitions that say what is usual, and that a later set may still claim
_FOR_THE_MEDIAN = 50  # repetitions, among which a range of 1 is the median
_AFTER_A_CHANGE = 3  # repetitions that show it
# A set's next repetition is announced within so many periods of its start, and so many seconds.
_PERIODS_TO_SHOW, _SECONDS_TO_SHOW = 1.5, 1.0


class Sets:
    def __init__(self, timer: Timer | None = None) -> None:
        """Without a `timer`, nothing is measured."""
        self._timer = timer
        self.count = self.closed = 0
        self._recent: deque[Done] = deque(maxlen=_RECENT)
        self._timings: list[Timing] = []  # of the set that is open
        self._seconds = 0.0  # that its repetitions took, by the counter

    def add(self, new: list[Done], clip: Clip, at: float) -> Iterator[RepetitionEvent | SetEvent]:
        follow_rests = [*self._follow_rests(new), True]
        for number, done in enumerate(new):
            if follow_rests[number]:
                yield from self.close(at)
            spans = _spans(new[number : follow_rests.index(True, number + 1)])
            timing = self._timer.time(self._timings, spans) if self._timer else Timing(*spans[0])
            self._timings.append(timing)
            self.count += 1
            self._seconds += done.end - done.start
            self._recent.append(done)
            measures = repetition_measures(self._timings[-_FOR_THE_MEDIAN:], 1)[-1]
            yield RepetitionEvent(self.count, at=at, **measures)
            if self._action_has_changed(clip):
                yield from self.close(at, leaving=_AFTER_A_CHANGE)

    def close_if_resting(self, seen: float, at: float) -> Iterator[SetEvent]:
        """`seen` is how far the counter has looked."""
        if self._timings:
            last = self._recent[-1]
            soonest = seen - _PERIODS_TO_SHOW * last.period - _SECONDS_TO_SHOW
            if self._follow_rests([last._replace(start=soonest, end=soonest + last.period)])[0]:
                yield from self.close(at)

    def close(self, at: float, leaving: int = 0) -> Iterator[SetEvent]:
        """The last repetitions may be left to the next set."""
        if not self._timings:
            return
        seconds_left = sum(done.end - done.start for done in [*self._recent][::-1][:leaving])
        count = len(self._timings) - leaving
        timings, self._timings = self._timings[:count], self._timings[count:]
        tempo, self._seconds = tempo_of(count, self._seconds - seconds_left), seconds_left
        start, end = round(float(timings[0].start), 3), round(float(timings[-1].end), 3)
        measures = set_measures(timings, 1) if self._timer else {}
        self.closed += 1
        yield SetEvent(self.closed, count, start, end, at, tempo, **measures)

    def _follow_rests(self, new: list[Done]) -> list[bool]:
        parts = split_at_rests(_spans([*self._recent, *new]))
        return [not i for part in parts for i in range(len(part))][len(self._recent) :]

    def _action_has_changed(self, clip: Clip) -> bool:
        shown = [done for done in self._recent if done.start >= clip.span[0]][-len(self._timings) :]
        changes = Movements(clip, _spans(shown)).changes(0, len(shown))
        return len(shown) - _AFTER_A_CHANGE in changes


def _spans(repetitions: Sequence[Done]) -> Floats:
    return np.array([(done.start, done.end) for done in repetitions]).reshape(-1, 2)
