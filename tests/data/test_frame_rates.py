"""`--fps` and the column `fps` state the rate at which a source was filmed."""

from pathlib import Path

import pytest
from PIL import Image
from support import ask, write_video

from data import open_store
from data.checking import check_dataset
from data.errors import UsageError
from data.sources.reading import read_source
from data.sources.writing import write_manifest
from data.sync.survey import survey
from extract.video.probe import probe


def videos(source, fps=None):
    dataset = read_source(source).with_fps(fps)
    return survey(dataset, dataset.rows, probe, {}).found


def write_frames(folder):
    Path(folder).mkdir()
    for i in range(4):
        Image.new("RGB", (16, 16), (i, 0, 0)).save(f"{folder}/{i}.png")


def test_a_stated_rate_scales_time_and_moves_no_position(here):
    write_video("a.mp4", 40, fps=20)
    Path("m.csv").write_text("video,cycles\na.mp4,0.5s-1.5s\n")
    plain, fast = videos("m.csv")["a.mp4"], videos("m.csv", 240)["a.mp4"]
    assert (plain.time_scale, fast.time_scale) == (1, pytest.approx(20 / 240))
    assert fast.labels.cycles == ((10, 30),) and fast.timeline == plain.timeline
    assert videos("m.csv", 20.02)["a.mp4"] == plain
    for video in (plain, fast):
        write_manifest(here / "m.csv", [video])
        assert videos("m.csv")["a.mp4"] == video


def test_one_option_may_not_reach_frames_and_a_video_that_disagrees(here):
    write_video("clips/a.mp4", 40, fps=20), write_frames("clips/frames")
    with pytest.raises(UsageError, match=r"--fps 8 would apply to .* a\.mp4, whose file has 20"):
        videos("clips", 8)
    assert [(v.fps, v.time_scale) for v in videos("clips", 20).values()] == [(20, 1)] * 2
    Path("m.csv").write_text("video,fps\nclips/a.mp4,\nclips/frames,8\n")
    assert [(v.fps, v.time_scale) for v in videos("m.csv", 40).values()] == [(20, 0.5), (8, 1)]


def test_a_missing_video_has_no_rate_to_disagree_with(here):
    write_frames("frames"), Path("m.csv").write_text("video\nframes\ngone.mp4\n")
    assert check_dataset(read_source("m.csv").with_fps(8), probe, skip_missing=True).usable


def test_a_new_rate_is_stored_and_encodes_nothing(here, narrow):
    write_video("a.mp4", 6, fps=20)
    command = "extract", "a.mp4", "--plan", "dense", "--weights", narrow
    assert ask(*command)["extracted"] == 1
    assert ask(*command, "--fps", "40")["extracted"] == 0
    assert open_store("features.zarr").info("a.mp4").time_scale == pytest.approx(0.5)
