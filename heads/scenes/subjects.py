"""Deciding which clusters and regions of cells are subjects, and counting each of them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from data.grids import Pooling
from heads.base import Count
from heads.inputs.targets import Floats
from heads.scenes.actions import Actions
from heads.scenes.clips import Clip, CountClip, TimeRange
from heads.scenes.pairs import PairSearch, Region
from heads.scenes.regions import MOST_SUBJECTS, Box, CellRhythms, Cluster, Track, clip_in
from heads.scenes.stretches import Stretch, joined

_TOGETHER = 1.7  # cycles that the slower of two subjects does while the other repeats too
_SLIP = 0.5  # cycles by which two subjects drift apart in that time
_SURE_OF_REGION = 0.6  # the confidence that the count of a seed's region needs
_SHARED = 0.4  # of the briefer one's time, in which both of a pair must repeat
_LOCKED, _LOCKED_RATE = 0.3, 0.05  # cycles in all, or for each one: a pair must drift further
_FEWEST_ON_A_SIDE = 3  # repetitions: a background often seems to repeat twice
_LONGEST_RETRIED = 60.0  # seconds: a side of a longer video is not encoded just to test it
_MULTIPLES = {1: 0, 2: 0.25, 1 / 2: 0.3, 3: 0.4}  # of a cycle that a hint may mark, and their costs
_FINEST_GRID = 7
# A subject with no count is encoded by itself if it takes up less of the picture, or crosses more.
_SMALL, _FAR = 0.15, 0.4
_SURE = 0.7  # the confidence that its count then needs
_SETTLED = 0.9  # With this confidence, the subject is not followed for a second try.
# Nor is it in a longer video that has a count. So many repetitions lower the confidence anyway.
_LONGEST_DOUBTED = 30.0  # seconds
_FOLLOWED, _FOLLOWED_ALONE = 0.7, 0.8  # what that try needs, against a count and against none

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
    follow: Callable[[], Clip | None] = lambda: None  # through a camera that follows the subject

    def subjects(self, hints: Sequence[TimeRange] = ()) -> list[CountedSubject]:
        """At least one. The first is the one that a hint marks, or else the most prominent."""
        whole = Actions(self.count, self.clip.pooled(*self.pooling), self.repeats)
        if self.fine.grid == 1:
            return [CountedSubject(Box(), whole.stretches(hints))]
        cells = CellRhythms(self.fine.pooled(_FINEST_GRID))
        clusters = cells.clusters()
        if found := self._tracked(cells, clusters) or self._pair(cells):
            subjects = [(track.extent, actions) for track, actions in found]
            return _with_hints(subjects, hints, _total(whole).whole)

        track = cells.track_of_all()
        is_hard_to_see = track.size.prod() <= _SMALL or np.ptp(track.centres, axis=0).max() >= _FAR
        if clusters and is_hard_to_see and not _total(whole).whole:
            close_up = self._close_up(track)
            whole = close_up if close_up and (_total(close_up).confidence or 0) >= _SURE else whole
        return [CountedSubject(track.extent, self._or_followed(whole).stretches(hints))]

    def _or_followed(self, whole: Actions) -> Actions:
        """Count a doubtful video again with its subject held still, and keep the surer count."""
        first = _total(whole)
        confidence = (first.confidence or 0) if first.whole else 0
        is_long = first.whole and np.ptp(self.clip.span) > _LONGEST_DOUBTED
        if confidence >= _SETTLED or is_long or (clip := self.follow()) is None:
            return whole
        followed = Actions(self.count, clip.pooled(*self.pooling), self.repeats)
        second = _total(followed)
        needed = max(confidence, _FOLLOWED) if first.whole else _FOLLOWED_ALONE
        return followed if second.whole and (second.confidence or 0) > needed else whole

    def _tracked(self, cells: CellRhythms, clusters: list[Cluster]) -> list[tuple[Track, Actions]]:
        """The subjects among the clusters, unless the search for a pair would do better."""
        if len(clusters) < 2 or len(separate := self._separate(cells, clusters)) < 2:
            return []
        if not _need_tracking(tracks := cells.tracks(separate)):
            return []
        subjects = [(track, self._actions_on(track, cells)) for track in tracks]
        # The counts of the close-ups may show that two clusters have one tempo after all.
        subjects = _independent(subjects, lambda subject: _total(subject[1]))
        return subjects if _need_tracking([track for track, _ in subjects]) else []

    def _pair(self, cells: CellRhythms) -> list[tuple[Track, Actions]]:
        """Two subjects that stay in their places, or none."""
        search = PairSearch(cells)
        # A side that was encoded to test it is not encoded again.
        close_up = functools.cache(lambda box: self._close_up(Track.fixed(box)))
        seeds = self._separate_seeds(search)[:2]
        regions = search.regions(seeds) if seeds[1:] else self._sides(search, close_up)
        return [
            (
                Track.fixed(box),
                close_up(box) or Actions(self.count, region.of(cells.clip, self.pooling[-1]), True),
            )
            for region, box in zip(regions, _boxes(regions, search.grid), strict=True)
        ]

    def _separate_seeds(self, search: PairSearch) -> list[int]:
        """The seeds of regions that surely repeat, together, and each at its own rhythm."""
        seeds = search.seeds()
        regions = dict(zip(seeds, search.regions(seeds), strict=True))

        @functools.cache
        def spans(seed: int, first: int, last: int) -> Floats | None:
            count = self.count(regions[seed].of(search.clip.tokens(first, last), self.pooling[-1]))
            return Stretch(count).spans if _is_sure(count) else None

        def are_two(seed: int, other: int) -> bool | None:
            """None if the second does not repeat."""
            when = search.busiest(seed, other)
            if (own := spans(seed, *when)) is None:
                return False
            if (theirs := spans(other, *when)) is None:
                return None
            return _are_two(own, theirs, regions[seed].is_beside(regions[other]))

        kept = seeds[:1]
        for seed in seeds[1:]:
            verdicts = [are_two(seed, other) for other in kept]
            if verdicts == [None]:
                kept = [seed]
            elif False not in verdicts:
                kept.append(seed)
        return kept

    def _sides(self, search: PairSearch, close_up: Callable[[Box], Actions | None]) -> list[Region]:
        """Two subjects whose seeds alone were too faint or too close, or else none."""
        if not (sides := search.sides()):
            return []
        regions, spans = list(sides.values()), []
        shared = search.clip.tokens(*search.busiest(*sides))
        for region, box in zip(regions, _boxes(regions, search.grid), strict=True):
            count = self.count(region.of(shared, self.pooling[-1]))
            if not count.whole and np.ptp(self.clip.span) <= _LONGEST_RETRIED:
                actions = close_up(box)
                count = _total(actions) if actions else count
            if count.whole < _FEWEST_ON_A_SIDE:
                return []
            spans.append(Stretch(count).spans)
        return regions if _are_two(spans[0], spans[1], is_beside=True) else []

    def _separate(self, cells: CellRhythms, clusters: list[Cluster]) -> list[Cluster]:
        """A first test of clusters, on their own cells, which needs no encoding."""
        grid = self.pooling[-1]
        return _independent(
            clusters, lambda one: self.count(cells.clip_of(one, grid), None, one.is_certain)
        )

    def _actions_on(self, track: Track, cells: CellRhythms) -> Actions:
        own_cells = clip_in(cells.clip, track.extent, self.pooling[-1])
        return self._close_up(track) or Actions(self.count, own_cells, repeats=True)

    def _close_up(self, track: Track) -> Actions | None:
        """Encode a subject by itself and count it, if it can be encoded and has a count."""
        if (clip := self.encode(track)) is None:
            return None
        actions = Actions(self.count, clip.pooled(*self.pooling), repeats=False)
        return actions if _total(actions).whole else None


def _independent(candidates: list[T], count_of: Callable[[T], Count]) -> list[T]:
    """Those that repeat at the same time as the earlier ones, each at its own tempo."""
    kept: list[tuple[T, Floats]] = []
    for candidate in candidates:
        spans = Stretch(count_of(candidate)).spans
        if len(spans) and all(_are_independent(spans, other) for _, other in kept):
            kept.append((candidate, spans))
    return [candidate for candidate, _ in kept[:MOST_SUBJECTS]]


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


def _need_tracking(tracks: list[Track]) -> bool:
    """Whether there are more than two subjects, or two of which one travels."""
    return len(tracks) > 2 or (len(tracks) == 2 and not all(track.is_fixed for track in tracks))


def _boxes(regions: list[Region], grid: int) -> list[Box]:
    return [one.box(grid, [other for other in regions if other is not one]) for one in regions]


def _is_sure(count: Count) -> bool:
    return count.whole >= 2 and (count.confidence or 0) >= _SURE_OF_REGION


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


def _are_two(one: Floats, other: Floats, is_beside: bool) -> bool:
    """Whether two regions are not one body, whose limbs repeat at whole multiples of a tempo."""
    slow, fast = sorted([one, other], key=lambda spans: -np.median(np.diff(spans)))
    # The parts of the slower one's repetitions in which the faster one is at work.
    seconds = np.append(0, np.diff(fast).cumsum()).repeat(2)[1:-1]
    busy = np.diff(np.interp(slow, fast.ravel(), seconds))[:, 0]
    shares = busy / np.diff(slow)[:, 0]
    if shares.sum() < _TOGETHER or busy.sum() < _SHARED * min(seconds[-1], np.diff(slow).sum()):
        return False
    ratios = _cycles_within(fast, slow) / np.maximum(shares, 1e-9)
    ratio = float(np.median(ratios[shares >= shares.max() / 2]))
    beats = max(round(ratio), 1)
    is_locked = beats <= 3 and abs(ratio / beats - 1) < max(
        _LOCKED / shares.sum() / beats, _LOCKED_RATE
    )
    return not is_locked or (beats > 1 and is_beside)


def _misfit(hint: TimeRange, count: Count) -> float:
    if not count.whole:
        return np.inf
    cycles = max(_cycles_within(Stretch(count).spans, np.array([hint]))[0], 1e-3)
    return min(abs(np.log2(cycles / marked)) + cost for marked, cost in _MULTIPLES.items())
