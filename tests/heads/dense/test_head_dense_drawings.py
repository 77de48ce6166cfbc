"""Input with an exact period and no noise, which developers try first."""

import numpy as np
import pytest
from figures import film, timeline

import pipeline


@pytest.fixture(scope="module")
def counter():
    return pipeline.Counter()


def bouncing(block, period, cycles, ground=128):
    """Frames of a block that goes up and down, as the square of the mock camera does."""
    frames = np.full((period * cycles, 120, 160, 3), ground, np.uint8)
    for number, frame in enumerate(frames):
        top = int(48 + 30 * np.sin(2 * np.pi * number / period))
        frame[top : top + len(block), 65 : 65 + len(block)] = block
    return frames


def test_a_square_that_bounces_on_a_plain_ground_counts_once_a_bounce(counter):
    assert counter.count(bouncing(np.full((25, 25, 3), 255), 30, 10), 30).count == 10


@pytest.mark.parametrize("period", [6, 10, 15, 24])
def test_a_textured_block_with_a_whole_period(counter, period):
    block = np.random.default_rng(period).integers(0, 256, (30, 30, 3))
    assert counter.count(bouncing(block, period, 6, ground=30), 30).count == 6


def test_jumping_jacks_of_exactly_eight_frames(counter):
    frames = film((timeline([("jack", 9, 9 * 8 / 15)]), 0.5, 0.7))
    assert counter.count(frames, 15).count == 9


@pytest.mark.parametrize(
    ("period", "width"), [(5, 1), (10, 1), (20, 10), (30, 1), (30, 5), (50, 3)]
)
def test_a_train_of_pulses(counter, period, width):
    pulses = (np.arange(12 * period) + period // 2) % period < width
    assert counter.count(pulses.astype(float), 30).count == 12
