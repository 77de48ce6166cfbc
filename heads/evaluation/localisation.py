"""Whether the repetitions that were found are the ones that were labelled."""

import bisect
from collections.abc import Sequence

import msgspec
import numpy as np

from data.records import TimeRange, Video

_OVERLAP = 0.5  # intersection over union


class Localisation(msgspec.Struct, frozen=True):
    """Pooled over all repetitions of the videos whose cycles are labelled, or whose count is 0."""

    f1: float
    precision: float  # 0 if nothing was found
    recall: float
    boundary_error: float | None  # of a matched start or end, on average, in labelled cycles
    boundary_seconds: float | None
    videos: int


def localise(videos: Sequence[Video], found: Sequence[Sequence[TimeRange]]) -> Localisation | None:
    """`found` holds each video's repetitions, in seconds. None if no cycle is labelled."""
    known = [
        (_cycles(video), spans)
        for video, spans in zip(videos, found, strict=True)
        if _cycles(video) or video.labels.truth == 0
    ]
    labelled, predicted = (sum(len(video[side]) for video in known) for side in (0, 1))
    if not labelled:
        return None
    pairs = np.reshape([pair for video in known for pair in match(*video)], (-1, 2, 2))
    seconds = np.abs(pairs[:, 0] - pairs[:, 1]).mean(axis=1)
    cycles = seconds / np.ptp(pairs[:, 0], axis=1)
    return Localisation(
        f1=2 * len(pairs) / (labelled + predicted),
        precision=len(pairs) / max(predicted, 1),
        recall=len(pairs) / labelled,
        boundary_error=float(cycles.mean()) if len(pairs) else None,
        boundary_seconds=float(seconds.mean()) if len(pairs) else None,
        videos=len(known),
    )


def match(
    labelled: Sequence[TimeRange], found: Sequence[TimeRange]
) -> list[tuple[TimeRange, TimeRange]]:
    """Pair labelled and found repetitions one to one, starting with the largest overlap."""
    found = sorted(found, key=sum)
    middles, candidates = [sum(span) / 2 for span in found], []
    for i, cycle in enumerate(labelled):
        # A span that is half covered by the cycle has its middle in it.
        near = range(bisect.bisect_left(middles, cycle[0]), bisect.bisect_right(middles, cycle[1]))
        candidates += [(_overlap(cycle, found[j]), i, j) for j in near]
    pairs, taken = {}, set()
    for overlap, i, j in sorted(candidates, reverse=True):
        if overlap >= _OVERLAP and i not in pairs and j not in taken:
            pairs[i] = labelled[i], found[j]
            taken.add(j)
    return list(pairs.values())


def _overlap(one: TimeRange, other: TimeRange) -> float:
    return (min(one[1], other[1]) - max(one[0], other[0])) / (max(*one, *other) - min(*one, *other))


def _cycles(video: Video) -> list[TimeRange]:
    """The labelled cycles in seconds, without the empty ones that some benchmarks have."""
    spans = [cycle for cycle in video.labels.cycles if cycle[0] < cycle[1]]
    return [*map(tuple, video.timeline.time_of(spans).tolist())] if spans else []
