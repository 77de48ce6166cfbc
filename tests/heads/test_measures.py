"""Measures of movements whose every time and size is known."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from data.sets import SetSpans, subject_of
from heads.measures.poses import FeaturePoses, TrackedPoints
from heads.measures.sets import measured

FPS = 30


def lifts(*parts, lead=1.0, fps=FPS):
    """Each part is (size, out, hold, back, pause). Return times, heights and the true spans."""
    knots, levels, spans = [0, lead], [0, 0], []
    for size, *seconds in parts:
        ends = knots[-1] + np.cumsum(seconds)
        spans.append((knots[-1], ends[2]))
        knots, levels = [*knots, *ends], [*levels, size, size, 0, 0]
    times = np.arange(0, knots[-1] + 1, 1 / fps)
    place = np.interp(times, knots, np.arange(len(knots)))
    eased = place // 1 + (1 - np.cos(np.pi * (place % 1))) / 2
    return times, np.interp(eased, np.arange(len(knots)), levels), np.array(spans)


def signal(times, values):
    return FeaturePoses(times, np.reshape(values, (len(times), 1, 1, -1)) + 5.0)


def measure(poses, spans, time_scale=1):
    subject = subject_of([SetSpans(np.array(spans, float))], time_scale)
    [one] = measured(subject, [poses], (0, poses.times[-1]), time_scale).sets
    return one


def column(one, name):
    return [getattr(repetition, name) for repetition in one.repetitions]


def evenly(spans, shift=0.0):
    """Boundaries as a smoothed rhythm has them, at any phase."""
    bounds = np.linspace(spans[0, 0], spans[-1, 1], len(spans) + 1)
    return list(itertools.pairwise(bounds + shift * (bounds[1] - bounds[0])))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shift", [0, 0.25, 0.5, -0.3])
def test_boundaries_lie_at_the_rest_wherever_the_counters_do(sign, shift):
    sizes, backs = np.array([1, 0.9, 0.8, 0.7, 0.6]), np.array([0.7, 1.0, 0.8, 1.1, 0.9])
    times, heights, spans = lifts(*((s, 0.6, 0, b, 0.4) for s, b in zip(sizes, backs, strict=True)))
    one = measure(signal(times, sign * heights), evenly(spans, shift))
    assert column(one, "start") == approx(spans[:, 0], abs=0.04)
    assert column(one, "turn") == approx(spans[:, 0] + 0.6, abs=0.04)
    assert column(one, "out") == approx([0.6] * 5, abs=0.06)
    assert column(one, "back") == approx(backs, abs=0.06)
    assert column(one, "pause") == approx([0.4] * 4 + [None], abs=0.06)
    assert column(one, "range") == approx(sizes / 0.8, abs=0.03)
    durations = 0.6 + backs
    assert one.duration_cv == approx(durations.std(ddof=1) / durations.mean(), rel=0.1)
    assert one.duration_trend == approx(1.6 / 1.4 - 1, abs=0.03)
    assert (one.range_trend, one.halts) == (approx(-0.4, abs=0.03), 0)
    assert one.mean_rate == approx(300 / (durations.sum() + 1.6), rel=0.02)
    assert np.interp(column(one, "turn"), *one.curve) == approx(sizes / 0.8, abs=0.03)


def test_a_hold_belongs_to_neither_half_and_is_not_the_rest():
    times, heights, spans = lifts(*[(1, 0.5, 1.2, 0.5, 0)] * 4)
    one = measure(signal(times, heights), spans)
    assert column(one, "out") + column(one, "back") == approx([0.5] * 8, abs=0.05)
    assert column(one, "turn") == approx(spans.mean(axis=1), abs=0.03) and one.halts == 0


def test_a_halt_is_a_stop_at_either_end_that_is_unusual_in_its_set():
    parts = [(1, 0.3, 0.7 * (i == 6), 0.3, 0.2 + 0.8 * (i in (1, 3))) for i in range(9)]
    times, heights, spans = lifts(*parts)
    assert measure(signal(times, heights), spans).halts == 3


def test_a_last_lift_that_is_not_lowered_has_no_way_back():
    times, heights, spans = lifts(*[(1, 0.8, 0, 0.8, 0.3)] * 4)
    spans[-1, 1] -= 0.8
    one = measure(signal(times, np.where(times > spans[-1, 1], 1, heights)), spans)
    last = one.repetitions[-1]
    assert (last.out, last.back, last.range) == approx((0.8, None, 1), abs=0.05)
    assert last.end == last.turn == approx(spans[-1, 1], abs=0.05) and one.duration_cv < 0.01


def test_sides_that_alternate_each_make_a_repetition():
    times, heights, spans = lifts(*[(size, 0.5, 0, 0.5, 0) for size in (1, 0.8) * 3])
    is_left = np.searchsorted(spans[:, 1], times) % 2
    one = measure(signal(times, np.c_[heights * is_left, heights * (1 - is_left)]), spans)
    assert column(one, "range") == approx([1 / 0.9, 0.8 / 0.9] * 3, abs=0.02)


@pytest.mark.parametrize("is_circle", [True, False])
def test_a_circle_and_a_pendulum_start_where_they_rest(is_circle):
    bounds, times = np.cumsum([1, 1.0, 1.2, 0.9, 1.1, 1.0]), np.arange(0, 7.5, 1 / FPS)
    angle = 2 * np.pi * np.interp(times, bounds, np.arange(6))
    spans = np.c_[bounds[:-1], bounds[1:]]
    one = measure(signal(times, np.c_[np.sin(angle), is_circle * np.cos(angle)]), evenly(spans))
    assert column(one, "end") == approx(bounds[1:], abs=0.1)
    assert column(one, "range") == approx([1] * 5, abs=0.05)


def test_cycles_of_three_samples_are_measured_in_real_time():
    times = np.arange(100) / FPS
    spans = np.c_[np.arange(30), np.arange(1, 31)] * 3.1 / FPS
    one = measure(signal(times, -np.cos(2 * np.pi * times * FPS / 3.1)), spans, time_scale=0.1)
    assert column(one, "duration")[2:-2] == approx([0.31 / FPS] * 26, rel=0.05)
    assert column(one, "range")[2:-2] == approx([1] * 26, abs=0.07)
    assert column(one, "turn")[2:-2] == approx(spans.mean(axis=1)[2:-2], abs=0.005)


def test_noise_and_short_gaps_are_bridged_and_what_is_unseen_is_null():
    times, heights, spans = lifts(*[(1, 1, 0, 1, 0)] * 5)
    poses = signal(times, heights + np.random.default_rng(0).normal(0, 0.04, len(times)))
    poses.features[40:44] = poses.features[(times > 5.5) & (times < 6.6)] = 0
    one = measure(poses, spans)
    assert column(one, "range") == approx([1, 1, None, 1, 1], abs=0.06)
    assert column(one, "turn") == approx([2, 4, None, 8, 10], abs=0.1)


@pytest.mark.parametrize("noise", [0, 1])
def test_nothing_is_measured_where_the_curve_shows_no_repetition(noise):
    times, _, spans = lifts(*[(1, 1, 0, 1, 0)] * 5)
    one = measure(signal(times, np.random.default_rng(0).normal(0, noise, len(times))), spans)
    assert column(one, "start") == spans[:, 0].tolist()
    assert {*column(one, "turn"), *column(one, "range"), one.duration_cv, one.halts} == {None}


def test_the_cameras_motion_and_a_neighbours_are_left_out():
    sizes = np.array([1, 0.8, 0.6, 0.4])
    times, heights, spans = lifts(*[(size, 0.6, 0, 0.6, 0.2) for size in sizes])
    y, x = (np.indices((20, 20)) + 0.5) / 20
    shake = np.random.default_rng(0).normal(0, 0.002, (len(times), 1, 1, 3))
    flow = shake[..., :2] + shake[..., 2:] * np.dstack([x - 0.5, y - 0.5])
    flow[:, 4:16, 2:8, 1] += 0.1 * np.diff(heights, prepend=0)[:, None, None]
    flow[:, 4:16, 14:18, 1] += 0.03 * np.sin(9 * times)[:, None, None]
    one = measure(TrackedPoints(times, flow.astype(np.float16), (0.1, 0, 0.9, 0.5)), spans)
    assert column(one, "range") == approx(sizes / 0.7, abs=0.06)


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_any_signal_keeps_its_count_and_its_order(seed):
    rng = np.random.default_rng(seed)
    times = np.arange(rng.integers(2, 300)) / FPS
    wave = np.sin(times * rng.uniform(1, 30)) * (rng.random() < 0.8)
    values = wave + rng.normal(0, rng.choice([0, 0.05, 1]), len(times)).cumsum()
    bounds = np.sort(rng.uniform(0, times[-1], rng.integers(2, 14))).round(3)
    spans = np.c_[bounds[:-1], bounds[1:]]
    spans = spans[np.append(True, rng.random(len(spans) - 1) < 0.8)]
    parts = [part for part in np.split(spans, [rng.integers(1, 6)]) if len(part)]
    subject = subject_of([SetSpans(part) for part in parts])
    result = measured(subject, [signal(times, values)], (0, times[-1]), 1)
    assert [one.count for one in result.sets] == [len(part) for part in parts]
    edges = [time for one in result.repetitions for time in (one.start, one.end)]
    assert edges == sorted(edges) and 0 <= edges[0] <= edges[-1] <= times[-1] + 0.001
    for one in result.repetitions:
        assert one.turn is None or one.start <= one.turn <= one.end
        assert min(one.out or 0, one.back or 0, one.pause or 0, one.range or 0) >= 0
        assert (one.out or 0) + (one.back or 0) <= one.duration + 0.002


@pytest.mark.parametrize("seed", range(6))
def test_pairs_of_strokes_keep_the_counters_spans(seed):
    rng = np.random.default_rng(seed)
    sizes = np.c_[np.ones(6), rng.uniform(0.4, 0.9, 6)].ravel()
    times, heights, hops = lifts(*((s, 0.3, 0, rng.uniform(0.25, 0.4), 0) for s in sizes))
    pairs = (hops.reshape(6, 4)[:, [0, 3]] + rng.uniform(-0.3, 0.3)).round(3)
    one = measure(signal(times, heights), pairs)
    assert np.c_[column(one, "start"), column(one, "end")] == approx(pairs)
    assert {*column(one, "turn"), *column(one, "pause"), one.halts, one.duration_trend} == {None}
    assert None not in column(measure(signal(times, heights), hops), "turn")


@pytest.mark.parametrize("from_the_top", [False, True])
def test_checked_boundaries_stay_and_say_where_a_repetition_starts(from_the_top):
    times, heights, spans = lifts(*[(1, 0.6, 0, 1.0, 0)] * 6)
    spans = (spans[:5] + 0.6 * from_the_top + 0.02).round(3)
    spans[0, 0] += 0.4  # So far off, the label does not mark this movement.
    subject = subject_of([SetSpans(spans)])
    [one] = measured(subject, [signal(times, heights)], (0, times[-1]), 1, is_checked=True).sets
    assert np.c_[column(one, "start"), column(one, "end")] == approx(spans)
    assert column(one, "out") == approx([None] + [1.0 if from_the_top else 0.6] * 4, abs=0.06)
    assert column(one, "range") == approx([None] + [1] * 4, abs=0.03)
