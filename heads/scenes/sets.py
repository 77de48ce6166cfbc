"""From one subject's repetitions to its sets."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from data.records import Crop
from heads.base import Alternative, Count
from heads.inputs.targets import Floats, repetitions_from
from heads.scenes.records import Repetition, Set, Subject

_SHORTEST_REST = 1.5  # seconds
_OVER_USUAL = 2.5  # Where every repetition is followed by a pause, a rest is so many times as long.
_FEWEST_PAUSES = 3  # that make pausing usual


@dataclass(frozen=True)
class Stretch:
    """The count of a part of a video that holds one action."""

    count: Count
    action: int | None = None  # The same number marks the same action.

    @property
    def spans(self) -> Floats:
        count = self.count
        if count.repetitions is None:
            return repetitions_from(count.density, count.edges, count.whole)
        return count.repetitions


def is_rest(gap: float, period: float) -> bool:
    """Whether a pause between repetitions ends a set. Both are in seconds."""
    return gap >= max(_SHORTEST_REST, period)


def split_at_rests(spans: Floats) -> list[Floats]:
    return np.split(spans, _rests_in(spans)) if len(spans) else []


def joined(stretches: list[Stretch]) -> Count:
    """One count of a subject's stretches, which follow one another."""
    if len(stretches) == 1:
        return stretches[0].count
    counts = [stretch.count for stretch in stretches]
    spans = np.concatenate([stretch.spans for stretch in stretches])
    density = np.concatenate([count.density for count in counts])
    # Each stretch's unfinished repetition must not add up to a whole one.
    density *= np.clip(density.sum(), len(spans) - 0.49, len(spans) + 0.49) / (density.sum() or 1)
    edges = np.concatenate([counts[0].edges[:1], *(count.edges[1:] for count in counts)])
    judged = [count for count in counts if count.whole] or counts
    confidences = [count.confidence for count in judged if count.confidence is not None]
    doubtful = sorted(judged, key=lambda count: count.confidence or 0)
    alternatives = [
        Alternative(len(spans) - count.whole + other.count, other.reason + _when(count, judged))
        for count in doubtful
        for other in count.alternatives
    ]
    doubt = next((count.doubt + _when(count, judged) for count in doubtful if count.doubt), None)
    confidence = round(math.prod(confidences), 3) if confidences else None
    return Count(density, edges, spans, confidence, doubt, tuple(alternatives[:2]))


def describe_subject(
    stretches: list[Stretch], confidence: float | None, region: Crop | None
) -> Subject:
    parts = list(_sets_of(stretches))
    actions = list(dict.fromkeys(action for action, _, _ in parts))
    sets, repetitions, totals = [], [], Counter[int | None]()
    for number, (action, spans, sure) in enumerate(parts, start=1):
        start, end = spans[0, 0].item(), spans[-1, 1].item()
        rest = round(parts[number][1][0, 0].item() - end, 3) if parts[number:] else None
        name = None if action is None else _letters(actions.index(action))
        sets.append(
            Set(round(start, 3), round(end, 3), len(spans), _tempo([spans]), sure, rest, name)
        )
        repetitions += [
            Repetition(round(first, 3), round(last, 3), round(last - first, 3), number)
            for first, last in spans.tolist()
        ]
        totals[action] += len(spans)
    main = max(totals, key=totals.__getitem__, default=None)
    tempo = _tempo([spans for action, spans, _ in parts if action == main])
    return Subject(region, len(repetitions), sets, tempo, confidence, repetitions)


def _sets_of(stretches: list[Stretch]) -> Iterator[tuple[int | None, Floats, float | None]]:
    """Each set's action, repetitions and confidence."""
    counted = (stretch for stretch in stretches if stretch.count.whole)
    for action, group in itertools.groupby(counted, lambda stretch: stretch.action):
        alike = list(group)
        spans = np.concatenate([stretch.spans for stretch in alike])
        # A count's repetitions share its doubt evenly, so the sets' confidences multiply to it.
        shares = np.concatenate([_shares_of_confidence(stretch.count) for stretch in alike])
        for part in np.split(np.arange(len(spans)), _rests_in(spans)):
            confidence = round(float(shares[part].prod()), 3)
            yield action, spans[part], None if math.isnan(confidence) else confidence


def _rests_in(spans: Floats) -> list[int]:
    """The repetitions that follow a rest."""
    gaps, period = spans[1:, 0] - spans[:-1, 1], float(np.median(np.diff(spans)))
    usual = np.median(gaps) if len(gaps) >= _FEWEST_PAUSES else 0
    return [i for i, gap in enumerate(gaps, 1) if is_rest(gap, max(period, _OVER_USUAL * usual))]


def _tempo(sets: list[Floats]) -> float | None:
    durations = np.diff(np.concatenate([np.empty((0, 2)), *sets]))
    return round(60 / float(durations.mean()), 1) if durations.sum() > 0 else None


def _shares_of_confidence(count: Count) -> Floats:
    confidence = math.nan if count.confidence is None else count.confidence
    return np.full(count.whole, confidence ** (1 / count.whole))


def _when(count: Count, among: list[Count]) -> str:
    return f" ({count.edges[0]:.0f}s to {count.edges[-1]:.0f}s)" if among[1:] else ""


def _letters(index: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    before, last = divmod(index, len(string.ascii_uppercase))
    return (_letters(before - 1) if before else "") + string.ascii_uppercase[last]
