"""The examples for the two classifiers of changes.

There is no change within a range of repetitions. There is one where a range is joined to another
clip, or to a closer view of itself, which is as hard to see as a change within one scene.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from data.views import DENSE_GRID
from heads.inputs.targets import Floats
from heads.scenes.changes import SIDE, movement_distances, possible_changes, token_distances
from heads.scenes.clips import Clip, Vectors
from heads.scenes.movements import comparison_of, movement_of
from recipes.scenes.perceptron import Examples
from recipes.scenes.videos import KnownVideo

_CLOSER = 4  # cells of the fine grid that the closer view shows
_MISSED = 2.0  # Two actions in one set cost more than one action in two, which keeps its count.


def cut_examples(videos: Sequence[KnownVideo]) -> Iterator[Examples]:
    def examples(features: np.ndarray, is_change: bool) -> Examples:
        clip = Clip(features, np.arange(len(features) + 1.0))
        return _labelled(token_distances(clip), is_change)

    rng = np.random.default_rng(0)
    for (clip, _), *others in _ranges_with_others(rng, videos):
        shot = clip.features
        for played in (shot, shot[::2], shot.repeat(2, axis=0)):  # at other frame rates too
            yield examples(played, False)
        for other, _ in others:
            yield examples(np.concatenate([_some(rng, shot), _some(rng, other.features)]), True)


def action_examples(videos: Sequence[KnownVideo]) -> Iterator[Examples]:
    """Changes within a run of repetitions, and between the ends of two sets."""
    rng = np.random.default_rng(0)
    for (clip, cycles), *others in _ranges_with_others(rng, videos):
        for counted in (cycles / 2, cycles, cycles * 2):  # The counter may take half or double.
            yield _labelled(movement_distances(_movements(clip, counted)), False)
        own = _movements(clip, cycles)
        few = min(len(own) // 2, SIDE)
        for other in [own, *(_movements(*one) for one in others)]:
            if few and other:
                predictors = comparison_of(own[:few], other[-few:])
                is_change = np.array([other is not own])
                yield Examples(predictors, is_change, np.where(is_change, _MISSED, 1))


def _ranges_with_others(
    rng: Generator, videos: Sequence[KnownVideo]
) -> Iterator[list[tuple[Clip, float]]]:
    """Each range, a closer view of it and the range of another clip, with the cycles of each."""
    ranges = [
        (number, video.cells.tokens(*video.cells.token_at([start, end])), cycles)
        for number, video in enumerate(videos)
        for start, end, cycles in video.ranges
    ]
    ranges = [one for one in ranges if len(one[1]) > 2 * SIDE]
    for number, cells, cycles in ranges:
        top, left = rng.integers(cells.grid - _CLOSER + 1, size=2)
        closer = Clip(cells.features[:, top : top + _CLOSER, left : left + _CLOSER], cells.edges)
        other_number, other, other_cycles = ranges[rng.integers(len(ranges))]
        shown = [(cells, cycles), (closer, cycles)]
        if other_number != number:
            shown.append((other, other_cycles))
        yield [(clip.pooled(DENSE_GRID), count) for clip, count in shown]


def _movements(clip: Clip, cycles: float) -> list[Vectors]:
    period = np.ptp(clip.span) / cycles
    starts = clip.span[0] + period * np.arange(int(cycles))
    return [movement_of(clip, (start, start + period)) for start in starts]


def _some(rng: Generator, items: np.ndarray) -> np.ndarray:
    return items[rng.integers(len(items) - SIDE + 1) :][:SIDE]


def _labelled(distances: Floats, is_change: bool) -> Examples:
    _, predictors = possible_changes(distances)
    return Examples(predictors, np.full(len(predictors), is_change), np.ones(len(predictors)))
