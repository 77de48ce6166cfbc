"""The search for changes, on made features whose cuts, stills and actions are known."""

import numpy as np
import pytest

from heads.scenes.changes import find_series, find_shots
from heads.scenes.clips import Clip

RATE = 10  # tokens a second, and in a repetition


def clip_of(*parts):
    features = np.concatenate(parts).astype(np.float16)
    return Clip(features, np.arange(len(features) + 1) / RATE)


def action(rng, count, columns=slice(None)):
    """Repetitions of a new movement, in some columns of the grid."""
    phases = np.arange(count * RATE)[:, None, None, None] / RATE + rng.random((3, 3, 16))
    moved = np.zeros(phases.shape)
    moved[:, :, columns] = 0.3 * np.cos(2 * np.pi * phases)[:, :, columns]
    return moved + rng.normal(0, 0.002, phases.shape)


@pytest.mark.parametrize("seed", range(5))
def test_shots_end_at_cuts_and_leave_out_stills(seed):
    rng, parts, expected = np.random.default_rng(seed), [], []
    for count in rng.integers(3, 60, size=4):
        shot, held = action(rng, count) + rng.normal(size=(3, 3, 16)), rng.choice([0, 30])
        start = sum(map(len, parts)) + held
        parts += [shot[:1].repeat(held, axis=0), shot]
        expected.append((start, start + len(shot)))
    np.testing.assert_allclose(find_shots(clip_of(*parts)), expected, atol=1)


@pytest.mark.parametrize("tokens", [1, 2, 3, 4, 50])
def test_a_blank_clip_of_any_length_is_one_shot(tokens):
    assert find_shots(clip_of(np.zeros((tokens, 3, 3, 16)))) == [(0, tokens)]


def series_of(clip):
    starts = np.arange(len(clip) // RATE, dtype=float)
    return find_series(clip, np.column_stack([starts, starts + 1]))


@pytest.mark.parametrize("seed", range(5))
def test_a_series_ends_where_the_movement_changes(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(3, 12, size=rng.integers(1, 5))
    found = series_of(clip_of(*(action(rng, count) for count in counts)))
    assert [(one.last - one.first, one.is_walk) for one in found] == [(n, False) for n in counts]


def test_crossing_the_picture_is_a_walk_only_beside_an_action_that_stays():
    rng = np.random.default_rng(0)
    strides = [action(rng, 1, column) for column in (0, 0, 1, 1)]
    assert series_of(clip_of(*strides, action(rng, 5, 2))) == [(0, 4, True), (4, 9, False)]
    assert not any(one.is_walk for one in series_of(clip_of(*strides)))
