"""Frames on demand are those of a full decode, in whatever order they are asked for."""

import io

import av
import numpy as np
import pytest
from PIL import Image
from support import number_in, numbered, write_video
from test_decoding import FORMS

from workflows.review.playback import Playback


def shown(playback, numbers):
    return [np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in playback.pictures(numbers)]


def assert_any_order(playback, frames):
    starts = np.random.default_rng(0).integers(0, frames - 2, 8).tolist()
    for start in (frames - 3, 0, *starts, starts[-1]):
        numbers = range(start, start + 3)
        assert [*map(number_in, shown(playback, numbers))] == [*numbers]


@pytest.mark.parametrize("name", FORMS)
def test_every_form_plays_from_anywhere(name, tmp_path):
    assert_any_order(Playback(write_video(tmp_path / name, 100, **FORMS[name])), 100)


@pytest.mark.parametrize(
    "name", ["open-gop.mkv", "b-frames.mp4", "refresh.mp4", "xvid.avi", "dvd.mpg"]
)
def test_going_back_does_not_decode_from_the_start(name, tmp_path, monkeypatch):
    playback = Playback(write_video(tmp_path / name, 300, **FORMS[name]))
    monkeypatch.setattr("extract.video.decode.whole_file", None)
    assert [number_in(shown(playback, [n])[0]) for n in (251, 203, 290)] == [251, 203, 290]


def test_joined_recordings_whose_timestamps_repeat(tmp_path):
    parts = [[numbered(i) for i in range(first, first + 90)] for first in (0, 90)]
    files = [
        write_video(tmp_path / "a.ts", part, options={"g": "9"}).read_bytes() for part in parts
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(files))
    assert_any_order(Playback(tmp_path / "joined.ts"), 180)


def test_a_folder_of_frames(tmp_path):
    for number in range(12):
        Image.fromarray(numbered(number)).save(tmp_path / f"img_{number}.png")
    assert_any_order(Playback(tmp_path), 12)


def test_a_turned_video_with_a_varying_rate_is_upright(tmp_path):
    times = np.cumsum(np.random.default_rng(0).choice([1 / 60, 1 / 10], 40))
    frames = [np.rot90(numbered(i), -1) for i in range(40)]
    turn = lambda stream: stream.set_display_rotation(90)  # noqa: E731
    playback = Playback(write_video(tmp_path / "a.mp4", frames, times=times, prepare=turn))
    assert playback.size == playback.shown_size == (160, 96)
    assert_any_order(playback, 40)


def test_a_packet_that_holds_no_frame_keeps_its_number(tmp_path):
    path = write_video(tmp_path / "a.mov", 30, codec="mjpeg")
    with av.open(str(path)) as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][20]
    content = path.read_bytes()
    path.write_bytes(content[:start] + bytes(size) + content[start + size :])
    playback = Playback(path)
    assert playback.length.n_frames == 30
    assert [*map(number_in, shown(playback, [25, 20, 21]))] == [25, 19, 21]
