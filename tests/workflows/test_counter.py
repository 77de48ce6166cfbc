"""`pipeline.Counter` on everything that it takes, and the files that a count writes."""

import gc
import io
import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import openpyxl
import pytest
from figures import FPS, film, timeline
from support import ask, invoke, write_video

import pipeline
from data.errors import PipelineError, UsageError
from data.prediction import Prediction
from data.records import Video
from data.sets import SetSpans, split_at_rests, subject_of
from data.timeline import Timeline
from workflows.outputs.draft_manifest import write_drafts


def squats():
    """Six, of a second each."""
    return np.stack(film((timeline([("squat", 6, 6)]), 0.5, 0.7), size=(160, 120)))


def wave(cycles=8, period=20):
    return np.sin(2 * np.pi * np.arange(cycles * period) / period)


@pytest.fixture(scope="module")
def counter():
    return pipeline.Counter()


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", squats(), fps=FPS)


def facts(result):
    return {key: value for key, value in result.to_dict().items() if key != "id"}


def test_a_file_its_bytes_and_its_frames_give_one_result(counter, video, here):
    expected = counter.count(video)
    assert expected.count == 6
    assert [expected.to_dict()] == ask("predict", video)["predictions"]
    for source in (video.read_bytes(), io.BytesIO(video.read_bytes())):
        assert facts(counter.count(source)) == facts(expected)
    with av.open(video) as container:
        frames = np.stack([one.to_ndarray(format="rgb24") for one in container.decode(video=0)])
    from_array = counter.count(frames, fps=FPS)
    assert from_array.count == 6 and from_array.tempo == pytest.approx(expected.tempo, rel=0.02)
    np.save("frames.npy", frames)
    for source in (list(frames), iter(frames), "frames.npy"):
        assert facts(counter.count(source, fps=FPS)) == facts(from_array)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frames: frames[..., 1],
        lambda frames: frames[..., 1].astype(np.uint16) * 3,
        lambda frames: (np.kron(one, np.ones((5, 5, 1), np.uint8)) for one in frames),
    ],
    ids=["grey", "ten bits", "large, and read once"],
)
def test_other_frames(counter, convert):
    assert counter.count(convert(squats()), fps=FPS).count == 6


def test_frames_take_parts_and_outputs(counter, here):
    options = {"start": "2s", "crop": (40, 0, 80, 120), "overlay": "o.mp4", "report": "a.html"}
    result = counter.count(squats(), fps=FPS, **options)
    assert result.count == 4 and result.repetitions[0].start >= 2
    assert Path("o.mp4").stat().st_size and "data:video/mp4" in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(
    "signal",
    [wave(), 1e9 + 1e6 * wave(), 1e-9 * wave(), wave().clip(0), list(wave())],
    ids=["plain", "large", "tiny", "half zero", "a list"],
)
def test_a_signal_is_counted_whatever_its_unit(counter, signal):
    result = counter.count(signal, fps=20)
    assert (result.count, result.doubt) == (8, None)
    assert result.tempo == pytest.approx(60, rel=0.05)


def test_keypoints_may_go_missing(counter, here):
    rng = np.random.default_rng(1)
    points = 200 + wave()[:, None, None] * rng.normal(0, 30, (17, 2))
    points[rng.random((160, 17)) < 0.2] = np.nan
    points[50:54], points[:, 3] = np.nan, np.nan
    np.save("pose.npy", points)
    assert ask("predict", "pose.npy", "--fps", 20)["predictions"][0]["count"] == 8
    assert "--fps" in ask("predict", "pose.npy", status=1)["failed"][0]["reason"]


@pytest.mark.parametrize(
    ("source", "fps", "cause"),
    [
        (np.zeros(30), None, "Pass fps"),
        (np.zeros(30), -1, "above 0"),
        (np.zeros((0, 3)), 30, "not a row of numbers"),
        (np.full(30, np.nan), 30, "missing"),
        (np.array(["a"]), 30, "not a row of numbers"),
        (np.zeros((4, 96, 96, 3), np.float32), 30, "look like pictures"),
        (np.zeros((4, 3, 96, 96), np.uint8), 30, "look like pictures"),
        ([np.zeros((96, 96), np.uint8), np.zeros((64, 96), np.uint8)], 30, "the first was"),
        (iter([np.zeros((96, 96), np.uint8), None]), 30, "a frame is None"),
        (iter([]), 30, "nothing to count"),
        (iter([]), None, "nothing to count"),
        (cv2.VideoCapture(), None, "iterable of frames"),
        (3, 30, "int cannot be counted"),
        (b"not a video", None, "video"),
        (io.StringIO("text"), None, "'rb'"),
    ],
)
def test_what_cannot_be_counted_is_named(counter, source, fps, cause):
    with pytest.raises(PipelineError, match=cause):
        counter.count(source, fps=fps)


def test_paths_come_in_any_iterable(counter, video):
    for sources in (video.parent.glob("*.mp4"), {video}, (str(video),)):
        assert [one.count for one in counter.predict(sources).predictions] == [6]


def test_a_file_is_read_from_its_start_and_must_be_open(counter, video):
    with io.BytesIO() as upload:
        upload.write(video.read_bytes())
        assert [counter.count(upload).count for _ in range(2)] == [6, 6]
    with pytest.raises(UsageError, match="'rb'"):
        counter.count(upload)


@pytest.mark.parametrize("fps", [Fraction(20), np.float32(20)])
def test_a_frame_rate_is_any_kind_of_number(counter, video, fps):
    for source in (wave(), video):
        result, expected = counter.count(source, fps=fps), counter.count(source, fps=20.0)
        assert json.dumps(result.to_dict()) == json.dumps(expected.to_dict())


def test_a_masked_value_is_missing(counter):
    is_missing = np.arange(160) % 17 == 3
    masked = np.ma.masked_array(np.where(is_missing, 1e4, wave()), is_missing)
    expected = counter.count(np.where(is_missing, np.nan, wave()), fps=20)
    assert counter.count(masked, fps=20) == expected and expected.count == 8


def test_a_hint_may_be_an_array_and_a_lone_number_is_refused(counter):
    expected = counter.count(wave(), fps=20, first_cycle="0-20")
    for hint in (np.array([0, 20]), np.array([[0, 20]]), [(0, 20)]):
        assert counter.count(wave(), fps=20, first_cycle=hint) == expected
    for option in ("first_cycle", "crop"):
        with pytest.raises(UsageError, match="'5'"):
            counter.count(wave(), fps=20, **{option: 5})


def test_a_closed_counter_leaves_torch_s_threads_alone(monkeypatch):
    counter, calls = pipeline.Counter(), []
    counter.count(squats()[:8], fps=FPS)
    counter.close()
    gc.collect()
    monkeypatch.setattr("torch.set_num_threads", calls.append)
    del counter
    gc.collect()
    assert not calls


def test_pushed_frames_give_the_events_of_live(counter, video):
    stream = counter.stream(fps=FPS)
    with av.open(video) as container:
        frames = [one.to_ndarray(format="rgb24") for one in container.decode(video=0)]
    early = [event for frame in frames for event in stream.push(frame)]
    events = early + stream.close()
    assert early and events[-1].to_dict()["count"] == 6
    assert [one.event for one in events] == [one.event for one in pipeline.live(video)]
    with pytest.raises(UsageError, match="closed"):
        stream.push(frames[0])


def test_a_result_draws_itself(counter, here):
    np.save("<b>$x^$.npy", wave())
    result = counter.count("<b>$x^$.npy", fps=20)
    assert json.loads(json.dumps(result.to_dict())) == result.to_dict()
    assert result.plot().axes[0].lines[0].get_ydata()[-1] == 8
    assert "<b>" not in result._repr_html_() and "8 repetitions" in result._repr_html_()


@pytest.mark.parametrize("options", [{"start": 2, "end": 6}, {"end": 5}, {"first_cycle": (1, 2)}])
def test_seconds_that_were_typed_as_frames_are_refused(counter, video, options):
    with pytest.raises(PipelineError, match=r"is a frame's number.*s' for seconds"):
        counter.count(video, **options)


def test_a_part_in_frames_or_in_seconds_is_counted_and_a_tiny_one_is_doubted(counter, video):
    assert counter.count(video, start="2s", end="6s").count == 4
    assert counter.count(video, start=30, end=90).count == 4
    assert "too few frames" in counter.count(video, start=30, end=34).doubt


def test_a_stated_rate_changes_tempos_and_not_positions(counter, video):
    plain, fast = counter.count(video), counter.count(video, fps=2 * FPS)
    assert fast.tempo == pytest.approx(2 * plain.tempo, rel=0.03)
    assert fast.repetitions[-1].end == pytest.approx(plain.repetitions[-1].end, abs=0.1)
    assert fast.repetitions[2].duration == pytest.approx(0.5, abs=0.03)


def test_a_table_s_format_follows_its_name_and_only_ours_is_replaced(video, here):
    Path("=1+1.mp4").write_bytes(video.read_bytes())
    for _ in range(2):
        invoke("predict", "=1+1.mp4", "--csv", "reps.xlsx")
    sheet = openpyxl.load_workbook("reps.xlsx").active
    assert (sheet.max_row, sheet["A2"].value, sheet["A2"].data_type) == (7, "=1+1.mp4", "s")

    released = "\ufeffvideo,subject,set,action,repetition,start,end,duration"
    Path("old.csv").write_text(f"{released}\r\n", encoding="utf-8")
    invoke("predict", video, "--csv", "old.csv")
    Path("mine.csv").write_text(f"{released},my note\r\n", encoding="utf-8")
    assert "left as it is" in invoke("predict", video, "--csv", "mine.csv", status=1).stderr


@pytest.mark.parametrize(
    "options",
    [("--csv", "z.mp4", "--overlay", "z.mp4"), ("--csv", "z.csv", "--manifest", "./Z.csv")],
)
def test_two_outputs_cannot_share_a_file(video, here, options):
    invoke("predict", video, *options, status=2)
    assert not list(here.iterdir())


def test_an_accepted_draft_keeps_its_sets(counter, here):
    # Judged by the quick set's period, each pause of the slow set would be a rest.
    slow = np.array([(6 * i, 6 * i + 4) for i in range(5)])
    quick = np.array([(30 + 0.8 * i, 30.8 + 0.8 * i) for i in range(20)])
    assert len(split_at_rests(np.concatenate([slow, quick]))) == 6
    np.save("a.npy", wave(25))
    video = Video(id="a", content="", timeline=Timeline.constant(500, 10), start=0, end=500)
    subject = subject_of([SetSpans(slow, "A"), SetSpans(quick, "B")])
    drafted = Prediction.of([subject], id="a", span=video.span)
    write_drafts(Path("m.csv"), [drafted], {"a": video}, {"a": here / "a.npy"})
    Path("m.csv").write_text(Path("m.csv").read_text("utf-8").replace(",yes,", ",no,"), "utf-8")
    invoke("store", "import", "m.csv", "--plan", "dense")
    for source in ({"sources": "m.csv"}, {"store": "features.zarr"}):
        [checked] = counter.predict(**source, corrected=True).predictions
        assert checked.corrected and [one.count for one in checked.sets] == [5, 20]


def test_a_count_imports_nothing_that_it_does_not_use(video):
    unused = "mmengine zarr h5py matplotlib jinja2 flask openpyxl lxml bs4 numba requests"
    script = (
        f"import sys, pipeline; pipeline.count({str(video)!r})\n"
        f"list(pipeline.live({str(video)!r}))\n"
        f"print(*sorted(sys.modules.keys() & set({unused!r}.split())))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout.strip()) == (0, ""), ran.stderr
