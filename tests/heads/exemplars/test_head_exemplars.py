"""Rules from labels, and counts from rules, on observations that are made up here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import record

from data.prediction import Observation, Signature
from data.records import LabelledSet
from heads.base import Count
from heads.exemplars.learning import exemplars_of
from heads.exemplars.matching import count_with_exemplars, find_match, similarity
from heads.exemplars.signatures import observe
from heads.scenes.clips import Clip
from heads.scenes.regions import Box
from heads.scenes.stretches import Stretch


def even(count, period=1.0, start=0.0):
    return start + period * (np.arange(count)[:, None] + [0, 1])


def seen(count, action=0, period=1.0, start=0.0, alternatives=(), is_counted=True):
    """Actions have nothing in common with each other."""
    signature = Signature(np.eye(8, dtype=np.float32)[[action]], np.zeros(8, np.float32))
    span, spans = (start, start + count * period), even(count, period, start)
    return Observation(signature, span, spans, list(alternatives), is_counted, action)


def learnt(observations, count, cycles=(), **labels):
    frames = tuple(map(tuple, (np.array(cycles) * 30).round().astype(int).tolist()))
    return exemplars_of(record("a.mp4", 9000, count=count, cycles=frames, **labels), observations)


@given(st.integers(2, 20), st.integers(2, 4), st.integers(4, 30), st.booleans())
def test_a_correction_carries_over_to_its_action_and_to_no_other(cycles, parts, later, marked):
    fewer = learnt([seen(cycles * parts)], cycles, even(cycles, parts) if marked else ())
    more = learnt([seen(cycles)], cycles * parts, even(cycles * parts, 1 / parts) if marked else ())
    assert count_with_exemplars([seen(later)], fewer) == later // parts
    assert count_with_exemplars([seen(later)], more) == later * parts
    assert count_with_exemplars([seen(later, action=1)], fewer + more) == later


@pytest.mark.parametrize(("counted", "labelled"), [(2, 1), (2, 3), (10, 7), (10, 14), (8, 8)])
def test_a_slip_is_no_rule(counted, labelled):
    assert count_with_exemplars([seen(12)], learnt([seen(counted)], labelled)) == 12


def test_fewer_cycles_of_the_same_length_are_no_pairs():
    assert count_with_exemplars([seen(12)], learnt([seen(10)], 5, even(5))) == 12


def test_a_video_that_is_counted_as_meant_already_is_left_alone():
    strokes = learnt([seen(5, period=2)], 10)
    assert [count_with_exemplars([seen(6, period=p)], strokes) for p in (1, 1.1, 1.6, 2.5)] == [
        6,
        6,
        12,
        12,
    ]


def test_a_correction_that_a_confirmation_rivals_needs_the_counter_s_own_alternative():
    exemplars = learnt([seen(10)], 5) + learnt([seen(10, period=0.7)], 10)
    assert count_with_exemplars([seen(8)], exemplars) == 8
    assert count_with_exemplars([seen(8, alternatives=[even(4, 2)])], exemplars) == 4


def test_a_confirmation_picks_the_alternative_that_has_its_tempo():
    strokes, offered = learnt([seen(20, period=0.5)], 20), [even(12, 0.5)]
    assert count_with_exemplars([seen(6, alternatives=offered)], strokes) == 12
    assert count_with_exemplars([seen(6)], strokes) == 6


def test_the_nearest_exemplar_decides_even_if_it_only_confirms():
    pairs, confirmed = learnt([seen(10, period=0.5)], 5), learnt([seen(10, period=0.3)], 10)
    assert count_with_exemplars([seen(8, period=0.3)], pairs) == 4
    assert count_with_exemplars([seen(8, period=0.3)], pairs + confirmed) == 8


def test_each_action_of_a_video_gets_its_own_rule_and_name():
    sets = (LabelledSet(0, 240, "squat"),)
    exemplars = learnt([seen(8), seen(6, action=1, start=10)], 4, even(4, 2), sets=sets)
    assert [(one.rule.factor, one.rule.name) for one in exemplars] == [(0.5, "squat"), (0, None)]
    assert learnt([seen(8), seen(6, action=1, start=10)], 7) == []  # Either may be miscounted.


def test_a_faint_rhythm_is_counted_only_by_an_exemplar_that_was_missed_too():
    faint = seen(6, is_counted=False)
    assert count_with_exemplars([faint], learnt([seen(5, is_counted=False)], 5)) == 6
    assert count_with_exemplars([faint], learnt([seen(5)], 5)) == 0
    assert count_with_exemplars([seen(6)], learnt([faint], 0)) == 6


def test_a_slow_cycle_is_taken_from_the_alternative_whatever_strokes_it_holds():
    pieces = learnt([seen(32)], 4)
    match = find_match(seen(30, alternatives=[even(5, 30)]), pieces)
    np.testing.assert_array_equal(match.spans, even(5, 30))


def test_similarity_compares_the_square_roots_of_the_channels_correlations():
    rng, edges = np.random.default_rng(0), np.arange(49) / 8
    roots, observations = [], []
    for _ in range(2):
        features = rng.normal(size=(48, 4)) @ rng.normal(size=(4, 16))
        clip = Clip(features.reshape(48, 1, 1, 16), edges)
        observations.append(observe(clip, Stretch(Count(np.ones(48), edges, even(6))), Box()))
        cycles = features.reshape(6, 8, 16)
        moves = (cycles - cycles.mean(1, keepdims=True)).reshape(48, 16)
        values, vectors = np.linalg.eigh(np.corrcoef(moves.T))
        roots.append(vectors * values.clip(0) ** 0.5 @ vectors.T / 4)
    [exemplar] = learnt(observations[:1], 6)
    expected = (roots[0] * roots[1]).sum()
    assert similarity(observations[1], exemplar) == pytest.approx(expected, abs=1e-3)
