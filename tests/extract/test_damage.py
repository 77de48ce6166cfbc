"""A frame keeps its number whatever is damaged. The reference is the file before the damage."""

import io

import av
import numpy as np
import pytest
from PIL import Image
from support import ask, number_in, write_video
from test_decoding import in_full, pictures, shared_out, short_chunks  # noqa: F401

from data import open_store
from data.errors import VideoError
from extract.video.probe import probe
from workflows.review.playback import Playback

FRAMES, GOP = 48, 4
H264 = {"options": {"x264-params": f"keyint={GOP}:scenecut=0:bframes=2:b-adapt=0"}}
FORMS = {
    "h264.mp4": H264,
    "h264.mkv": H264,
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=4:open-gop=0:log-level=0"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": str(GOP), "cpu-used": "8"}},
    "mjpeg.avi": {"codec": "mjpeg"},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": str(GOP)}},
    "mpeg4.mov": {"codec": "mpeg4", "options": {"g": str(GOP), "bf": "2"}},
}


def damage(path, target, packets, fill=0xFF, start=0.0):
    """Copy a file, and overwrite those packets from a share of their length to their end."""
    content = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        found = [(packet.pos, bytes(packet)) for packet in container.demux() if packet.size]
    for position, data in (found[number] for number in packets):
        kept, at = int(len(data) * start), content.index(data, position)
        content[at + kept : at + len(data)] = bytes([fill]) * (len(data) - kept)
    target.write_bytes(content)
    return target


@pytest.mark.parametrize("name", FORMS)
def test_every_reader_numbers_a_damaged_video_as_the_sound_one(name, tmp_path, short_chunks):  # noqa: F811
    path, random = write_video(tmp_path / name, FRAMES, **FORMS[name]), np.random.default_rng(0)
    sound, timeline = in_full(path), probe(path)
    for packet in [0, 2 * GOP, *random.choice(range(1, FRAMES - GOP), 4, replace=False)]:
        fill, start = random.choice([0, 0xFF]), random.choice([0, 0, 0.5])
        copy = damage(path, tmp_path / f"{packet}-{name}", [packet], fill, start)
        assert probe(copy) == timeline, packet
        whole = pictures(copy, FRAMES, range(FRAMES))
        # With open GOPs, damage reaches a little before its packet, and up to the next keyframe.
        for number in set(range(FRAMES)) - set(range(packet - 2, packet + GOP + 3)):
            np.testing.assert_array_equal(whole[number], sound[number], f"{packet=}, {number=}")
        wanted = sorted(random.choice(FRAMES, 6, replace=False).tolist())
        np.testing.assert_array_equal(
            shared_out(copy, FRAMES, wanted)[0], np.take(whole, wanted, 0)
        )
        playback = Playback(copy)
        assert playback.length == timeline
        for number in wanted[::-2]:
            shown = np.asarray(Image.open(io.BytesIO(playback.pictures([number])[0])))
            assert np.abs(shown - whole[number].astype(int)).mean() < 4, (packet, number)


@pytest.mark.parametrize("form", [H264, {"codec": "mpeg2video", "options": {"g": "4", "bf": "2"}}])
def test_a_broadcast_that_lost_whole_packets_keeps_its_numbers(form, tmp_path, caplog):
    path = write_video(tmp_path / "sound.ts", 100, **form)
    content, sound = path.read_bytes(), in_full(path)
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux() if packet.size]
    for packet in np.random.default_rng(0).choice(range(8, 90), 5, replace=False):
        copy = tmp_path / f"{packet}.ts"
        copy.write_bytes(content[: starts[packet]] + content[starts[packet + 1] :])
        assert probe(copy) == probe(path), packet
        after = packet + 2 * GOP
        np.testing.assert_array_equal(pictures(copy, 100, range(100))[after:], sound[after:])
        assert number_in(pictures(copy, 100, [after])[0]) == after
        assert f"{packet}.ts is damaged" in caplog.text


def test_a_lost_frame_repeats_the_one_before_and_is_named_once(tmp_path, caplog):
    path = write_video(tmp_path / "sound.avi", 30, codec="mjpeg")
    damaged = damage(path, tmp_path / "a.avi", [7, 8, 29], fill=1)
    for _ in range(2):
        shown = [number_in(picture) for picture in pictures(damaged, 30, range(30))]
        assert shown == [*range(7), 6, 6, *range(9, 29), 28]
    assert caplog.text.count("a.avi is damaged") == 1 and ": 7, 8, 29." in caplog.text


@pytest.mark.parametrize("name", ["a.avi", "a.mov"])
def test_a_video_that_has_lost_many_frames_is_refused(name, tmp_path):
    path = write_video(tmp_path / name, 30, codec="mjpeg")
    damage(path, path, range(5, 20, 2))
    with pytest.raises(VideoError, match="8 of 30 frames cannot be decoded"):
        pictures(path, probe(path).n_frames, [3])


def test_each_plan_stores_the_same_row_for_a_damaged_video(here, short_chunks):  # noqa: F811
    damage(write_video("sound.mp4", 200, **H264), here / "a.mp4", [103])
    options = "--encoder", "light", "--store", "s.zarr"
    for plan in ("htrm", "dense", "htrm"):
        assert not ask("extract", "a.mp4", "--plan", plan, *options)["failed"]
        assert open_store("s.zarr").videos()[0].n_frames == 200
