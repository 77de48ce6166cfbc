"""Cut a path through the periods into segments: stretches of repetitions without a pause."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from data.records import TimeRange
from heads.dense.period_path import PeriodPath
from heads.dense.period_scores import PeriodScores
from heads.dense.phase import lock_phase, turning_point
from heads.dense.resampling import ResampledFeatures
from heads.inputs.targets import Floats

DONE = 0.7  # A repetition counts once this share of it is done.
_LONE = (
    0.5  # This share is enough between two rests, because its slow start and end look like rest.
)
_ORIGINS = 12  # phases that are tried as the start of a repetition


@dataclass(frozen=True)
class Segment:
    """Repetitions without a pause, which start at the sample `first` of `features`."""

    features: ResampledFeatures
    first: int
    phase: Floats  # cycles done by each sample's edge
    support: float  # the mean probability of its periods

    @property
    def times(self) -> Floats:
        """The samples' edges, in seconds."""
        return self.features.times(self.first, self.first + len(self.phase) - 1)

    @property
    def cycles(self) -> float:
        return float(self.phase[-1])

    @property
    def count(self) -> int:
        return 1 if _LONE <= self.cycles < DONE else int(self.cycles + 1 - DONE)

    @property
    def period(self) -> float:
        """In seconds."""
        return (len(self.phase) - 1) * self.features.interval / self.cycles

    def spans(self, first_cycle: TimeRange | None = None) -> Floats:
        """[count, 2]: whole cycles, in step with the marked one or else from a turning point."""
        times, spare = self.times, self.cycles - self.count
        if first_cycle and times[0] < np.mean(first_cycle) < times[-1]:
            marked = float(np.interp(first_cycle[0], times, self.phase))
            origin = marked - round(marked - spare / 2)
        else:
            origins = np.linspace(0, spare, _ORIGINS)
            origin = turning_point(self.features, self.first, self.phase, origins)
        bounds = np.interp(origin + np.arange(self.count + 1), self.phase, times)
        return np.column_stack([bounds[:-1], bounds[1:]])


def segments_along(path: PeriodPath, scores: PeriodScores) -> Iterator[Segment]:
    """Yield the path's segments that hold at least one repetition."""
    steps, support = scores.steps, path.support()
    running = np.append(0, np.cumsum(path.rates() * np.diff(steps)))
    for start, stop in path.runs():
        first, last = round(steps[start]), round(steps[stop])
        phase = np.interp(np.arange(first, last + 1), steps, running)
        phase = lock_phase(scores.features, first, phase - phase[0])
        segment = Segment(scores.features, first, phase, float(support[start:stop].mean()))
        if segment.count:
            yield segment


def density_of(segments: list[Segment], edges: Floats) -> Floats:
    """The cycles between each pair of edges, scaled so that their sum rounds to the count."""
    density = np.zeros(len(edges) - 1)
    for segment in segments:
        times = segment.times
        low, high = np.searchsorted(edges, times[[0, -1]])
        low = max(low - 1, 0)
        density[low:high] += np.diff(np.interp(edges[low : high + 1], times, segment.phase))
    count, cycles = sum(segment.count for segment in segments), density.sum()
    return density * np.clip(cycles, count - 0.49, count + 0.49) / max(cycles, 1e-9)
