"""From one subject's repetitions to its sets."""

import string
from collections import Counter
from dataclasses import dataclass

import numpy as np

from data.records import Crop
from heads.base import Count
from heads.scenes.records import Repetition, Set, Subject
from heads.targets import Floats, repetitions_from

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
    if not len(spans):
        return []
    gaps, period = spans[1:, 0] - spans[:-1, 1], float(np.median(np.diff(spans)))
    usual = np.median(gaps) if len(gaps) >= _FEWEST_PAUSES else 0
    rests = [i for i, gap in enumerate(gaps, 1) if is_rest(gap, max(period, _OVER_USUAL * usual))]
    return np.split(spans, rests)


def describe_subject(
    stretches: list[Stretch], confidence: float | None, region: Crop | None
) -> Subject:
    parts = [(stretch, spans) for stretch in stretches for spans in split_at_rests(stretch.spans)]
    actions = list(dict.fromkeys(stretch.action for stretch, _ in parts))
    sets, repetitions, totals = [], [], Counter[int | None]()
    for number, (stretch, spans) in enumerate(parts, start=1):
        start, end = spans[0, 0].item(), spans[-1, 1].item()
        rest = round(parts[number][1][0, 0].item() - end, 3) if parts[number:] else None
        name = None if stretch.action is None else _letters(actions.index(stretch.action))
        tempo, sure = _tempo([spans]), _share_of_confidence(stretch.count, len(spans))
        sets.append(Set(round(start, 3), round(end, 3), len(spans), tempo, sure, rest, name))
        repetitions += [
            Repetition(round(first, 3), round(last, 3), round(last - first, 3), number)
            for first, last in spans.tolist()
        ]
        totals[stretch.action] += len(spans)
    main = max(totals, key=totals.__getitem__, default=None)
    tempo = _tempo([spans for stretch, spans in parts if stretch.action == main])
    return Subject(region, len(repetitions), sets, tempo, confidence, repetitions)


def _tempo(sets: list[Floats]) -> float | None:
    durations = np.diff(np.concatenate([np.empty((0, 2)), *sets]))
    return round(60 / float(durations.mean()), 1) if durations.sum() > 0 else None


def _share_of_confidence(count: Count, repetitions: int) -> float | None:
    """The sets of one count share its doubt by their size, so their confidences multiply to it."""
    if count.confidence is None:
        return None
    return round(count.confidence ** (repetitions / count.whole), 3)


def _letters(index: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    before, last = divmod(index, len(string.ascii_uppercase))
    return (_letters(before - 1) if before else "") + string.ascii_uppercase[last]
