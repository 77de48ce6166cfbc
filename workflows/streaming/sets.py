"""Announced repetitions, grouped into sets as they come, by the rules that `predict` has."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from data.sets import split_at_rests, tempo_of
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from heads.scenes.movements import Movements
from workflows.streaming.events import RepetitionEvent, SetEvent
from workflows.streaming.tally import Done

_RECENT = 8  # repetitions that say what is usual, and that a later set may still claim
_AFTER_A_CHANGE = 3  # repetitions that show it
# A set's next repetition is announced within so many periods of its start, and so many seconds.
_PERIODS_TO_SHOW, _SECONDS_TO_SHOW = 1.5, 1.0


class Sets:
    def __init__(self) -> None:
        self.count = self.closed = 0
        self._recent: deque[Done] = deque(maxlen=_RECENT)
        self._in_set, self._start, self._seconds = 0, 0.0, 0.0  # of the set that is open

    def add(self, new: list[Done], clip: Clip, at: float) -> Iterator[RepetitionEvent | SetEvent]:
        for done, follows_rest in zip(new, self._follow_rests(new), strict=True):
            if follows_rest:
                yield from self.close(at)
            self._start = self._start if self._in_set else done.start
            self.count += 1
            self._in_set += 1
            self._seconds += done.end - done.start
            self._recent.append(done)
            start, end = round(done.start, 3), round(done.end, 3)
            yield RepetitionEvent(self.count, start, end, at, round(end - start, 3))
            if self._action_has_changed(clip):
                yield from self.close(at, leaving=_AFTER_A_CHANGE)

    def close_if_resting(self, seen: float, at: float) -> Iterator[SetEvent]:
        """`seen` is how far the counter has looked."""
        if self._in_set:
            last = self._recent[-1]
            soonest = seen - _PERIODS_TO_SHOW * last.period - _SECONDS_TO_SHOW
            if self._follow_rests([last._replace(start=soonest, end=soonest + last.period)])[0]:
                yield from self.close(at)

    def close(self, at: float, leaving: int = 0) -> Iterator[SetEvent]:
        """The last repetitions may be left to the next set."""
        if not self._in_set:
            return
        last, *left = list(self._recent)[-1 - leaving :]
        seconds_left = sum(done.end - done.start for done in left)
        count, seconds = self._in_set - leaving, self._seconds - seconds_left
        tempo = tempo_of(count, seconds)
        self.closed += 1
        yield SetEvent(self.closed, count, round(self._start, 3), round(last.end, 3), at, tempo)
        self._in_set, self._seconds = leaving, seconds_left
        self._start = left[0].start if left else 0.0

    def _follow_rests(self, new: list[Done]) -> list[bool]:
        parts = split_at_rests(_spans([*self._recent, *new]))
        return [not i for part in parts for i in range(len(part))][len(self._recent) :]

    def _action_has_changed(self, clip: Clip) -> bool:
        shown = [done for done in self._recent if done.start >= clip.span[0]][-self._in_set :]
        changes = Movements(clip, _spans(shown)).changes(0, len(shown))
        return len(shown) - _AFTER_A_CHANGE in changes


def _spans(repetitions: Sequence[Done]) -> Floats:
    return np.array([(done.start, done.end) for done in repetitions]).reshape(-1, 2)
