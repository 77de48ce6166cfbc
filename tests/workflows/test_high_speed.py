"""Recordings with more frames a second than the head looks at."""

import numpy as np
import pytest
from figures import film, timeline
from support import SHARED, needs_shared

import pipeline
from extract.engine.runner import EncoderRunner


@pytest.fixture(scope="module")
def counter():
    return pipeline.Counter()


def drawn(move, count, frames):
    return np.stack(film((timeline([(move, count, 1)], fps=frames), 0.5, 0.7), size=(160, 120)))


@pytest.mark.parametrize(("fps", "frames_a_cycle"), [(120, 4), (1000, 3.3), (20_000, 150)])
def test_a_fast_signal_is_counted_at_any_rate(counter, fps, frames_a_cycle):
    phase = 2 * np.pi * np.arange(round(40 * frames_a_cycle)) / frames_a_cycle
    noise = np.random.default_rng(0).normal(0, 0.03, (len(phase), 2))
    result = counter.count(np.column_stack([np.cos(phase), np.sin(phase)]) + noise, fps=fps)
    assert result.count == 40
    assert result.tempo == pytest.approx(60 * fps / frames_a_cycle, rel=0.03)


def test_a_fast_action_is_counted_from_frames_with_or_without_a_hint(counter):
    frames = drawn("jack", 30, 250)
    assert counter.count(frames, fps=500).count == 30
    assert counter.count(frames, fps=500, first_cycle=(8, 17)).count == 30


def test_a_slow_action_under_flickering_light_is_not_encoded_in_full(counter, monkeypatch):
    frames = drawn("squat", 4, 2000)
    light = 0.95 + 0.05 * np.cos(2 * np.pi * 100 * np.arange(len(frames)) / 500)
    frames = (frames * light[:, None, None, None].astype(np.float32)).astype(np.uint8)
    encoded, submit = [], EncoderRunner.submit

    def counting(self, windows, grids):
        encoded.extend(windows)
        return submit(self, windows, grids)

    monkeypatch.setattr(EncoderRunner, "submit", counting)
    assert counter.count(frames, fps=500).count == 4
    assert len(encoded) < len(frames) / 2


@needs_shared
@pytest.mark.parametrize(
    ("name", "fps", "count", "tempo"),
    [("fast_wings.mp4", None, 60, 3000), ("wrong_rate.mp4", 30, 12, 144)],
)
def test_laboratory_files(counter, name, fps, count, tempo):
    result = counter.count(SHARED / "cases" / name, fps=fps)
    assert (result.count, result.tempo) == (count, pytest.approx(tempo, rel=0.03))
