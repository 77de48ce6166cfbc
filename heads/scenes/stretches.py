"""The counts of a subject's stretches of video, joined into one count and split into sets."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from data.prediction import Alternative
from data.sets import SetSpans, split_at_rests
from heads.base import Count
from heads.dense.confidence import SURE
from heads.inputs.targets import Floats, repetitions_from


@dataclass(frozen=True)
class Stretch:
    """The count of a part of a video that holds one action."""

    count: Count
    action: int | None = None  # The same number marks the same action.
    # The spans of the cycles that are walking. They are not in the count.
    strides: Floats = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def spans(self) -> Floats:
        count = self.count
        if count.repetitions is None:
            return repetitions_from(count.density, count.edges, count.whole)
        return count.repetitions


def joined(stretches: list[Stretch], time_scale: float = 1) -> Count:
    """Join stretches that follow one another.

    Times in messages and in alternatives are divided by `time_scale`.
    """
    counts = [_with_placed_alternatives(stretch.count, time_scale) for stretch in stretches]
    if len(counts) == 1:
        return counts[0]
    spans = np.concatenate([stretch.spans for stretch in stretches])
    density = np.concatenate([count.density for count in counts])
    # Each stretch's unfinished repetition must not add up to a whole one.
    density *= np.clip(density.sum(), len(spans) - 0.49, len(spans) + 0.49) / (density.sum() or 1)
    edges = np.concatenate([counts[0].edges[:1], *(count.edges[1:] for count in counts)])
    judged = [count for count in counts if count.whole] or counts
    confidences = [count.confidence for count in judged if count.confidence is not None]
    doubtful = sorted(judged, key=lambda count: count.confidence or 0)

    def when(count: Count) -> str:
        start, end = count.edges[[0, -1]] / time_scale
        return f" ({start:.0f}s to {end:.0f}s)" if judged[1:] else ""

    alternatives = [
        replace(
            other, count=len(spans) - count.whole + other.count, reason=other.reason + when(count)
        )
        for count in doubtful
        for other in count.alternatives
    ]
    strides = np.concatenate([stretch.strides for stretch in stretches])
    if len(strides):
        alternatives.insert(0, _with_strides(spans / time_scale, strides / time_scale))
    doubt = next((count.doubt + when(count) for count in doubtful if count.doubt), None)
    confidence = round(math.prod(confidences), 3) if confidences else None
    if not doubt and confidence is not None and confidence < SURE:
        doubt = "over several sets, a few repetitions may be missed or added"
    return Count(density, edges, spans, confidence, doubt, tuple(alternatives[:2]))


def sets_of(stretches: list[Stretch]) -> Iterator[SetSpans]:
    """A set ends at a rest, or where the action changes."""
    counted = (stretch for stretch in stretches if stretch.count.whole)
    for action, group in itertools.groupby(counted, lambda stretch: stretch.action):
        alike = list(group)
        spans = np.concatenate([stretch.spans for stretch in alike])
        # Each repetition gets an equal factor, so the sets' confidences multiply to the count's.
        shares = np.concatenate([_shares_of_confidence(stretch.count) for stretch in alike])
        for part in split_at_rests(spans):
            confidence = round(float(shares[part].prod()), 3)
            yield SetSpans(
                spans[part], action, None, None if math.isnan(confidence) else confidence
            )


def _with_strides(spans: Floats, strides: Floats) -> Alternative:
    """The count with the walking in it."""
    start, end = float(strides[0, 0]), float(strides[-1, 1])
    between = spans[(spans[:, 0] >= start) & (spans[:, 0] < end)]
    both = np.sort(np.concatenate([between, strides]), axis=0)
    reason = "if the repetitions that cross the picture count too"
    return Alternative(len(spans) + len(strides), reason, (start, end), both)


def _with_placed_alternatives(count: Count, time_scale: float) -> Count:
    start, end = (count.edges[[0, -1]] / time_scale).tolist()
    placed = []
    for other in count.alternatives:
        spans = None if other.repetitions is None else other.repetitions / time_scale
        placed.append(replace(other, span=(start, end), repetitions=spans))
    return replace(count, alternatives=tuple(placed))


def _shares_of_confidence(count: Count) -> Floats:
    confidence = math.nan if count.confidence is None else count.confidence
    return np.full(count.whole, confidence ** (1 / count.whole))
