"""The clustering of cells into subjects, on made features whose subjects are known."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from heads.scenes.clips import Clip
from heads.scenes.clusters import merged
from heads.scenes.regions import CellRhythms

RATE = 15  # tokens a second


def scene(rng, periods, seconds=8):
    """`periods` [grid, grid] are each cell's, in seconds. Where one is infinite, nothing moves."""
    times = np.arange(seconds * RATE)[:, None, None, None] / RATE
    shape = (*periods.shape, 32)
    moved = np.cos(2 * np.pi * (times / periods[..., None] + rng.random(shape)))
    return rng.normal(size=shape) + 0.4 * moved + rng.normal(0, 0.02, moved.shape)


def clusters_in(*parts):
    features = np.concatenate(parts).astype(np.float16)
    found = CellRhythms(Clip(features, np.arange(len(features) + 1) / RATE)).clusters()
    return [cluster.weights.reshape(features.shape[1:3]) for cluster in found]


def side_by_side(left, right, grid=6):
    periods = np.full((grid, grid), np.inf)
    periods[1:, : grid // 3], periods[1:, -(grid // 3) :] = left, right
    return periods


@pytest.mark.parametrize("seed", range(5))
def test_merging_is_average_linkage(seed):
    apart = np.random.default_rng(seed).normal(0.3, 1, 66)
    expected = fcluster(linkage(apart + 10, "average"), 10, "distance")
    found = merged(np.ones(12), squareform(apart)).argmax(0)
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize(("grid", "scale"), [(6, 1), (6, 200), (3, 0.05)])
def test_two_tempos_are_two_subjects_on_any_grid_and_at_any_scale(grid, scale):
    periods = side_by_side(0.9, 1.4, grid)
    found = clusters_in(scale * scene(np.random.default_rng(0), periods))
    assert sorted(periods.flat[weights.argmax()] for weights in found) == [0.9, 1.4]


def test_one_body_is_one_cluster():
    assert len(clusters_in(scene(np.random.default_rng(0), side_by_side(1.1, np.inf)))) == 1


def test_a_second_rhythm_in_one_window_of_a_long_video_is_no_subject():
    rng = np.random.default_rng(0)
    alone, both = (scene(rng, side_by_side(0.9, other)) for other in (np.inf, 1.4))
    assert len(clusters_in(*[alone] * 7, both)) == 1
    assert len(clusters_in(*[alone] * 4, *[both] * 4)) == 2


@pytest.mark.parametrize("tokens", [1, 2, 3, 50])
def test_a_blank_clip_of_any_length_has_no_subjects(tokens):
    assert len(clusters_in(np.zeros((tokens, 6, 6, 8)))) < 2
