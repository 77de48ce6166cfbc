"""Measures of drawn videos, in every output."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from browsing import chromium, visiting
from PIL import Image, ImageDraw
from pytest import approx
from support import SHARED, ask, invoke, needs_shared, write_video

import pipeline
from data.prediction import Predictions
from data.views import MOTION
from extract.engine import windows
from extract.motion.flow import flow_between
from extract.video import decode
from workflows.outputs.overlay_drawing import running_count
from workflows.outputs.text import predictions_text
from workflows.streaming.measuring import Measurer, MotionHistory

FPS = 20
SIZES = np.array([1, 0.9, 0.8, 0.7, 0.6, 0.5])
STARTS = 1 + 1.6 * np.arange(6)  # Each goes out for 0.5 s, and back for 0.8 s.
RANGES = SIZES / np.median(SIZES)


def frames(shake=0, plain=False):
    """A box on a wall of the same brightness, or on a patchwork."""
    rng, times = np.random.default_rng(0), np.arange(round(11.5 * FPS)) / FPS
    tiles = np.full((1, 1, 3), 130) if plain else rng.integers(110, 200, (12, 16, 3))
    wall = Image.fromarray(tiles.astype(np.uint8)).resize((200, 160), Image.Resampling.BICUBIC)
    phases = np.interp(times[:, None] - STARTS, [0, 0.5, 1.3], [0, np.pi, 2 * np.pi])
    pictures = []
    for time, height in zip(times, (1 - np.cos(phases)) @ SIZES * 25, strict=True):
        picture = wall.resize((800, 640))
        top = 4 * (95 - height)
        ImageDraw.Draw(picture).rectangle((320, top, 480, top + 140), (230, 90, 70))
        x, y = 80 + 4 * shake * np.sin([2.3 * time, 1.1 * time + 1])
        pictures.append(np.asarray(picture.resize((160, 120), box=(x, y, x + 640, y + 480))))
    return np.array(pictures)


@pytest.fixture(scope="module")
def counter():
    return pipeline.Counter()


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    return write_video(path, frames(), fps=FPS, options={"g": "50"})


def check(repetitions, time_scale=1):
    assert [one.start for one in repetitions] == approx(STARTS, abs=0.08)
    assert [one.turn for one in repetitions] == approx(STARTS + 0.5, abs=0.08)
    assert [one.out / time_scale for one in repetitions] == approx([0.5] * 6, abs=0.1)
    assert [one.back / time_scale for one in repetitions] == approx([0.8] * 6, abs=0.12)


@pytest.mark.parametrize("scene", [{"shake": 8}, {"plain": True}])
def test_a_shrinking_movement_is_measured(counter, scene):
    result = counter.count(frames(**scene), fps=FPS, end="10.5s")
    check(result.repetitions)
    assert [one.range for one in result.repetitions] == approx(RANGES, abs=0.1)
    assert result.sets[0].range_trend == approx(-0.5, abs=0.06)


def test_checked_labels_keep_their_count_and_boundaries_in_every_output(counter, video, here):
    cycles = " ".join(f"{start:.0f}-{start + 26:.0f}" for start in STARTS * FPS)
    write_video("typed.mp4", 40)
    Path("m.csv").write_text(f"video,count,cycles\n{video},6,{cycles}\ntyped.mp4,17,")
    files = {"summary": "s.csv", "report": "r.html", "manifest": "d.csv", "csv": "c.csv"}
    result = counter.predict("m.csv", corrected=True, **files)
    assert not result.failed
    marked, typed = result.predictions
    check(marked.repetitions)
    assert [one.end for one in marked.repetitions] == approx(STARTS + 1.3, abs=1e-3)
    assert [one.range for one in marked.repetitions] == approx(RANGES, abs=0.1)
    assert (typed.count, typed.corrected, typed.repetitions) == (17, True, [])
    for table in ("s.csv", "d.csv"):
        rows = csv.DictReader(Path(table).read_text("utf-8-sig").splitlines())
        assert [row["count"] for row in rows] == ["6", "17"]
    assert "23 repetitions" in Path("r.html").read_text("utf-8")
    assert predictions_text(Predictions([typed], [])) == "typed.mp4: 17 repetitions"
    assert running_count(typed, 0.1) == ["17"]


def test_flow_is_in_shares_of_the_picture():
    tiles = np.random.default_rng(0).integers(0, 255, (20, 20, 3), np.uint8)
    picture = np.asarray(Image.fromarray(tiles).resize((200, 200), Image.Resampling.BICUBIC))
    flow = flow_between(picture[20:180, 20:180], picture[24:184, 14:174])
    assert np.median(flow, axis=(0, 1)) == approx([6 / 160, -4 / 160], abs=0.002)


def test_durations_are_real_time_and_positions_the_files(counter, video):
    check(counter.count(video, fps=2 * FPS).repetitions, time_scale=0.5)


def test_motion_is_cached_and_skipped_on_request(counter, video, tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE", str(tmp_path))
    monkeypatch.setattr(decode, "WORTH_SKIPPING", 0)  # Threads then share the video.
    pairs = []
    monkeypatch.setitem(windows._FLOWS, MOTION, lambda *a: pairs.append(1) or flow_between(*a))
    plain = counter.count(video, measures=False)
    assert not pairs and plain.curve is None and {one.range for one in plain.repetitions} == {None}
    result = counter.count(video)
    assert (result.count, result.tempo, len(pairs)) == (plain.count, plain.tempo, 229)
    check(result.repetitions)
    assert counter.count(video) == result and len(pairs) == 229


def test_every_output_has_the_measures(video, here):
    Path("r.csv").write_text(
        "video,subject,set,action,repetition,start,end,duration\r\n", "utf-8-sig"
    )
    [found] = ask("predict", video, "--csv", "r.csv", "--report", "r.html")["predictions"]
    assert "curve" not in json.dumps(found) and found["sets"][0]["halts"] == 0
    with Path("r.csv").open(encoding="utf-8-sig") as file:
        for row, one in zip(csv.DictReader(file), found["repetitions"], strict=True):
            for name in ("turn", "out", "back", "pause", "range"):
                assert row[name] == ("" if one[name] is None else str(one[name]))
    sentence = f"kept their speed but got {-found['sets'][0]['range_trend']:.0%} smaller"
    assert sentence in invoke("predict", video).stdout
    assert "range" not in invoke("predict", video, "--no-measures").stdout
    with chromium() as browser, visiting(browser, (here / "r.html").as_uri()) as page:
        assert sentence in page.inner_text(".trends")
        labels, bars = page.locator(".movement b").all(), page.locator(".track [data-index]").all()
        for label, bar, size in zip(labels, bars, RANGES, strict=True):
            assert int(label.inner_text()[:-1]) == approx(100 * size, abs=8)
            assert 0 < label.bounding_box()["x"] - bar.bounding_box()["x"] < 40


def test_a_stream_measures_as_it_goes(counter):
    stream = counter.stream(FPS)
    *repetitions, whole, _ = [e for frame in frames() for e in stream.push(frame)] + stream.close()
    assert [one.turn for one in repetitions] == approx(STARTS + 0.5, abs=0.06)
    so_far = [size / np.median(SIZES[: i + 1]) for i, size in enumerate(SIZES)]
    assert [one.range for one in repetitions] == approx(so_far, abs=0.08)
    assert (whole.range_trend, whole.halts) == (approx(-0.5, abs=0.06), 0)


def test_a_signal_is_measured_in_any_unit_around_its_gaps(counter):
    times = np.arange(round(11.5 * FPS)) / FPS
    phases = np.interp(times[:, None] - STARTS, [0, 0.5, 1.3], [0, np.pi, 2 * np.pi])
    angle = 1e6 + 1e3 * np.cos(phases) @ SIZES
    angle[[30, 100]] = np.nan
    result = counter.count(angle, fps=FPS)
    check(result.repetitions)
    assert [one.range for one in result.repetitions] == approx(RANGES, abs=0.04)


def test_a_store_gives_times_but_no_range_which_its_features_would_understate(counter, video, here):
    invoke("extract", video, "--encoder", "light", "--plan", "dense")
    [result] = counter.predict(store="features.zarr", report="r.html").predictions
    assert [one.turn for one in result.repetitions] == approx(STARTS + 0.5, abs=0.15)
    assert {one.range for one in result.repetitions} == {result.sets[0].range_trend} == {None}
    assert 'class="movement"' in Path("r.html").read_text()


@needs_shared
def test_the_shared_cases(counter):
    def only_set(name):
        [one] = counter.count(SHARED / f"cases/{name}.mp4").sets
        return one

    taps, beats, lifts = map(only_set, ["fading_taps", "skipped_beats", "slow_last_rep"])
    assert (taps.halts, taps.range_trend) == (2, approx(-0.8, abs=0.1))
    assert (beats.halts, beats.mean_rate) == (3, approx(101, abs=3))
    assert [one.out for one in lifts.repetitions] == approx([0.9] * 5, abs=0.1)
    assert [one.back for one in lifts.repetitions] == approx([0.7, 0.8, 0.9, 1.2, 3.2], rel=0.07)


def test_a_streams_repetitions_stay_in_order_whatever_the_counter_says():
    rng, motion, timings, end = np.random.default_rng(0), MotionHistory(), [], 0.0
    measurer = Measurer(motion)
    for number, picture in enumerate([*frames()] * 3):
        motion.add(picture, now := number / FPS)
        if rng.random() < 0.06:
            bounds = np.sort(rng.uniform(max(end, now - 5), now, rng.integers(2, 5)))
            spans, end = np.c_[bounds[:-1], bounds[1:]], bounds[-1]
            for first in range(len(spans)):
                timings.append(
                    measurer.measure(timings if rng.random() < 0.9 else [], spans[first:])
                )
    edges = [time for one in timings for time in one[:2]]
    assert edges == sorted(edges) and any(one.is_measured for one in timings)
    assert all(one.start <= one.turn <= one.end for one in timings if one.is_measured)
