"""Which regions are subjects of their own, and each one's count."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from data.grids import Pooling
from heads.base import Count
from heads.inputs.targets import Floats
from heads.scenes.actions import Actions
from heads.scenes.clips import Clip, CountClip, TimeRange
from heads.scenes.regions import Box, CellRhythms, Region
from heads.scenes.stretches import Stretch, joined

_SURE = 0.6  # the confidence that a region's count needs
_FEWEST = 1.7  # cycles that the slower of two subjects does while the other repeats too
_SHARED = 0.4  # of the briefer subject's time, likewise
_SLIP, _SLIP_RATE = 0.3, 0.05  # cycles in all, or for each one: two rhythms this close are locked
_MULTIPLES = {1: 0, 2: 0.25, 1 / 2: 0.3, 3: 0.4}  # of a cycle that a hint may mark, and their costs
_FINEST_GRID = 7
_SMALL = 0.3  # of the picture
_WORTH_A_LOOK = 60.0  # seconds: a longer video is not encoded again on a mere chance
_PLAIN = 0.4  # the clarity of a small region that deserves a closer look

# It encodes a part of the picture by itself, if the video is at hand.
EncodeBox = Callable[[Box], Clip | None]


@dataclass(frozen=True)
class CountedSubject:
    box: Box
    stretches: list[Stretch]


@dataclass(frozen=True)
class Scene:
    """A video to count."""

    counter: CountClip
    clip: Clip
    fine: Clip  # the same on the finest grid that there is
    pooling: Pooling  # that leads to the counter's grid
    repeats: bool = False
    look: EncodeBox = lambda box: None

    def subjects(self, hints: Sequence[TimeRange] = ()) -> list[CountedSubject]:
        """At least one. The first is the one hinted at, or else the one that stands out."""
        whole = Actions(self.counter, self.clip.pooled(*self.pooling), self.repeats)
        if self.fine.grid == 1:
            return [CountedSubject(Box(), whole.stretches(hints))]
        cells = CellRhythms(self.fine.pooled(_FINEST_GRID))
        hearts = self._independent(cells)
        closer = functools.cache(self._closer)  # A side may be looked at before it is a subject.
        regions = cells.regions(hearts) if hearts[1:] else self._side_by_side(cells, closer)
        if not regions:
            box = cells.everything().box(cells.grid, [])
            is_plain = cells.clarity[hearts[0]] >= _PLAIN
            return [
                CountedSubject(
                    box, (self._if_small(whole, box) if is_plain else whole).stretches(hints)
                )
            ]

        boxes = _boxes(regions, cells.grid)
        subjects = [
            closer(box) or Actions(self.counter, region.of(cells.clip, self.pooling[-1]), True)
            for box, region in zip(boxes, regions, strict=True)
        ]
        counts, overall = [_count(subject) for subject in subjects], _count(whole).whole
        marked = [int(np.argmin([_misfit(hint, count) for count in counts])) for hint in hints]
        order = sorted(
            range(len(subjects)),
            key=lambda i: ([i] != marked[:1], abs(counts[i].whole - overall) > 1),
        )
        own_hints = [[h for h, j in zip(hints, marked, strict=True) if j == i] for i in order]
        return [
            CountedSubject(boxes[i], subjects[i].stretches(own))
            for i, own in zip(order, own_hints, strict=True)
        ]

    def _independent(self, cells: CellRhythms) -> list[int]:
        """The hearts of regions that surely repeat, together, and each at its own rhythm."""
        hearts = cells.hearts()
        regions = dict(zip(hearts, cells.regions(hearts), strict=True))

        @functools.cache
        def spans(heart: int, first: int, last: int) -> Floats | None:
            count = self.counter(
                regions[heart].of(cells.clip.tokens(first, last), self.pooling[-1])
            )
            return Stretch(count).spans if _is_sure(count) else None

        def are_two(heart: int, other: int) -> bool | None:
            """None if the second does not repeat."""
            when = cells.busiest(heart, other)
            if (own := spans(heart, *when)) is None:
                return False
            if (theirs := spans(other, *when)) is None:
                return None
            return _are_two(own, theirs, regions[heart].is_beside(regions[other]))

        kept = hearts[:1]
        for heart in hearts[1:]:
            verdicts = [are_two(heart, other) for other in kept]
            if verdicts == [None]:
                kept = [heart]
            elif False not in verdicts:
                kept.append(heart)
        return kept

    def _side_by_side(
        self, cells: CellRhythms, closer: Callable[[Box], Actions | None]
    ) -> list[Region]:
        """Two subjects whose hearts alone were too faint or too close, or else none."""
        if not (sides := cells.sides()):
            return []
        regions, spans = list(sides.values()), []
        shared = cells.clip.tokens(*cells.busiest(*sides))
        for region, box in zip(regions, _boxes(regions, cells.grid), strict=True):
            count = self.counter(region.of(shared, self.pooling[-1]))
            if not count.whole and np.ptp(self.clip.span) <= _WORTH_A_LOOK:
                actions = closer(box)
                count = _count(actions) if actions else count
            if count.whole < 2:
                return []
            spans.append(Stretch(count).spans)
        return regions if _are_two(spans[0], spans[1], is_beside=True) else []

    def _if_small(self, whole: Actions, box: Box) -> Actions:
        needs_look = box.area <= _SMALL and not _count(whole).whole
        closer = self._closer(box) if needs_look else None
        return closer if closer and _is_sure(_count(closer)) else whole

    def _closer(self, box: Box) -> Actions | None:
        if (clip := self.look(box)) is None:
            return None
        actions = Actions(self.counter, clip.pooled(*self.pooling), repeats=False)
        return actions if _count(actions).whole else None


def _boxes(regions: list[Region], grid: int) -> list[Box]:
    return [one.box(grid, [other for other in regions if other is not one]) for one in regions]


def _count(actions: Actions) -> Count:
    return joined(actions.stretches())


def _is_sure(count: Count) -> bool:
    return count.whole >= 2 and (count.confidence or 0) >= _SURE


def _cycles_within(spans: Floats, times: Floats) -> Floats:
    """How many cycles are done in each of the spans `times`."""
    done = (np.arange(len(spans))[:, None] + [0, 1]).ravel()
    return np.diff(np.interp(times, spans.ravel(), done))[:, 0]


def _are_two(one: Floats, other: Floats, is_beside: bool) -> bool:
    """Limbs keep time with each other, or beat a whole number of times for each other's cycle."""
    slow, fast = sorted([one, other], key=lambda spans: -np.median(np.diff(spans)))
    # The parts of the slower one's repetitions in which the faster one is at work.
    seconds = np.append(0, np.diff(fast).cumsum()).repeat(2)[1:-1]
    busy = np.diff(np.interp(slow, fast.ravel(), seconds))[:, 0]
    shares = busy / np.diff(slow)[:, 0]
    if shares.sum() < _FEWEST or busy.sum() < _SHARED * min(seconds[-1], np.diff(slow).sum()):
        return False
    ratios = _cycles_within(fast, slow) / np.maximum(shares, 1e-9)
    ratio = float(np.median(ratios[shares >= shares.max() / 2]))
    beats = max(round(ratio), 1)
    is_locked = beats <= 3 and abs(ratio / beats - 1) < max(
        _SLIP / shares.sum() / beats, _SLIP_RATE
    )
    return not is_locked or (beats > 1 and is_beside)


def _misfit(hint: TimeRange, count: Count) -> float:
    if not count.whole:
        return np.inf
    cycles = max(_cycles_within(Stretch(count).spans, np.array([hint]))[0], 1e-3)
    return min(abs(np.log2(cycles / marked)) + cost for marked, cost in _MULTIPLES.items())
