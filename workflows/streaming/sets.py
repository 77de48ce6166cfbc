"""Grouping repetitions into sets as they arrive, by the same rules as `predict`."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from data.records import Crop
from data.sets import split_at_rests, tempo_of
from heads.inputs.targets import Floats
from heads.measures.repetitions import Timing
from heads.measures.sets import repetition_measures, set_measures
from heads.scenes.changes import SIDE, find_series
from heads.scenes.clips import Clip
from workflows.streaming.events import RepetitionEvent, SetEvent
from workflows.streaming.measuring import Measurer
from workflows.streaming.merging import Cycle

_RECENT = 8  # So many repetitions are kept, to find rests and changes of action.
_FOR_THE_MEDIAN = 50  # A range of 1 is the median of so many repetitions.
_MEASURED = 2000  # A longer set's measures describe its last so many repetitions.
# A set's next repetition is announced within so many periods of its start, and so many seconds.
_LAG_PERIODS, _LAG_SECONDS = 1.5, 1.0


class SetGrouper:
    def __init__(self, subject: int, measurer: Measurer | None) -> None:
        """Without a `measurer`, nothing is measured."""
        self._subject, self._measurer = subject, measurer
        self.region: Crop | None = None
        self.count = self.closed = 0
        self._recent: deque[Cycle] = deque(maxlen=_RECENT)
        self._timings: deque[Timing] = deque(maxlen=_MEASURED)  # of the set that is open
        self._first, self._start = 0, 0.0  # the repetitions before that set, and its start
        self._seconds = 0.0  # the total duration of its cycles

    def add(self, new: list[Cycle], clip: Clip, at: float) -> Iterator[RepetitionEvent | SetEvent]:
        starts_set = [*self._start_sets(new), True]
        for number, cycle in enumerate(new):
            if starts_set[number]:
                yield from self.close(at)
            spans = _spans(new[number : starts_set.index(True, number + 1)])
            earlier, measurer = [*self._timings][1 - _FOR_THE_MEDIAN :], self._measurer
            timing = measurer.measure(earlier, spans) if measurer else Timing(*spans[0].tolist())
            self._start = self._start if earlier else timing.start
            self._timings.append(timing)
            self.count += 1
            self._seconds += cycle.end - cycle.start
            self._recent.append(cycle)
            measures = repetition_measures([*earlier, timing], 1)[-1]
            yield RepetitionEvent(
                count=self.count, set=self.closed + 1, **self._common_fields(at), **measures
            )
            if self._action_has_changed(clip):
                yield from self.close(at, leaving=SIDE)

    def close_if_resting(self, now: float, at: float) -> Iterator[SetEvent]:
        """Close the open set if no repetition that is still to be announced can belong to it."""
        if self._timings:
            last = self._recent[-1]
            soonest = now - _LAG_PERIODS * last.period - _LAG_SECONDS
            if self._start_sets([last._replace(start=soonest, end=soonest + last.period)])[0]:
                yield from self.close(at)

    def close(self, at: float, leaving: int = 0) -> Iterator[SetEvent]:
        """Close the open set, `leaving` its last few repetitions to the next one."""
        if not self._timings:
            return
        seconds_left = sum(cycle.end - cycle.start for cycle in [*self._recent][::-1][:leaving])
        count = self.count - self._first - leaving
        timings = [self._timings.popleft() for _ in range(len(self._timings) - leaving)]
        tempo, self._seconds = tempo_of(count, self._seconds - seconds_left), seconds_left
        start, end = round(float(self._start), 3), round(float(timings[-1].end), 3)
        measures = set_measures(timings, 1) if self._measurer else {}
        self.closed, self._first = self.closed + 1, self._first + count
        self._start = self._timings[0].start if leaving else 0
        yield SetEvent(
            set=self.closed,
            count=count,
            start=start,
            end=end,
            tempo=tempo,
            **self._common_fields(at),
            **measures,
        )

    def _common_fields(self, at: float) -> dict[str, Any]:
        return {"at": at, "subject": self._subject, "region": self.region}

    def _start_sets(self, new: list[Cycle]) -> list[bool]:
        """Whether each new repetition follows a rest."""
        parts = split_at_rests(_spans([*self._recent, *new]))
        return [not i for part in parts for i in range(len(part))][len(self._recent) :]

    def _action_has_changed(self, clip: Clip) -> bool:
        in_set = list(self._recent)[-len(self._timings) :]
        visible = [cycle for cycle in in_set if cycle.start >= clip.span[0]]
        later = find_series(clip, _spans(visible))[1:]
        return any(one.first == len(visible) - SIDE for one in later)


def _spans(repetitions: Sequence[Cycle]) -> Floats:
    return np.array([(cycle.start, cycle.end) for cycle in repetitions]).reshape(-1, 2)
