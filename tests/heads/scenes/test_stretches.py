"""From repetitions to sets, whichever head found them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.sets import subject_of
from heads.base import Alternative, Count
from heads.inputs.targets import density_target
from heads.scenes.stretches import Stretch, joined, sets_of
from workflows.outputs.overlay_drawing import running_count


def spans_of(*sets, period=1.0):
    """From each set's start and count."""
    starts = np.concatenate([start + period * np.arange(count) for start, count in sets])
    return np.column_stack([starts, starts + period])


def stretch(spans, start, end, action=None, **fields):
    edges = np.linspace(start, end, 10 * round(end - start) + 1)
    return Stretch(Count(density_target(edges, spans, len(spans)), edges, **fields), action)


@given(st.lists(st.tuples(st.integers(3, 9), st.floats(3, 30)), min_size=1, max_size=5))
def test_a_density_alone_is_parted_at_its_rests(plan):
    starts = np.cumsum([1, *(count + rest for count, rest in plan)])
    spans = spans_of(*zip(starts, (count for count, _ in plan), strict=False))
    subject = subject_of([*sets_of([stretch(spans, 0, starts[-1])])])
    assert [one.count for one in subject.sets] == [count for count, _ in plan]
    rests = [one.rest for one in subject.sets]
    assert rests == pytest.approx([*(rest for _, rest in plan[:-1]), None], abs=0.5)
    assert {(one.action, one.confidence) for one in subject.sets} == {(None, None)}


def test_a_pause_after_every_repetition_is_no_rest_but_a_longer_one_is():
    spans = spans_of(*((start, 1) for start in (0, 4, 8, 12, 40, 44, 48)))
    subject = subject_of([*sets_of([stretch(spans, 0, 50, repetitions=spans)])])
    assert [one.count for one in subject.sets] == [4, 3]


def test_actions_keep_their_own_tempo_and_doubts():
    slow, fast = spans_of((0, 3), period=2), spans_of((6, 8), period=0.5)
    other = (Alternative(4, "in pairs", repetitions=spans_of((6, 4))),)
    stretches = [
        stretch(slow, 0, 6, 7, repetitions=slow, confidence=0.9),
        stretch(fast, 6, 10, 2, repetitions=fast, confidence=0.5, doubt="fast", alternatives=other),
    ]
    count, subject = joined(stretches), subject_of([*sets_of(stretches)])
    assert [(one.action, one.tempo) for one in subject.sets] == [("A", 30), ("B", 120)]
    assert (subject.tempo, count.confidence, count.doubt) == (120, 0.45, "fast (6s to 10s)")
    assert [alternative.count for alternative in count.alternatives] == [3 + 4]
    [slowed] = joined(stretches, time_scale=2).alternatives
    assert (slowed.span, slowed.repetitions[-1].tolist()) == ((3, 5), [4.5, 5])
    assert running_count(subject, 5) == ["2", "set 1: 2"]
    assert running_count(subject, 7.2) == ["5", "set 2: 2"]


@pytest.mark.parametrize(("each", "is_doubtful"), [(0.75, True), (0.85, False)])
def test_sure_sets_can_add_up_to_a_doubtful_count(each, is_doubtful):
    parts = [(spans_of((start, 3)), start) for start in (0, 6)]
    sets = [stretch(s, at, at + 6, at, repetitions=s, confidence=each) for s, at in parts]
    assert bool(joined(sets).doubt) == is_doubtful
