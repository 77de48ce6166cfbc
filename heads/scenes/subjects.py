"""Deciding which clusters of cells are subjects, and counting each of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from data.grids import Pooling
from heads.base import Count
from heads.dense.classifier import log_odds
from heads.dense.confidence import SURE
from heads.inputs.targets import Floats
from heads.scenes.actions import Actions
from heads.scenes.clips import Clip, CountClip, TimeRange
from heads.scenes.regions import Box, CellRhythms, Cluster, Track, clip_in
from heads.scenes.stretches import Stretch, joined

_TOGETHER = 1.7  # cycles that the slower of two subjects does while the other repeats too
_SLIP = 0.5  # cycles by which two subjects drift apart in that time
_MULTIPLES = {1: 0, 2: 0.25, 1 / 2: 0.3, 3: 0.4}  # of a cycle that a hint may mark, and their costs
_FINEST_GRID = 7
_PART_GRID = 4  # for a part of the cells. The pose embedding suits only whole pictures, at 3x3.
# A subject with no count is encoded by itself if it takes up less of the picture, or crosses more.
_SMALL, _FAR = 0.15, 0.4
_CLEARER = 0.1  # The count of a clearer view is kept even if it is less confident by this much.

T = TypeVar("T")
# It encodes what a track shows, if the video is at hand.
EncodeTrack = Callable[[Track], Clip | None]


@dataclass(frozen=True)
class CountedSubject:
    box: Box
    stretches: list[Stretch]


@dataclass(frozen=True)
class Scene:
    """A video to count."""

    count: CountClip
    clip: Clip
    fine: Clip  # the same on the finest grid that there is
    pooling: Pooling  # that leads to the head's grid
    repeats: bool = False
    encode: EncodeTrack = lambda track: None
    # The video without its camera's sway, if that is worth encoding for a given doubt.
    steadied: Callable[[float], Clip | None] = lambda doubt: None

    def subjects(self, hints: Sequence[TimeRange] = ()) -> list[CountedSubject]:
        """At least one. The first is the one that a hint marks, or else the most prominent."""
        whole = Actions(self.count, self.clip.pooled(*self.pooling), self.repeats)
        if self.fine.grid == 1:
            return [CountedSubject(Box(), whole.stretches(hints))]
        cells = CellRhythms(self.fine.pooled(_FINEST_GRID))
        clusters = cells.clusters()
        if found := self._tracked(cells, clusters):
            subjects = [(track.extent, actions) for track, actions in found]
            return _with_hints(subjects, hints, _total(whole).whole)

        track = cells.track_of_all()
        best = self._with_second_try(whole, track if clusters else None)
        return [CountedSubject(track.extent, best.stretches(hints))]

    def _with_second_try(self, first: Actions, rhythm: Track | None) -> Actions:
        """Encode a doubtful video again: steadied if its camera sways, or else as a close-up."""
        count = _total(first)
        doubt = 1 - (count.confidence or 0) ** (1 / count.whole) if count.whole else 1
        clip = self.steadied(doubt)
        if clip is None and not count.whole and rhythm and _is_hard_to_see(rhythm):
            clip = self.encode(rhythm)
        if clip is None:
            return first
        return _surer(first, Actions(self.count, clip.pooled(*self.pooling), self.repeats))

    def _tracked(self, cells: CellRhythms, clusters: list[Cluster]) -> list[tuple[Track, Actions]]:
        """The clusters that repeat together, each at its own tempo, if there are several."""
        if len(clusters) < 2:
            return []
        # A first test, on their own cells, needs no encoding.
        counted = [(one, self.count(cells.clip_of(one, _PART_GRID))) for one in clusters]
        likely = [(one, count) for one, count in counted if _is_likely(one, count)]
        separate = [one for one, _ in _independent(likely, lambda pair: pair[1])]
        if len(separate) < 2:
            return []
        subjects = [(track, self._actions_on(track, cells)) for track in cells.tracks(separate)]
        # The counts of the close-ups may show that two clusters have one tempo after all.
        subjects = _independent(subjects, lambda subject: _total(subject[1]))
        return subjects if subjects[1:] else []

    def _actions_on(self, track: Track, cells: CellRhythms) -> Actions:
        """Count a subject in its own cells and in a close-up, and keep the surer count."""
        own_cells = Actions(self.count, clip_in(cells.clip, track.extent, _PART_GRID), True)
        if (clip := self.encode(track)) is None:
            return own_cells
        return _surer(own_cells, Actions(self.count, clip.pooled(*self.pooling), repeats=False))


def _surer(first: Actions, clearer: Actions) -> Actions:
    """Choose between the count of a first view and that of a clearer view of the same subject."""
    one, other = _total(first), _total(clearer)
    needed = (one.confidence or 0) - _CLEARER if one.whole else SURE
    return clearer if other.whole and (other.confidence or 0) >= needed else first


def _independent(candidates: list[T], count_of: Callable[[T], Count]) -> list[T]:
    """Those that repeat at the same time as the earlier ones, each at its own tempo."""
    kept: list[tuple[T, Floats]] = []
    for candidate in candidates:
        spans = Stretch(count_of(candidate)).spans
        if len(spans) and all(_are_independent(spans, other) for _, other in kept):
            kept.append((candidate, spans))
    return [candidate for candidate, _ in kept]


def _is_hard_to_see(track: Track) -> bool:
    return bool(track.size.prod() <= _SMALL or np.ptp(track.centres, axis=0).max() >= _FAR)


def _with_hints(
    subjects: list[tuple[Box, Actions]], hints: Sequence[TimeRange], overall: int
) -> list[CountedSubject]:
    """Give each hint to the subject that it fits. `overall` is the whole picture's count."""
    counts = [_total(actions) for _, actions in subjects]
    marked = [int(np.argmin([_misfit(hint, count) for count in counts])) for hint in hints]
    order = sorted(
        range(len(subjects)), key=lambda i: ([i] != marked[:1], abs(counts[i].whole - overall) > 1)
    )
    counted = []
    for i in order:
        box, actions = subjects[i]
        own = [hint for hint, owner in zip(hints, marked, strict=True) if owner == i]
        counted.append(CountedSubject(box, actions.stretches(own)))
    return counted


def _is_likely(cluster: Cluster, count: Count) -> bool:
    """The less clearly a cluster is separate, the surer its count must be."""
    return cluster.odds + log_odds(count.confidence or 0) > 0


def _total(actions: Actions) -> Count:
    return joined(actions.stretches())


def _cycles_within(spans: Floats, times: Floats) -> Floats:
    """How many cycles are done in each of the spans `times`."""
    done = (np.arange(len(spans))[:, None] + [0, 1]).ravel()
    return np.diff(np.interp(times, spans.ravel(), done))[:, 0]


def _are_independent(one: Floats, other: Floats) -> bool:
    """Whether two series of repetitions go on at the same time, and drift apart."""
    starts, ends = (
        np.maximum(one[:, None, 0], other[:, 0]),
        np.minimum(one[:, None, 1], other[:, 1]),
    )
    shared = np.column_stack([starts[starts < ends], ends[starts < ends]])
    slow, fast = sorted(_cycles_within(spans, shared).sum() for spans in (one, other))
    return bool(slow >= _TOGETHER and fast - slow >= _SLIP)


def _misfit(hint: TimeRange, count: Count) -> float:
    if not count.whole:
        return np.inf
    cycles = max(_cycles_within(Stretch(count).spans, np.array([hint]))[0], 1e-3)
    return min(abs(np.log2(cycles / marked)) + cost for marked, cost in _MULTIPLES.items())
