"""Counting one subject's video in parts that hold one action each, and applying hints to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from data.prediction import Alternative
from heads.base import Count
from heads.inputs.targets import Floats, density_target
from heads.scenes.changes import SHORTEST, SIDE, Series, find_series, find_shots
from heads.scenes.clips import Clip, CountClip, TimeRange, Vectors
from heads.scenes.movements import (
    change_between,
    is_same_action,
    is_same_in_any_view,
    movement_of,
    single_movement,
)
from heads.scenes.stretches import Stretch

_ROUNDS = 2  # of splitting: a part that is counted again may show what the whole did not


@dataclass(frozen=True)
class _Part:
    clip: Clip
    count: Count
    strides: Floats = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def spans(self) -> Floats:
        return Stretch(self.count).spans

    @property
    def period(self) -> float:
        return float(np.median(np.diff(self.spans)))

    def typical_movements(self) -> list[Vectors]:
        first = max(self.count.whole - SIDE, 0) // 2
        return [movement_of(self.clip, span) for span in self.spans[first : first + SIDE]]


class Actions:
    """The parts cover the clip. Those in which nothing repeats have no action."""

    def __init__(self, count: CountClip, clip: Clip, repeats: bool) -> None:
        self._count = count
        shots = find_shots(clip)
        parts = self._by_shot(clip, shots, repeats and not shots[1:])
        if shots[1:] and not any(part.count.whole for part in parts):
            whole = self._counted(clip, repeats=repeats)  # The repetitions may span the cuts.
            parts = [whole] if whole.count.whole else parts
        if shots[1:]:
            parts = _with_single_repetitions(parts)
        for _ in range(_ROUNDS):
            parts = [piece for part in parts for piece in self._by_action(part)]
        self._parts = parts

    def stretches(self, hints: Sequence[TimeRange] = ()) -> list[Stretch]:
        """Each hint changes the count of the action that it marks, wherever that is done."""
        marked = [piece for part in self._parts for piece in self._by_hint(part, hints)]
        actions = _number_actions([part for part, _ in marked])
        parts, factors = [], dict[int, float]()
        for (part, hint), action in zip(marked, actions, strict=True):
            parts.append(self._counted(part.clip, hint) if hint else part)
            if hint and part.count.whole and parts[-1].count.whole:
                factors.setdefault(action, _whole_factor(parts[-1].period / part.period))
        for i, ((part, hint), action) in enumerate(zip(marked, actions, strict=True)):
            if not hint and (factor := factors.get(action, 1)) != 1:
                start = float(part.spans[0, 0])
                parts[i] = self._counted(part.clip, (start, start + factor * part.period))
        pairs = zip(parts, actions, strict=True)
        return [Stretch(part.count, action, part.strides) for part, action in pairs]

    def _counted(self, clip: Clip, hint: TimeRange | None = None, repeats: bool = False) -> _Part:
        return _Part(clip, self._count(clip, hint, repeats))

    def _by_shot(self, clip: Clip, shots: list[tuple[int, int]], repeats: bool) -> list[_Part]:
        """Count each shot. What lies between them is a still."""
        parts = []
        for ends in pairwise(np.unique([0, *np.ravel(shots), len(clip)]).tolist()):
            piece = clip.tokens(*ends)
            is_shot = ends in shots
            parts.append(self._counted(piece, None, repeats) if is_shot else _uncounted(piece))
        return parts

    def _by_action(self, part: _Part) -> Iterator[_Part]:
        """Count each action again by itself, so that it has its own phase and confidence."""
        clip, spans = part.clip, part.spans
        series = find_series(clip, spans)
        if len(series) < 2:
            yield part
            return
        changes = [_change_at(clip, spans, *two) for two in pairwise(series)]
        bounds = np.maximum.accumulate([0, *changes, len(clip)])
        for one, (first, last) in zip(series, pairwise(bounds), strict=True):
            piece = clip.tokens(first, last)
            if one.is_walk:
                yield _Part(piece, _uncounted(piece).count, spans[one.first : one.last])
            elif len(piece):
                alone = self._counted(piece)
                # If the piece alone shows too little, a cycle that the whole showed is its hint.
                start, end = spans[(one.first + one.last) // 2].tolist()
                yield alone if alone.count.whole > 1 else self._counted(piece, (start, end))

    def _by_hint(
        self, part: _Part, hints: Sequence[TimeRange]
    ) -> Iterator[tuple[_Part, TimeRange | None]]:
        """Pair a part with its hint. Hints on different movements split it between them."""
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


def _uncounted(clip: Clip) -> _Part:
    return _Part(clip, Count(np.zeros(len(clip)), clip.edges, np.empty((0, 2))))


def _with_single_repetitions(parts: list[_Part]) -> list[_Part]:
    """Count a shot's only movement, where another shot shows the same one.

    The network cannot do so, because nothing repeats within that shot.
    """
    singles, movements = {}, {}
    for index, part in enumerate(parts):
        if part.count.whole:
            movements[index] = part.typical_movements()[0]
        elif (span := single_movement(part.clip)) and span[1] - span[0] >= SHORTEST / 2:
            singles[index], movements[index] = span, movement_of(part.clip, span)
    parts, channels = list(parts), parts[0].clip.features.shape[-1]
    for index, span in singles.items():
        others = (movement for i, movement in movements.items() if i != index)
        if any(is_same_in_any_view(movements[index], other, channels) for other in others):
            clip, spans = parts[index].clip, np.array([span])
            density = density_target(clip.edges, spans, 1)
            without = Alternative(0, "if a single movement is not a repetition", None, spans[:0])
            count = replace(parts[index].count, density=density, repetitions=spans)
            parts[index] = _Part(clip, replace(count, doubt=None, alternatives=(without,)))
    return parts


def _change_at(clip: Clip, spans: Floats, before: Series, after: Series) -> int:
    """The token at which one series gives way to the next."""
    at = after.first
    if before.is_walk != after.is_walk:  # A walk has no steady look to compare tokens with.
        return int(clip.token_at(spans[at - 1, 1] if before.is_walk else spans[at, 0]))
    # The two repetitions at the change may each hold some of both actions.
    return change_between(clip, spans[at - 2], spans[at + 1])


def _number_actions(parts: Sequence[_Part]) -> list[int]:
    """Give each part the index of the first part that shows the same action."""
    known: dict[int, list[Vectors]] = {}
    actions = []
    for index, part in enumerate(parts):
        movements = part.typical_movements()
        alike = (i for i, other in known.items() if movements and is_same_action(movements, other))
        actions.append(next(alike, index))
        if movements:
            known.setdefault(actions[-1], movements)
    return actions


def _whole_factor(ratio: float) -> float:
    return round(ratio) if ratio >= 1 else 1 / round(1 / ratio)
