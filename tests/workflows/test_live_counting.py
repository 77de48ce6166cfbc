"""From features to events. In most tests a fake counter counts the windows."""

import gc
import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from heads.dense.network import load_network
from heads.scenes.regions import Box
from workflows.streaming.counting import FeatureCounter
from workflows.streaming.events import RepetitionEvent, SetEvent

FPS = 6


def segment(start, end, cycles, support=0.95):
    times, phase = np.array([start, end]), np.array([0.0, cycles])
    period = (end - start) / cycles
    return SimpleNamespace(
        times=times,
        phase=phase,
        cycles=cycles,
        count=int(cycles + 0.3),
        enough=0.7,
        period=period,
        support=support,
        spans=lambda: np.empty((0, 2)),
    )


def truth(*sets):
    """What a perfect counter sees in a window, of sets given as (start, count, period, support)."""

    def see(first, last):
        for start, count, period, *support in sets:
            shown = max(start, first), min(start + count * period, last)
            if (cycles := (shown[1] - shown[0]) / period) >= 0.7:
                yield segment(*shown, cycles, *support)

    return see


def events_of(see, seconds):
    def read(network, features, edges, *_):
        return SimpleNamespace(segments=list(see(edges[0], edges[-1])))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("workflows.streaming.windows.best_hypothesis", read)
        # The fake counter's confidence is the least support of its segments.
        patch.setattr("workflows.streaming.windows.predictors_of", lambda found: found.segments)
        patch.setattr(
            "workflows.streaming.windows.confidence_of",
            lambda segments, _: min(one.support for one in segments),
        )
        counter = FeatureCounter(SimpleNamespace(confidence=torch.zeros(1)))
        for half in range(round(2 * seconds)):  # The features say nothing: `see` is the counter.
            edges = (half + np.linspace(0, 1, FPS // 2 + 1)) / 2
            yield from counter.add(*np.zeros((2, FPS // 2, 1, 1, 320)), edges)
        yield from counter.finish(0, 0, "ended")


def counted(see, seconds):
    """The repetitions and the sets, once all that must hold of any stream has been checked."""
    *events, end = events_of(see, seconds)
    repetitions = [event for event in events if isinstance(event, RepetitionEvent)]
    sets = [event for event in events if isinstance(event, SetEvent)]
    assert [r.count for r in repetitions] == list(range(1, end.count + 1))
    firsts = np.cumsum([0, *(s.count for s in sets)])
    assert firsts[-1] == end.count
    for one, (first, last) in zip(sets, itertools.pairwise(firsts), strict=True):
        assert (one.start, one.end) == (repetitions[first].start, repetitions[last - 1].end)
    assert [s.set for s in sets] == list(range(1, end.sets + 1))
    assert all(0 <= r.start <= r.end <= r.at for r in repetitions)
    assert all(r.end <= after.start for r, after in itertools.pairwise(repetitions))
    assert all(event.at <= after.at for event, after in itertools.pairwise([*events, end]))
    return repetitions, sets


@settings(max_examples=20)
@given(st.lists(st.tuples(st.floats(6, 30), st.integers(4, 30), st.floats(0.6, 4)), max_size=3))
def test_a_workout_is_announced_as_it_happens(plan):
    sets, time = [], 0
    for rest, count, period in plan:
        sets.append((time + rest, count, period))
        time += rest + count * period
    repetitions, announced = counted(truth(*sets), time + 15)
    ends = [start + period * (i + 1) for start, count, period in sets for i in range(count)]
    assert [r.end for r in repetitions] == pytest.approx(ends, abs=0.02)
    for one, (_, count, period) in zip(announced, sets, strict=True):
        assert (one.count, one.tempo) == (count, pytest.approx(60 / period, abs=0.2))
        assert one.at < time + 15  # It did not wait for the stream's end.
        # The last one may have to wait for the pause that shows its end.
        lags = [r.at - r.end for r in repetitions if one.start < r.end < one.end][6:]
        assert not lags or np.median(lags) < 1


def test_errors_at_the_newest_edge_do_not_add_up():
    def hasty(first, last):
        seen = segment(first, last, last - first + 0.4)  # The newest half second is overrated.
        times = np.array([first, max(first, last - 0.5), last])
        yield SimpleNamespace(**vars(seen) | {"times": times, "phase": times - first + [0, 0, 0.4]})

    assert len(counted(hasty, 600)[0]) == 600


def test_what_a_window_announced_in_excess_is_made_up_for_and_not_taken_back():
    def doubling(first, last):
        yield segment(first, last, (last - first) * (2 if last < 3 else 1))

    repetitions, _ = counted(doubling, 20)
    assert len([r for r in repetitions if r.at < 3]) > 3 and len(repetitions) == 20


def test_an_action_that_later_windows_overlook_costs_the_next_nothing():
    def fickle(first, last):
        return truth((12, 8, 1) if last > 13 else (0, 10, 1))(first, last)

    assert [s.count for s in counted(fickle, 30)[1]] == [10, 8]


@pytest.mark.parametrize(
    ("count", "support", "announced"),
    [
        (5, 0.95, (7.5, 10)),  # A sure count waits for three repetitions,
        (20, 0.5, (11.5, 13)),  # a doubtful one for seven,
        (4, 0.5, (19, 23)),  # and fewer wait until they are about to leave the window.
        (2, 0.95, (19, 23)),
    ],
)
def test_when_a_set_is_first_announced(count, support, announced):
    repetitions, _ = counted(truth((5, count, 1, support)), 40)
    assert len(repetitions) == count and announced[0] <= repetitions[0].at <= announced[1]


@pytest.mark.parametrize(("count", "support"), [(2, 0.95), (4, 0.5)])
def test_what_later_windows_reject_is_never_announced(count, support):
    def fickle(first, last):
        return truth((5, count, 1, support))(first, last) if last < 15 else []

    assert not counted(fickle, 40)[0]


def test_slow_movements_between_runs_of_strokes_are_not_counted():
    pieces = [one for start in (0, 30, 60) for one in ((start, 8, 1), (start + 10, 2, 9))]
    assert [one.count for one in counted(truth(*pieces, (90, 8, 1)), 110)[1]] == [8] * 4


def test_a_doubtful_slow_cycle_is_not_counted():
    assert not counted(truth((5, 6, 20, 0.5)), 150)[0]


@pytest.mark.parametrize("period", [5, 6, 7, 12, 80])
def test_slow_cycles_are_counted_once(period):
    (one,) = counted(truth((5, 6, period)), 9 * period)[1]
    assert (one.count, one.tempo) == (6, pytest.approx(60 / period, abs=0.1))


@pytest.mark.parametrize(("period", "start"), [(10, 0), (30, 0), (20, 30 * 86400)])
def test_the_network_counts_slow_cycles_across_a_short_gap_and_after_a_month(period, start):
    rng, counter, events = np.random.default_rng(0), FeatureCounter(load_network()), []
    harmonics = rng.normal(size=(2, 16))
    for time in np.arange(0, 4 * period, 0.5):
        edges = start + time + np.array([0, 0.5])
        if 1.5 * period <= time < 1.5 * period + 2:
            continue
        if time == 1.5 * period + 2:
            events += counter.skip_to(edges[0])
        angle = 2 * np.pi * time / period
        token = [np.cos(angle), np.sin(angle)] @ harmonics + rng.normal(0, 0.02, 16)
        events += counter.add(*[token.reshape(1, 1, 1, -1).astype(np.float32)] * 2, edges)
    events += counter.finish(0, 0, "ended")
    ends = [event.end - start for event in events if isinstance(event, RepetitionEvent)]
    assert ends == pytest.approx(period * np.arange(1, 5), abs=period / 5)


@pytest.mark.parametrize(("mistaken", "subjects"), [((48,), 1), ((48, 52), 2)])
def test_a_mistaken_search_for_subjects_does_not_last(mistaken, subjects, monkeypatch):
    def find_boxes(counter):
        return [Box(right=0.6), Box(left=0.4)] if counter._fast.now in mistaken else []

    monkeypatch.setattr(FeatureCounter, "_find_boxes", find_boxes)
    *events, end = events_of(truth((0, 75, 2)), 150)
    assert end.count == 75 and len(end.counts) == subjects
    others = [event for event in events if event.subject > 1]
    assert all(event.at < 120 for event in others)
    assert sum(event.count for event in others if event.event == "set") == sum(end.counts[1:])


def test_a_short_clip_ends_with_the_count_that_predict_gives():
    assert len(counted(truth((0.5, 2, 1)), 3)[0]) == 2


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=30)
def test_events_stay_in_order_whatever_the_counter_says(seed):
    rng = np.random.default_rng(seed)

    def anything(first, last):
        bounds = np.sort(rng.uniform(first - 1, last + 3, 2 * rng.integers(4))).clip(first, last)
        for start, end in bounds.reshape(-1, 2):
            if end - start > 0.3:
                yield segment(start, end, rng.uniform(0.7, 9), rng.uniform(0.3, 1))

    counted(anything, 40)


def sets_each_minute(first, last):
    nearby = range(max(int(first // 60) - 1, 0), int(last // 60) + 1)
    return truth(*((60 * minute, 20, 2) for minute in nearby))(first, last)


@pytest.mark.parametrize(
    ("see", "counts"), [(sets_each_minute, [20] * 20), (truth((0, 1200, 1)), [1200])]
)
def test_memory_stays_flat_and_the_count_does_not_drift(see, counts, monkeypatch):
    monkeypatch.setattr("workflows.streaming.sets._MEASURED", 60)
    held, sets = [], []
    for event in events_of(see, 1200):
        sets += [event.count] * isinstance(event, SetEvent)
        # The slow window's history is full after 630 s.
        if len(held) < 2 and event.at > (720, 1140)[len(held)]:
            gc.collect()
            held.append(sys.getallocatedblocks())
    assert sets == counts and held[1] < held[0] + 300
