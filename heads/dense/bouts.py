"""From a path through the periods to bouts of repetitions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from data.records import TimeRange
from heads.dense.path import PeriodPath
from heads.dense.phase import lock_phase, turning_point
from heads.dense.scoring import Rhythms
from heads.dense.tokens import EvenTokens
from heads.inputs.targets import Floats

DONE = 0.7  # of a repetition makes it count
_LONE = 0.5  # is enough for one between two rests, into which its slow ends fade
_ORIGINS = 12  # phases that are tried as the start of a repetition


@dataclass(frozen=True)
class Bout:
    """Repetitions without a pause, from the tick `first` of `tokens` on."""

    tokens: EvenTokens
    first: int
    phase: Floats  # cycles done by each tick's edge
    support: float  # the mean probability of its periods

    @property
    def times(self) -> Floats:
        """The ticks' edges, in seconds."""
        return self.tokens.times(self.first, self.first + len(self.phase) - 1)

    @property
    def cycles(self) -> float:
        return float(self.phase[-1])

    @property
    def count(self) -> int:
        return 1 if _LONE <= self.cycles < DONE else int(self.cycles + 1 - DONE)

    @property
    def period(self) -> float:
        """In seconds."""
        return (len(self.phase) - 1) * self.tokens.tick / self.cycles

    def spans(self, first_cycle: TimeRange | None = None) -> Floats:
        """[count, 2]: whole cycles, in step with the marked one or else from a turning point."""
        times, spare = self.times, self.cycles - self.count
        if first_cycle and times[0] < np.mean(first_cycle) < times[-1]:
            marked = float(np.interp(first_cycle[0], times, self.phase))
            origin = marked - round(marked - spare / 2)
        else:
            origins = np.linspace(0, spare, _ORIGINS)
            origin = turning_point(self.tokens, self.first, self.phase, origins)
        bounds = np.interp(origin + np.arange(self.count + 1), self.phase, times)
        return np.column_stack([bounds[:-1], bounds[1:]])


def bouts_along(path: PeriodPath, rhythms: Rhythms) -> Iterator[Bout]:
    """Those that hold a repetition."""
    steps, support = rhythms.steps, path.support()
    running = np.append(0, np.cumsum(path.rates() * np.diff(steps)))
    for start, stop in path.runs():
        first, last = round(steps[start]), round(steps[stop])
        phase = np.interp(np.arange(first, last + 1), steps, running)
        phase = lock_phase(rhythms.tokens, first, phase - phase[0])
        bout = Bout(rhythms.tokens, first, phase, float(support[start:stop].mean()))
        if bout.count:
            yield bout


def density_of(bouts: list[Bout], edges: Floats) -> Floats:
    """Cycles in each span. Unfinished ones add to the sum only so far that it rounds right."""
    density = np.zeros(len(edges) - 1)
    for bout in bouts:
        times = bout.times
        low, high = np.searchsorted(edges, times[[0, -1]])
        low = max(low - 1, 0)
        density[low:high] += np.diff(np.interp(edges[low : high + 1], times, bout.phase))
    count, cycles = sum(bout.count for bout in bouts), density.sum()
    return density * np.clip(cycles, count - 0.49, count + 0.49) / max(cycles, 1e-9)
