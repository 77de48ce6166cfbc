"""Cut a path through the periods into segments: stretches of repetitions without a pause."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from data.records import TimeRange
from heads.dense.period_path import PeriodPath
from heads.dense.period_scores import PeriodScores
from heads.dense.phase import lock_phase, turning_point
from heads.dense.resampling import ResampledFeatures
from heads.inputs.targets import Floats

# A repetition counts once this share of it is done: where the clip cuts the action short; between
# two rests, whose slow edges look like rest; and where a last lift is held and not lowered.
_DONE, _DONE_BETWEEN_RESTS, _DONE_IF_HELD = 0.7, 0.5, 0.3
_SAME_POSE = 0.2  # of the squared distance between a cycle's two extremes
_FAST = 0.25  # cycles in a step
_STILL = 0.08  # of the squared speed at which an action moves
_ORIGINS = 12  # phases that are tried as the start of a repetition


@dataclass(frozen=True)
class Segment:
    """Repetitions without a pause, which start at the sample `first` of `features`."""

    features: ResampledFeatures
    first: int
    phase: Floats  # cycles done by each sample's edge
    support: float  # the mean probability of its periods
    steps: slice  # those of its path

    @property
    def times(self) -> Floats:
        """The samples' edges, in seconds."""
        return self.features.times(self.first, self.first + len(self.phase) - 1)

    @property
    def cycles(self) -> float:
        return float(self.phase[-1])

    @cached_property
    def enough(self) -> float:
        """The share of its last repetition that must be done for it to count."""
        if not 0 < self.first <= len(self.features) - len(self.phase):
            return _DONE
        places = np.searchsorted(self.phase[1:-1], [0, 0.5, self.cycles])
        start, far, end = self.features.at(self.first + places)
        is_held = (end - far).square().sum() < _SAME_POSE * (start - far).square().sum()
        return _DONE_IF_HELD if is_held else _DONE_BETWEEN_RESTS

    @property
    def count(self) -> int:
        if self.cycles < 1:
            return int(self.cycles >= _DONE_BETWEEN_RESTS)
        return int(self.cycles + 1 - self.enough)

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
    rates, reach, features = path.rates(), int(steps[1]), scores.features
    last = 0
    for start, stop in path.runs():
        opens, closes = round(steps[start]), round(steps[stop])
        first, end = (
            _where_rest_ends(features, *edge, reach) for edge in ((opens, 1), (closes, -1))
        )
        if rates[start:stop].mean() * reach < _FAST:  # A slow start looks like rest, and is kept.
            first, end = min(first, opens), max(end, closes)
        first = max(first, last)
        last = max(end, first + 1)
        owners = np.searchsorted(steps, np.arange(first, last) + 0.5).clip(start + 1, stop) - 1
        phase = lock_phase(features, first, np.append(0, rates[owners].cumsum()))
        own = slice(start, stop)
        segment = Segment(features, first, phase, float(support[own].mean()), own)
        if segment.count:
            yield segment


def _where_rest_ends(features: ResampledFeatures, edge: int, inwards: int, reach: int) -> int:
    """Move a segment's edge by up to `reach` samples, to where a still rest meets the action.

    A step is a fifth of a second, which is too coarse for a fast action with halts.
    """
    if not 2 * reach <= edge <= len(features) - 2 * reach:
        return edge
    around = features.window(edge - 2 * reach, edge + 2 * reach).flatten(1).numpy()[::inwards]
    speeds = np.square(np.diff(around, axis=0)).sum(1)
    is_moving = speeds[reach - 1 :] > _STILL * speeds[reach:].max()
    if is_moving[0] or not is_moving.any():
        return edge
    return edge + inwards * min(int(is_moving.argmax()) - reach, reach)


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
