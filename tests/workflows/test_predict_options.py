"""Choosing a part of a video, and the tables that `predict` writes."""

import csv
from pathlib import Path

import figures
import pytest
from support import ask, invoke, write_video

import pipeline
from data import open_store


@pytest.fixture(scope="module")
def two_sets(tmp_path_factory):
    """Four squats from 0 s to 5 s, and three from 9 s to 13 s, on the right of the picture."""
    steps = [("squat", 4, 5), ("rest", 0, 4), ("squat", 3, 4)]
    pictures = figures.film((figures.timeline(steps), 0.7, 0.7))
    return write_video(tmp_path_factory.mktemp("clips") / "=sets.mp4", pictures, fps=figures.FPS)


def test_sets_are_in_json_text_and_the_table(two_sets, here):
    [counted] = ask("predict", two_sets, "--csv", "out.csv")["predictions"]
    first, second = counted["sets"]
    assert (first["count"], second["count"], second["rest"]) == (4, 3, None)
    assert first["rest"] == pytest.approx(4, abs=0.7)
    assert first["tempo"] == pytest.approx(48, rel=0.1)
    assert counted["subjects"][0]["sets"] == counted["sets"]
    with Path("out.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert " ".join(row["set"] + row["repetition"] for row in rows) == "11 12 13 14 21 22 23"
    assert {(row["video"], row["subject"]) for row in rows} == {("'=sets.mp4", "1")}
    for row, one in zip(rows, counted["repetitions"], strict=True):
        assert float(row["duration"]) == pytest.approx(one["end"] - one["start"], abs=0.002)
    assert "Set 2" in invoke("predict", two_sets, "--csv", "out.csv").stdout


def test_a_part_is_counted_in_the_whole_files_times_and_pixels(two_sets):
    later = pipeline.count(two_sets, start="0:07", crop=(160, 0, 160, 240))
    assert later.count == 3 and later.sets[0].start == pytest.approx(9, abs=0.5)
    assert later.subjects[0].region[0] >= 160
    assert pipeline.count(two_sets, end=100, crop="0,0,100,240").count == 0


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--crop 1,2,3", 2, "x,y,width,height"),
        ("--start soon", 2, "--start"),
        ("--first-cycle 0-9 --first-cycle 9", 2, "--first-cycle"),
        ("--crop 100,0,100,50", 1, "not inside"),
        ("--start 4 --end 2", 1, "reversed"),
        ("--csv a.csv --manifest a.csv", 2, "its own file"),
        ("--manifest a.json", 2, ".csv"),
    ],
)
def test_a_wrong_option_is_named(options, status, message, here):
    assert (
        message in invoke("predict", write_video("a.mp4"), *options.split(), status=status).output
    )


def test_drafts_are_extracted_from_another_folder_and_never_scored(two_sets, here):
    Path("labels").mkdir()
    for _ in range(2):
        counted = pipeline.count(two_sets, start="7s", manifest="labels/drafts.csv")
    invoke("extract", "labels/drafts.csv", "--encoder", "light", "--plan", "dense")
    [video] = open_store("features.zarr").videos()
    assert (video.start, video.labels.count, video.labels.draft) == (105, 3, True)
    assert video.labels.cycles[0][0] == round(counted.repetitions[0].start * figures.FPS)
    assert video.labels.truth is None


@pytest.mark.parametrize("option", ["--csv", "--manifest"])
def test_a_table_replaces_no_labels_and_never_costs_the_counts(option, here):
    write_video("a.mp4")
    Path("mine.csv").write_text("video,count\na.mp4,1\n")
    invoke("extract", "mine.csv", "--encoder", "light", "--plan", "dense")
    invoke("store", "labels", "features.zarr", "--out", "stored.csv")
    for name in ("mine.csv", "stored.csv"):
        before = Path(name).read_bytes()
        assert "left as it is" in invoke("predict", "a.mp4", option, name, status=1).stderr
        assert Path(name).read_bytes() == before
    result = ask("predict", "a.mp4", option, "mine.csv/out.csv", status=1)
    assert result["predictions"] and "cannot be written" in result["failed"][0]["reason"]
