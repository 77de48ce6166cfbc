"""The examples for the two classifiers that cluster cells into subjects."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from data.grids import pooling_weights
from heads.scenes.classifiers import Classifier
from heads.scenes.clips import Clip
from heads.scenes.clusters import cluster_predictors, merged, odds_of_pairs
from heads.scenes.rhythms import Rhythms, rhythms_of
from recipes.random_draws import log_uniform
from recipes.scenes.perceptron import Examples
from recipes.scenes.videos import NOBODY, KnownVideo

_VARIATIONS = 3
_PAIRS = 200  # of cells, from each window
_MOSTLY = 0.6  # A coarser cell, or a cluster, shows the tile that has this share of it.
# Wrongly merged cells and a missed subject cost more than the opposite mistakes, which the next
# step can still undo.
_MERGED, _MISSED = 2.0, 5.0


class KnownWindow(NamedTuple):
    video: KnownVideo
    rhythms: Rhythms
    owners: NDArray[np.int64]  # [cells]


def known_windows(videos: Sequence[KnownVideo]) -> Iterator[KnownWindow]:
    """Each video as it is, and in variations. Single clips get more, for their rare mistakes."""
    rng = np.random.default_rng(0)
    for video in videos:
        versions = [(video.cells, video.owners)]
        versions += [_varied(rng, video, videos) for _ in range(_VARIATIONS if video.name else 1)]
        for cells, owners in versions:
            yield from (KnownWindow(video, one, owners) for one in rhythms_of(cells))


def _varied(
    rng: Generator, video: KnownVideo, videos: Sequence[KnownVideo]
) -> tuple[Clip, NDArray[np.int64]]:
    """A part of it at another speed, and now and then with a cut or on a coarser grid."""
    features, owners = video.cells.features, video.owners
    later = videos[int(rng.integers(len(videos)))]
    if video.name and later.name and rng.random() < 0.3:
        features = np.concatenate([features, later.cells.features])
    if rng.random() < 0.5:  # Few of the clips are as fast as a skipping rope.
        features = features[:: min(rng.integers(2, 4), max(len(features) // 30, 1))]
    length = round(min(len(features), 150) * rng.uniform(0.6, 1))
    first = rng.integers(len(features) - length + 1)
    interval = video.cells.edges[1] * log_uniform(rng, 0.8, 1.25)
    varied = Clip(features[first : first + length], np.arange(length + 1) * interval)
    if rng.random() < 0.15:
        varied = varied.pooled(int(rng.integers(3, 5)))
        owners = _main_owners(pooling_weights(video.cells.grid, varied.grid), owners)
    return varied, owners


def cell_examples(windows: Sequence[KnownWindow]) -> Iterator[Examples]:
    """Do two cells show different tiles? The more rhythmic ones are drawn more often."""
    rng = np.random.default_rng(0)
    for _, rhythms, owners in windows:
        if (chances := np.sqrt(rhythms.rhythm) * (owners != NOBODY)).any():
            ones, others = rng.choice(len(owners), (2, _PAIRS), p=chances / chances.sum())
            answers = owners[ones] != owners[others]
            yield Examples(rhythms.predictors[ones, others], answers, np.where(answers, _MERGED, 1))


def cluster_examples(windows: Sequence[KnownWindow], cells: Classifier) -> Iterator[Examples]:
    """Do two of the clusters that `cells` gives show different tiles?

    Whether a tile repeats is for the counter to say, so those that do not are left out.
    """
    for video, rhythms, owners in windows:
        apart = odds_of_pairs(cells, rhythms.predictors)
        weights = merged(rhythms.rhythm, apart)
        shown = _main_owners(weights, owners)
        # A fragment of a subject is no subject.
        is_main = np.array([tile not in shown[:i] for i, tile in enumerate(shown)])
        is_subject = (shown != NOBODY) & is_main
        is_known = video.repeats[shown] | (len(video.repeats) == 1)
        pairs = np.outer(is_known, is_known) & ~np.eye(len(shown), dtype=bool)
        answers = np.outer(is_subject, is_subject)[pairs]
        predictors = cluster_predictors(weights, rhythms, apart)[pairs]
        yield Examples(predictors, answers, np.where(answers, _MISSED, 1) / len(shown))


def _main_owners(weights: np.ndarray, owners: NDArray[np.int64]) -> NDArray[np.int64]:
    """The tile that each row of weights over the cells mostly shows."""
    tiles = np.unique(owners)
    shares = weights @ (owners[:, None] == tiles) / weights.sum(1, keepdims=True)
    return np.where(shares.max(1) >= _MOSTLY, tiles[shares.argmax(1)], NOBODY)
