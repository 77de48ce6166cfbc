import csv
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import DATASETS, SHARED, ask, invoke, needs_shared, write_video

import pipeline
from data import open_store
from data.errors import PipelineError
from data.records import Video
from data.sets import SetSpans, subject_of
from data.sources.rows import Row
from extract.video.probe import probe
from workflows.demo.drawing import draw_dataset
from workflows.outputs.overlay import overlay_paths, write_overlay

AWKWARD = SHARED / "awkward-videos"


@needs_shared
def test_the_awkward_videos_count_six_or_are_refused(imagenet):
    with (SHARED / "awkward-videos.csv").open(encoding="utf-8") as stream:
        cases = list(csv.DictReader(stream))
    result = ask("predict", AWKWARD, status=1)
    assert {p["id"] for p in result["failed"]} == {
        c["file"] for c in cases if c["outcome"] == "refused"
    }
    counts = {p["id"]: p["count"] for p in result["predictions"]}
    whole = [case["file"] for case in cases if case["frames"] == "120"]
    assert [counts[name] for name in whole] == [6] * 9 and counts["three-frames.mp4"] == 0


def test_one_call_counts_a_drawn_clip_and_shows_why(here, imagenet):
    with draw_dataset(here, {"test": 3}).open() as stream:
        row = list(csv.DictReader(stream))[1]
    counted = pipeline.count(row["video"], report="page.html", overlay=".")
    assert counted.count == len(counted.repetitions) == int(row["count"]) == 7
    first, last = int(row["cycles"].partition("-")[0]), int(row["cycles"].rpartition("-")[2])
    assert counted.tempo == pytest.approx(60 * 7 / ((last - first) / 30), rel=0.1)
    assert Path("page.html").read_text().count("data:image/jpeg") >= 7
    assert probe(Path("01-squat.counted.mp4")) == probe(Path(row["video"]))


@needs_shared
def test_a_hand_held_pan_over_a_photograph_counts_zero(here, imagenet):
    rng = np.random.default_rng(0)
    with av.open(str(sorted((DATASETS / "quva/videos").iterdir())[10])) as video:
        scene = next(video.decode(video=0)).to_ndarray(format="rgb24", width=760, height=480)
    shake = gaussian_filter(rng.normal(0, 6, (120, 2)), (3, 0))
    corners = (shake + np.outer(range(120), [0, 3]) + 30).astype(int)
    write_video("pan.mp4", [scene[y : y + 240, x : x + 320] for y, x in corners])
    assert pipeline.count("pan.mp4").count == 0


def test_the_overlay_counts_up_and_keeps_timing_and_picture(here):
    times = np.cumsum([0, *[1 / 30] * 15, *[0.1] * 14])
    path = write_video("a.mp4", [np.full((96, 160, 3), (200, 60, 30), np.uint8)] * 30, times=times)
    video = Video(id="a", content="", timeline=probe(path), start=0, end=30)
    subject = subject_of([SetSpans(times[[[0, 10], [10, 20]]])])
    write_overlay(Path("b.mp4"), path, video, [subject])
    with av.open("b.mp4") as container:
        frames = [
            (frame.time, frame.to_ndarray(format="rgb24").astype(int))
            for frame in container.decode(video=0)
        ]
    np.testing.assert_allclose([time for time, _ in frames], times, atol=0.002)
    pictures = np.array([picture for _, picture in frames])
    assert np.flatnonzero(np.abs(np.diff(pictures, axis=0)).max(axis=(1, 2, 3)) > 100).tolist() == [
        8,
        18,
    ]
    np.testing.assert_allclose(pictures[0, 20, 100], (200, 60, 30), atol=6)


@needs_shared
@pytest.mark.parametrize("letter", ["a", "я", "深"])
def test_a_video_deep_in_folders_gets_an_overlay_name_that_can_be_written(letter, here):
    rows = [Row(f"{first}/{letter * 80}/{letter * 80}/{letter * 60}.mp4", here) for first in "12"]
    for path in overlay_paths(rows, here).values():
        path.touch()
    assert len(list(here.iterdir())) == 2


def test_the_overlay_keeps_the_sound(here, narrow):
    invoke("predict", "--weights", narrow, "--overlay", AWKWARD / "audio-first.mp4")
    with av.open("audio-first.counted.mp4") as container:
        assert sum(frame.samples / frame.sample_rate for frame in container.decode(audio=0)) > 3.5


def test_no_video_is_written_over(here, narrow):
    before = write_video("a.mp4").read_bytes()
    write_video("b.mp4")
    invoke("predict", "--weights", narrow, "--overlay", "a.mp4", "b.mp4", status=1)
    invoke("predict", "--weights", narrow, "--report", "a.mp4", "b.mp4", status=2)
    assert Path("a.mp4").read_bytes() == before
    for _ in range(2):
        invoke("predict", "b.mp4", "--weights", narrow, "--overlay", "out.mp4")


def test_namesakes_stay_apart_and_a_failure_spares_the_rest(here, narrow):
    write_video("a/1.mp4"), write_video("b/1.mp4", seed=1)
    result = ask("predict", "a/1.mp4", "b/1.mp4", "gone.mp4", "--weights", narrow, status=1)
    assert [p["id"] for p in result["predictions"]] == ["a/1.mp4", "b/1.mp4"]
    assert result["failed"][0]["id"] == "gone.mp4"
    with pytest.raises(PipelineError, match="no such file"):
        pipeline.count("gone.mp4")


def test_a_trained_run_counts_a_file_as_it_counts_the_store(here, narrow):
    for i in range(3):
        write_video(f"{i}.mp4", 12, seed=i)
    Path("m.csv").write_text(
        "video,split,count,first_cycle\n0.mp4,train,3,0-4\n1.mp4,train,2,0-6\n2.mp4,val,3,0-4\n"
    )
    invoke("extract", "m.csv", "--plan", "fca", "--weights", narrow)
    invoke("train", "--head", "fca", "--epochs", 1)
    [scored] = ask("evaluate")["predictions"]
    assert open_store("features.zarr").info(scored["id"]).split == "val"
    shutil.rmtree("features.zarr")
    assert pipeline.count("2.mp4", "runs/fca", first_cycle=(0, 4)).estimate == pytest.approx(
        scored["estimate"], abs=0.01
    )
    assert (
        "--first-cycle"
        in ask("predict", "2.mp4", "--run", "runs/fca", status=1)["failed"][0]["reason"]
    )


def test_a_second_look_encodes_nothing(here, monkeypatch):
    write_video("a.mp4", 40, seed=31), write_video("b.mp4", 40, seed=32)
    first = ask("predict", "a.mp4")
    with monkeypatch.context() as patch:
        patch.setattr("extract.engine.batching.encode", lambda *_: 1 / 0)
        assert ask("predict", "a.mp4", "--report") == first
        invoke("predict", shutil.copy("a.mp4", "moved.mp4"), "--first-cycle", "0-19", "--repeats")
        for other in (["b.mp4"], ["a.mp4", "--precision", "fp32"]):
            with pytest.raises(ZeroDivisionError):
                invoke("predict", *other)


@pytest.mark.parametrize(
    "words",
    [
        "--overlay a.mp4 --report page.html",
        "--report page.html --overlay a.mp4",
        "--overlay . --report page.html a.mp4",
    ],
)
def test_an_option_does_not_take_the_video_for_its_value(words, here):
    write_video("a.mp4")
    assert ask("predict", *words.split())["predictions"][0]["id"] == "a.mp4"
    assert Path("page.html").exists() and Path("a.counted.mp4").exists()


def test_a_report_replaces_only_a_report_and_never_costs_the_counts(here):
    write_video("a.mp4")
    Path("mine.html").write_text("<p>Mine")
    assert "left as it is" in invoke("predict", "a.mp4", "--report", "mine.html", status=1).stderr
    assert Path("mine.html").read_text() == "<p>Mine"
    result = ask("predict", "a.mp4", "--report", "mine.html/page.html", status=1)
    assert result["predictions"] and "cannot be written" in result["failed"][0]["reason"]
    invoke("predict", "a.mp4", "--report")
    invoke("predict", "gone.mp4", "--report", status=1)
    assert "<h3>a.mp4" in Path("counts.html").read_text()
