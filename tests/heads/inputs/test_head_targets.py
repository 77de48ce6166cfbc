"""Density targets, the repetitions read off a density, metrics and augmentation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from generated_features import repcount_videos
from head_helpers import make_sample
from scipy.stats import truncnorm
from support import DATASETS

from data import views
from heads.evaluation import metrics
from heads.inputs.samples import Sample
from heads.inputs.targets import density_target, repetitions_from
from heads.models import augment


def test_a_cycle_is_a_gaussian_cut_at_three_deviations():
    edges = np.array([0, 3, 7, 8, 15, 22, 30.0])
    expected = np.diff(truncnorm(-3, 3, loc=14, scale=3).cdf(edges))
    assert density_target(edges, np.array([[5, 23.0]]), 1) == pytest.approx(expected)


def test_cycles_shorter_than_a_token_add_up_in_it():
    cycles = np.array([[8, 11], [11, 14], [14, 14], [30, 30.0]])
    assert density_target(np.array([0, 10, 20, 30, 30.0]), cycles, 4).tolist() == [1, 2, 1, 0]


@pytest.mark.parametrize("seed", range(20))
def test_the_target_sums_to_the_count_even_where_the_cycles_disagree(seed):
    rng = np.random.default_rng(seed)
    edges = np.sort([0, 200, *rng.integers(0, 201, rng.integers(1, 80))]).astype(float)
    cycles = np.sort(rng.integers(0, 201, 2 * rng.integers(1, 90))).reshape(-1, 2).astype(float)
    count = int(rng.integers(1, 100))
    target = density_target(edges, cycles, count)
    assert target.sum() == pytest.approx(count)
    assert (target >= 0).all() and not target[np.diff(edges) == 0].any()


@pytest.mark.skipif(not DATASETS.is_dir(), reason="RepCount-A's label files are not here")
def test_every_repcount_row_has_a_finite_target_that_sums_to_its_count():
    videos = repcount_videos(DATASETS)
    assert len(videos) == 1041
    assert [v.id for v in videos if v.labels.count is None] == ["video/train/stu6_44.mp4"]
    for video in (video for video in videos if video.labels.count is not None):
        for view in (view for view in (views.UNIFORM[4], views.CYCLE) if view.exists_for(video)):
            cycles = np.array(video.labels.cycles, float) if video.labels.cycles else None
            edges = view.cut(video).edges
            target = Sample((), edges, (), count=video.labels.count, cycles=cycles).target()
            assert np.isfinite(target).all(), video.id
            assert target.sum() == pytest.approx(video.labels.count), video.id


def test_repetitions_are_read_back_from_their_target_with_the_pause_left_out():
    cycles, edges = np.array([[10, 30], [30, 55], [140, 170.0]]), np.arange(201.0)
    found = repetitions_from(density_target(edges, cycles, 3) + 0.002, edges, 3)
    assert found == pytest.approx(cycles, abs=1.5)


def test_a_level_density_is_cut_into_equal_adjoining_repetitions():
    found = repetitions_from(np.full(12, 0.26), np.arange(5, 18.0), 3)
    assert found == pytest.approx(np.array([[5, 9], [9, 13], [13, 17]]))


def test_nothing_counted_gives_no_repetitions():
    assert repetitions_from(np.full(4, -0.1), np.arange(5.0), 0).shape == (0, 2)


def test_zero_counts_are_left_out_of_mae_and_kept_in_obo():
    expected = metrics.Score((0.25 + 0.3) / 2, 0.5, 4, pytest.approx(((1 + 9 + 1 + 4) / 4) ** 0.5))
    assert metrics.score([4, 10, 0, 0], [5, 7, 1, 2]) == expected
    assert metrics.score([0], [0]) == metrics.Score(None, 1.0, 1, 0)


@pytest.mark.parametrize("seed", range(5))
def test_no_constant_beats_the_best_constant(seed):
    counts = np.random.default_rng(seed).geometric(0.1, 30)
    errors = [np.mean(np.abs(answer - counts) / counts) for answer in range(counts.max() + 1)]
    assert errors[metrics.best_constant(counts.tolist())] == pytest.approx(min(errors))


def test_the_bootstrap_interval_is_the_normal_one_for_many_videos():
    answers = np.random.default_rng(0).uniform(10, 20, 400)
    errors = (answers - 10) / 10
    expected = errors.mean() + np.array([-1.96, 1.96]) * errors.std() / 20
    assert metrics.intervals([10] * 400, answers)[0] == pytest.approx(expected, abs=0.004)


def phase_at(times, cycles):
    """How far through its cycle each time is; -1 in a pause."""
    shares = (times[:, None] - cycles[:, 0]) / (cycles[:, 1] - cycles[:, 0])
    return np.where((shares >= 0) & (shares < 1), shares, -1).max(1)


@pytest.mark.parametrize("seed", range(10))
def test_retimed_and_reversed_features_still_show_what_their_labels_say(seed):
    cycles = np.array([[100, 350], [350, 700], [900, 1200.0]])
    sample = make_sample(1300, cycles=cycles)
    shown = torch.from_numpy(phase_at(sample.shown_at[0], cycles) + 2)
    changed = augment.retimed(replace(sample, features=(shown,)), np.random.default_rng(seed))
    assert changed.count == len(changed.cycles)
    expected = phase_at(changed.shown_at[0], changed.cycles)
    assert np.mean(np.abs(changed.features[0].abs().numpy() - 2 - expected) < 0.01) > 0.99

    backwards = augment.reversed_in_time(changed)
    assert torch.equal(backwards.features[0], changed.features[0].flip(0))
    assert backwards.target() == pytest.approx(changed.target()[::-1])


def test_a_count_alone_is_multiplied_by_the_times_that_the_video_is_played():
    sample = replace(make_sample(200, count=2), features=(torch.arange(200),))
    for seed in range(10):
        changed = augment.retimed(sample, np.random.default_rng(seed))
        assert changed.count == 2 * (1 + (changed.features[0].abs().diff() < 0).sum())


def test_scrambling_keeps_every_distance():
    sample = make_sample(9, grid=2)
    changed = augment.scrambled(sample, np.random.default_rng(0))
    before, after = (one.features[0].flatten(1).float() for one in (sample, changed))
    assert not torch.equal(before, after)
    assert torch.allclose(torch.pdist(before), torch.pdist(after))
