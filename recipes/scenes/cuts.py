"""The examples for the classifier of cuts.

There is no cut within a range of repetitions. There is one where a range is joined to another
clip, or to a closer view of itself, which is as hard to see as a cut within one scene.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from data.grids import pool
from data.store.formats.base import Features
from data.views import DENSE_GRID
from heads.scenes.changes import SIDE, possible_cuts
from heads.scenes.clips import Clip
from recipes.scenes.perceptron import Examples
from recipes.scenes.videos import KnownVideo

_CLOSER = 4  # cells of the fine grid that the closer view shows


def cut_examples(videos: Sequence[KnownVideo]) -> Iterator[Examples]:
    rng = np.random.default_rng(0)
    for shot, *others in _ranges_with_others(rng, videos):
        for played in (shot, shot[::2], shot.repeat(2, axis=0)):  # at other frame rates too
            yield _labelled(played, False)
        for other in others:
            yield _labelled(np.concatenate([_some(rng, shot), _some(rng, other)]), True)


def _ranges_with_others(rng: Generator, videos: Sequence[KnownVideo]) -> Iterator[list[Features]]:
    """Each range, a closer view of it, and a range of another clip."""
    ranges = [
        (number, video.cells.tokens(*video.cells.token_at([start, end])).features)
        for number, video in enumerate(videos)
        for start, end, _ in video.ranges
    ]
    ranges = [one for one in ranges if len(one[1]) > 2 * SIDE]
    for number, cells in ranges:
        top, left = rng.integers(cells.shape[1] - _CLOSER + 1, size=2)
        shown = [cells, cells[:, top : top + _CLOSER, left : left + _CLOSER]]
        other_number, other = ranges[rng.integers(len(ranges))]
        if other_number != number:
            shown.append(other)
        yield [pool(one, DENSE_GRID) for one in shown]


def _some(rng: Generator, tokens: Features) -> Features:
    return tokens[rng.integers(len(tokens) - SIDE + 1) :][:SIDE]


def _labelled(features: Features, is_cut: bool) -> Examples:
    _, predictors = possible_cuts(Clip(features, np.arange(len(features) + 1.0)))
    return Examples(predictors, np.full(len(predictors), is_cut), np.ones(len(predictors)))
