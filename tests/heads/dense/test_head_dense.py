"""The shipped dense head, on trajectories that its training clips' generator did not make."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ask

from heads.dense.head import count_repetitions
from heads.dense.network import load_network
from heads.dense.period_path import likeliest_path

FPS = 30
NETWORK = load_network()


def acted(*parts, seed=0, noise=0.03, channels=24):
    """Features and cycles. A part is (repetitions, seconds each), or a pause's seconds."""
    rng = np.random.default_rng(seed)
    cycles, now = [], 0.0
    for part in parts:
        if not isinstance(part, tuple):
            now += part
            continue
        for length in part[1] * rng.uniform(0.95, 1.05, part[0]):
            cycles.append((now, now := now + length))
    times = (np.arange(round(now * FPS)) + 0.5) / FPS
    starts, ends = np.reshape(cycles, (-1, 2)).T
    angle = 2 * np.pi * ((times[:, None] - starts) / (ends - starts)).clip(0, 1).sum(1)
    pose = np.column_stack([np.cos(angle), 0.3 * np.sin(angle)])
    features = np.tanh(pose @ rng.normal(size=(2, channels)) + rng.normal(size=channels))
    return features + rng.normal(0, noise, features.shape), np.reshape(cycles, (-1, 2))


def counted(features, fps=FPS, first_cycle=None, repeats=False):
    edges = np.arange(len(features) + 1) / fps
    return count_repetitions(NETWORK, features, edges, first_cycle, repeats)


def alternating(difference, strokes=16, seconds=1.0):
    """Strokes of which every second one differs so much from the first."""
    angle = 2 * np.pi * np.arange(round(strokes * seconds * FPS)) / (seconds * FPS)
    pose = np.column_stack([np.cos(angle), 0.3 * np.sin(angle), difference * np.sin(angle / 2)])
    rng = np.random.default_rng(0)
    return pose @ rng.normal(size=(3, 24)) + rng.normal(0, 0.03, (len(pose), 24))


def count(features, **options):
    return len(counted(features, **options).repetitions)


@pytest.mark.parametrize("period", [0.1, 0.13, 0.2, 0.3, 0.5, 1, 2.5, 6, 10])
def test_periods_from_three_frames_to_ten_seconds(period):
    assert count(acted((12, period))[0]) == 12


@pytest.mark.parametrize(("repetitions", "period"), [(10, 15), (5, 30), (4, 60)])
def test_cycles_of_up_to_a_minute(repetitions, period):
    found = counted(acted((repetitions, period))[0][::6], fps=FPS / 6)
    assert found.whole == repetitions
    np.testing.assert_allclose(np.diff(found.repetitions), period, rtol=0.2)


def test_sets_between_even_rests_are_not_slow_cycles():
    assert count(acted(*[(6, 1), 10] * 4)[0][::2], fps=FPS / 2) == 24


@pytest.mark.parametrize("seed", range(3))
def test_lone_repetitions_that_match_each_other_count(seed):
    lone = 1, 1.2
    assert count(acted(2, lone, 4, lone, 7, lone, 3, lone, 2, seed=seed)[0]) == 4
    assert count(acted(1, lone, 5, (6, 1.2), 2, seed=seed)[0]) == 7


@pytest.mark.parametrize(("repetitions", "period"), [(200, 0.1), (500, 0.25), (200, 1.5)])
def test_errors_do_not_add_up_over_hundreds_of_repetitions(repetitions, period):
    assert abs(count(acted((repetitions, period))[0]) - repetitions) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_pauses_count_nothing_and_repetitions_lie_where_they_are(seed):
    features, cycles = acted(4, (5, 1.2), 6, (7, 1.2), 3, seed=seed)
    found = counted(features)
    np.testing.assert_allclose(found.repetitions, cycles, atol=0.3)
    assert round(found.estimate) == 12


def test_changes_of_speed():
    assert count(acted((6, 2), (10, 1.2), (14, 0.6), (6, 1.5))[0]) == 36


def test_a_cut_to_another_view():
    views = [acted((7, 1.1), seed=seed)[0] for seed in range(3)]
    assert abs(count(np.concatenate(views)) - 21) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_what_does_not_repeat_counts_zero(seed):
    rng = np.random.default_rng(seed)
    clips = {
        "still": np.ones((300, 24)),
        "nobody": np.zeros((300, 24)),
        "noise": acted(10, seed=seed)[0],
        "once": acted(3, (1, 2), 3, seed=seed)[0],
        "drift": np.linspace(0, 1, 300)[:, None] * rng.normal(size=24),
        "random walk": rng.normal(size=(300, 24)).cumsum(0),
    }
    assert {name: count(clip) for name, clip in clips.items()} == dict.fromkeys(clips, 0)


def test_frames_where_nobody_was_detected_are_bridged():
    features = acted((10, 1.5))[0]
    features[np.random.default_rng(0).random(len(features)) < 0.2] = 0
    assert count(features) == 10


def test_a_marked_cycle_settles_whether_two_strokes_are_one_repetition():
    features = alternating(0.5)
    assert count(features, first_cycle=(0, 1)) == 16
    paired = counted(features, first_cycle=(0, 2)).repetitions
    np.testing.assert_allclose(paired[:, 0], np.arange(0, 16, 2), atol=0.2)


def test_the_other_reading_of_alternating_strokes_is_given_where_it_is_sound():
    results = [counted(alternating(difference)) for difference in np.linspace(0, 2, 21)]
    offered = [{found.whole, *(other.count for other in found.alternatives)} for found in results]
    assert offered[0] == {16} and {8, 16} in offered
    assert all(counts <= {8, 16} for counts in offered)


def test_a_video_that_is_said_to_repeat_is_counted_however_faintly_it_does():
    clear = acted((12, 1))[0]
    clutter = np.random.default_rng(1).normal(size=clear.shape).cumsum(0)
    fading = (clear + clutter * strength for strength in np.geomspace(0.1, 3, 20))
    faint = next(features for features in fading if not count(features))
    assert abs(count(faint, repeats=True) - 12) <= 2
    assert count(acted(4, (5, 1.2), 6, (7, 1.2), 3)[0], repeats=True) == 12


@settings(max_examples=4)
@given(st.integers(3, 20), st.floats(0.6, 3), st.integers(0, 999))
def test_rate_direction_units_and_joining_change_nothing(repetitions, period, seed):
    features = acted((repetitions, period), seed=seed)[0]
    assert count(features) == repetitions
    assert count(features, fps=FPS / 2) == count(features, fps=2 * FPS) == repetitions
    assert count(features[::-1, ::-1] * 300 + 7) == repetitions
    assert count(np.tile(features, (2, 1))) == 2 * repetitions


@settings(max_examples=40)
@given(st.integers(1, 90), st.sampled_from([0.5, 5, 30, 240]), st.integers(0, 99), st.booleans())
def test_any_features_give_a_consistent_answer(frames, fps, seed, hinted):
    rng = np.random.default_rng(seed)
    features = np.sin(np.arange(frames)[:, None] * rng.uniform(0, 2, 3))
    hint = tuple(np.sort(rng.choice(frames + 1, 2, replace=False)) / fps) if hinted else None
    found = counted(features, fps, hint, repeats=seed % 2 == 1)
    bounds = np.concatenate([[0], found.repetitions.ravel(), [frames / fps]])
    assert np.all(np.diff(bounds) > -1e-6) and np.all(found.density >= 0)
    assert round(found.estimate) == len(found.repetitions) and 0 <= found.confidence <= 1


def test_confidence_falls_as_the_action_fades_into_clutter():
    clear = acted((8, 1.5))[0]
    clutter = np.random.default_rng(1).normal(0, 0.25, clear.shape).cumsum(0)
    sure, unsure = counted(clear), counted(clear + 3 * clutter, repeats=True)
    assert sure.confidence > 0.85 and sure.doubt is None and not sure.alternatives
    assert unsure.confidence < 0.7 and unsure.doubt


def test_a_count_of_nobody_is_doubtful():
    assert "nobody was detected" in counted(np.zeros((300, 24))).doubt


def test_memory_beyond_the_features_is_small():
    features = acted((600, 1), channels=768)[0].astype(np.float16)
    tracemalloc.start()
    found = count(features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == 600 and peak < features.nbytes


@pytest.mark.parametrize("with_cycles", [True, False])
def test_fine_tuning_learns_that_two_strokes_are_one_repetition(here, with_cycles):
    lines = ["video,split,fps,count,cycles"]
    for i in range(12):
        pairs = 3 + i % 4
        features, strokes = acted((2 * pairs, 0.6 + i / 20), seed=i)
        np.save(f"{i}.npy", features)
        frames = (strokes.reshape(-1, 4)[:, [0, 3]] * FPS).round().astype(int)
        cycles = " ".join(f"{start}-{end}" for start, end in frames) * with_cycles
        lines.append(
            f"{i}.npy,{['train', 'train', 'val', 'train', 'test'][i % 5]},30,{pairs},{cycles}"
        )
    Path("m.csv").write_text("\n".join(lines))
    ask("store", "import", "m.csv")
    before = ask("evaluate", "builtin", "--store", "features.zarr")["predictions"]
    ask("train", "--head", "dense", "--epochs", 3, "--set", "steps=20", "--set", "min_validation=2")
    after = ask("evaluate")["predictions"]
    assert [p["count"] for p in before] == [6, 8]
    assert [p["count"] for p in after] == [3, 4]


@pytest.mark.parametrize(("rival", "periods"), [(0.3, {12}), (0.15, {12, 18})])
def test_a_segment_changes_octave_only_where_no_one_reading_fits_it_all(rival, periods):
    probabilities = np.full((100, 40), 1e-4)
    probabilities[:60, [12, 18]] = 0.9, 0.1 * rival
    probabilities[60:, [12, 18]] = rival, 1 - rival
    assert set(likeliest_path(probabilities).bins[[0, 50, 70, 99]]) == periods
