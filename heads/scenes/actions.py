"""One subject's video, parted into stretches that hold one action each, and counted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from heads.base import Count
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip, CountClip, TimeRange, Vectors
from heads.scenes.cuts import shots_of
from heads.scenes.movements import Movements, change_between, is_same_action, movement_of, runs_of
from heads.scenes.stretches import Stretch

_ROUNDS = 2  # of splitting: a part that is counted again may show what the whole did not
_MARGIN = 0.1  # of a repetition, which an action keeps on the side of a walk
_TYPICAL = 3  # repetitions that stand for a stretch


@dataclass(frozen=True)
class _Part:
    clip: Clip
    count: Count

    @property
    def spans(self) -> Floats:
        return Stretch(self.count).spans

    @property
    def period(self) -> float:
        return float(np.median(np.diff(self.spans)))

    def typical(self) -> list[Vectors]:
        first = max(self.count.whole - _TYPICAL, 0) // 2
        return [movement_of(self.clip, span) for span in self.spans[first : first + _TYPICAL]]


class Actions:
    """The parts cover the clip. Those in which nothing repeats have no action."""

    def __init__(self, counter: CountClip, clip: Clip, repeats: bool) -> None:
        self._counter = counter
        shots = shots_of(clip)
        parts = [self._counted(shot) for shot in shots] if shots[1:] else []
        if not any(part.count.whole for part in parts):  # The cuts may be what repeats.
            parts = [self._counted(clip, repeats=repeats)]
        for _ in range(_ROUNDS):
            parts = [piece for part in parts for piece in self._split(part)]
        self._parts = parts

    def stretches(self, hints: Sequence[TimeRange] = ()) -> list[Stretch]:
        """Each hint changes the count of the action that it marks, wherever that is done."""
        marked = [piece for part in self._parts for piece in self._one_hint_each(part, hints)]
        actions = _actions_of([part for part, _ in marked])
        counts, factors = [], dict[int, float]()
        for (part, hint), action in zip(marked, actions, strict=True):
            counts.append(self._counted(part.clip, hint) if hint else part)
            if hint and action is not None and counts[-1].count.whole:
                factors.setdefault(action, _whole_factor(counts[-1].period / part.period))
        for i, ((part, hint), action) in enumerate(zip(marked, actions, strict=True)):
            if not hint and action is not None and (factor := factors.get(action, 1)) != 1:
                start = float(part.spans[0, 0])
                counts[i] = self._counted(part.clip, (start, start + factor * part.period))
        # A hint may have found an action where none was seen.
        named = (len(marked) + i if action is None else action for i, action in enumerate(actions))
        return [Stretch(part.count, action) for part, action in zip(counts, named, strict=True)]

    def _counted(
        self, clip: Clip, first_cycle: TimeRange | None = None, repeats: bool = False
    ) -> _Part:
        return _Part(clip, self._counter(clip, first_cycle, repeats))

    def _split(self, part: _Part) -> Iterator[_Part]:
        """Each action is counted again by itself, so that it has its own phase and confidence."""
        clip, spans = part.clip, part.spans
        movements = Movements(clip, spans)
        is_stride = movements.strides()
        starts = {first for first, _ in runs_of(is_stride)}
        for first, last in runs_of(~is_stride):
            starts |= {first, *movements.changes(first, last)}
        if len(starts) < 2:
            yield part
            return
        order = sorted(starts)
        changes = [_change_at(clip, spans, is_stride, at) for at in order[1:]]
        bounds = np.maximum.accumulate([0, *changes, len(clip)])
        for start, (first, last) in zip(order, pairwise(bounds), strict=True):
            piece = clip.tokens(first, last)
            if is_stride[start]:
                yield _Part(piece, Count(np.zeros(len(piece)), piece.edges, np.empty((0, 2))))
            elif len(piece):
                yield self._counted(piece, repeats=True)

    def _one_hint_each(
        self, part: _Part, hints: Sequence[TimeRange]
    ) -> Iterator[tuple[_Part, TimeRange | None]]:
        """Two hints on unlike movements part what was taken for one action."""
        clip, (start, end) = part.clip, part.clip.span
        own = sorted(hint for hint in hints if start <= sum(hint) / 2 < end)
        kept = own[:1]
        for hint in own[1:]:
            movements = ([movement_of(clip, span)] for span in (kept[-1], hint))
            if hint[0] >= kept[-1][1] and not is_same_action(*movements):
                kept.append(hint)
        if len(kept) < 2:
            yield part, kept[0] if kept else None
            return
        bounds = [0, *(change_between(clip, *two) for two in pairwise(kept)), len(clip)]
        for hint, (first, last) in zip(kept, pairwise(bounds), strict=True):
            if first < last:
                yield self._counted(clip.tokens(first, last), hint), hint


def _change_at(clip: Clip, spans: Floats, is_stride: np.ndarray, at: int) -> int:
    """The token at which the repetitions from `at` on take over."""
    before, after = _clear_of(spans, is_stride, at - 1, -1), _clear_of(spans, is_stride, at, 1)
    change = change_between(clip, before, after)
    if is_stride[at - 1]:
        return max(change, int(clip.token_at(spans[at, 0] - _MARGIN * np.ptp(spans[at]))))
    if is_stride[at]:
        return min(change, int(clip.token_at(spans[at - 1, 1] + _MARGIN * np.ptp(spans[at - 1]))))
    return change


def _clear_of(spans: Floats, is_stride: np.ndarray, at: int, away: int) -> Floats:
    """A span that surely belongs to one side of a change. The repetition at it may hold both."""
    if is_stride[at]:
        return np.sort([spans[at].mean(), spans[at, max(away, 0)]])
    is_next_alike = 0 <= at + away < len(spans) and not is_stride[at + away]
    return spans[at + away if is_next_alike else at]


def _actions_of(parts: Sequence[_Part]) -> list[int | None]:
    """Number the parts, so that those which look alike have the same number."""
    known: list[list[Vectors]] = []
    actions: list[int | None] = []
    for part in parts:
        action = None
        if typical := part.typical():
            alike = (i for i, other in enumerate(known) if is_same_action(typical, other))
            action = next(alike, len(known))
            known += [typical] if action == len(known) else []
        actions.append(action)
    return actions


def _whole_factor(ratio: float) -> float:
    return round(ratio) if ratio >= 1 else 1 / round(1 / ratio)
