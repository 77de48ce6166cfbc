"""From looks, which may disagree, to repetitions that are announced once and for good.

Every look recounts all that has not been settled. If it finds more than was announced, the rest
is announced. If it finds fewer, the next repetitions make up for those. So errors at a window's
newest edge, where the counter knows least, do not add up.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from data.sets import is_rest
from heads.dense.segments import DONE, Segment
from heads.inputs.targets import Floats
from workflows.streaming.looks import Look

_FAINT = 0.3  # support that says nothing
# A tempo is believed after so many cycles and seconds, each weighed by its support beyond that.
_CYCLES, _SECONDS = 2.0, 1.2
_CLEAR = 0.7  # support with which a single repetition takes up a known tempo again
_REMEMBERED = 60.0  # seconds for which a tempo stays known, and a doubtful repetition is kept
_SAME_TEMPO = 1.5  # the greatest ratio of periods
_ENDED = 0.5  # seconds of pause, before which a segment may only seem to have ended


class Done(NamedTuple):
    start: float
    end: float
    period: float  # that of its segment,
    support: float  # as is this


class Tally:
    def __init__(self) -> None:
        self._settled = -math.inf
        self._carried = 0.0  # the part of a cycle that was done by then
        self._doubtful: list[Done] = []  # settled, but not announced
        self._ahead = 0  # announced, but not settled
        self._last = Done(-math.inf, -math.inf, 1.0, 0.0)
        self.expected = math.inf  # when the next repetition should end

    def update(self, look: Look, is_final: bool = False) -> list[Done]:
        """The repetitions to announce now. A final look is believed, as `predict`'s is."""
        segments = [segment for segment in look.segments if segment.times[-1] > self._settled]
        believed = [segment for segment in segments if is_final or self._believes(segment, look)]
        running = [b for b in segments if not is_final and look.now - b.times[-1] <= _ENDED][-1:]
        found: list[Done] = []
        until = self._last.end
        for segment in believed:
            if segment.times[0] >= until:  # It owes nothing for what was announced before it.
                self._ahead, until = min(self._ahead, len(found)), math.inf
            has_ended = not any(segment is other for other in running)
            found += _without_strides(self._done_in(segment, has_ended), look)
        new = found[self._ahead :]
        self._ahead += len(new)
        if new:
            new = self._in_turn(self._vouched_for_by(new[0]) + new)
        self.expected = min(
            (look.now + (1 - self._phase(segment)[-1] % 1) * segment.period for segment in running),
            default=math.inf,
        )
        self._settle(segments, look)
        return new

    def _believes(self, segment: Segment, look: Look) -> bool:
        last, pause = self._last, segment.times[0] - self._last.end
        is_known = _same_tempo(segment.period, last.period) and pause < _REMEMBERED
        if pause < 0 or (
            is_known and (segment.support >= _CLEAR or not is_rest(pause, last.period))
        ):
            return True
        alike = [other for other in look.segments if _same_tempo(segment.period, other.period)]
        cycles = np.array([other.cycles * (other.support - _FAINT) for other in alike])
        seconds = cycles @ [other.period for other in alike]
        return bool(cycles.sum() >= _CYCLES and seconds >= _SECONDS)

    def _vouched_for_by(self, first: Done) -> list[Done]:
        """Doubtful repetitions that lead up to a believed one, or clearly share its tempo."""
        vouched = [first]
        while self._doubtful:
            done = self._doubtful.pop()
            leads_up = not is_rest(vouched[0].start - done.end, done.period)
            if _same_tempo(done.period, first.period) and (leads_up or done.support >= _CLEAR):
                vouched.insert(0, done)
        return vouched[:-1]

    def _in_turn(self, new: list[Done]) -> list[Done]:
        """Start none before the last has ended. Any that were missed share the next one's time."""
        placed: list[Done] = []
        waiting = 0
        for number, done in enumerate(new, start=1):
            waiting, until = waiting + 1, self._last.end
            if done.end - until > done.period / 2 or number == len(new):
                bounds = np.linspace(max(done.start, until), max(done.end, until), waiting + 1)
                spans = itertools.pairwise(bounds.tolist())
                placed += [done._replace(start=start, end=end) for start, end in spans]
                waiting, self._last = 0, placed[-1]
        return placed

    def _settle(self, segments: list[Segment], look: Look) -> None:
        if (time := look.settled) <= self._settled:
            return
        carried = 0.0
        for segment in (segment for segment in segments if segment.times[0] < time):
            has_ended = segment.times[-1] <= time
            settled = [done for done in self._done_in(segment, has_ended) if done.end <= time]
            if not has_ended:
                carried = np.interp(time, segment.times, self._phase(segment)) - len(settled)
            settled = _without_strides(settled, look)
            self._doubtful += [d for d in settled[self._ahead :] if d.end > self._last.end]
            self._ahead = max(self._ahead - len(settled), 0)
        if self._last.end < time - self._last.period:
            self._ahead = 0
        self._doubtful = [done for done in self._doubtful if done.end > time - _REMEMBERED]
        self._settled, self._carried = time, carried

    def _done_in(self, segment: Segment, has_ended: bool) -> list[Done]:
        phase = self._phase(segment)
        count = int(phase[-1] + (1 - DONE if has_ended else 0))
        bounds = np.interp(np.arange(count + 1), phase, segment.times).tolist()
        return [Done(*span, segment.period, segment.support) for span in itertools.pairwise(bounds)]

    def _phase(self, segment: Segment) -> Floats:
        """Cycles since the last that was settled."""
        if segment.times[0] >= self._settled:
            return segment.phase
        return (
            segment.phase - np.interp(self._settled, segment.times, segment.phase) + self._carried
        )


def _without_strides(cycles: list[Done], look: Look) -> list[Done]:
    def is_stride(middle: float) -> bool:
        return any(start <= middle < end for start, end in look.strides)

    return [done for done in cycles if not is_stride((done.start + done.end) / 2)]


def _same_tempo(period: float, other: float) -> bool:
    return max(period, other) <= _SAME_TEMPO * min(period, other)
