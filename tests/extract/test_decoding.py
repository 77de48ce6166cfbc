import csv
import socket
import struct
import types

import av
import numpy as np
import pytest
from PIL import Image
from support import DATASETS, SHARED, needs_shared, number_in, numbered, write_video

from data import limits
from data.errors import MiscountError, VideoError
from extract.video import decode as decoding
from extract.video.decode import decode
from extract.video.pictures import Converter
from extract.video.probe import probe

FORMS = {
    "b-frames.mp4": {"options": {"x264-params": "keyint=12:bframes=3:b-adapt=0"}},
    "open-gop.mkv": {"options": {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0"}},
    "refresh.mp4": {"options": {"x264-params": "keyint=12:intra-refresh=1"}},
    "interlaced.mts": {"options": {"x264-params": "keyint=12:interlaced=1"}},
    "hevc.mov": {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=0"}},
    "fragments.mp4": {
        "options": {"g": "12"},
        "container": {"options": {"movflags": "frag_keyframe+empty_moov"}},
    },
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "cpu-used": "8"}},
    "live.webm": {
        "codec": "libvpx",
        "options": {"b": "1M"},
        "container": {"options": {"live": "1"}},
    },
    "xvid.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "h264.avi": {},
    "dvd.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "stream.flv": {},
    "windows.wmv": {"codec": "wmv2"},
    "raw.h264": {},
    "broadcast.mxf": {"codec": "mpeg2video"},
    "loop.gif": {"codec": "gif"},
    "vp8.ogv": {"codec": "libvpx", "options": {"b": "1M"}},
    "editor.mov": {"codec": "prores"},
}


def pictures(path, n_frames, wanted):
    convert = Converter()
    return [convert(frame, 160, 96) for frame in decode(path, n_frames, wanted, threads=2)]


def in_full(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.mark.parametrize("name", FORMS)
def test_any_frames_of_any_form_are_those_of_a_full_decode(name, tmp_path, monkeypatch):
    path = write_video(tmp_path / name, 100, **FORMS[name])
    timeline, whole = probe(path), pictures(path, 100, range(100))
    assert (timeline.n_frames, timeline.fps) == (100, pytest.approx(30, abs=0.2))
    assert [number_in(picture) for picture in whole] == list(range(100))
    monkeypatch.setattr(decoding, "WORTH_SKIPPING", 0)
    random = np.random.default_rng(0)
    for size in (1, 3, 8, 40):
        wanted = sorted(random.choice(100, size, replace=False).tolist())
        np.testing.assert_array_equal(pictures(path, 100, wanted), [whole[i] for i in wanted])


def test_a_large_file_is_not_decoded_in_full_for_a_few_frames(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mkv", 100, **FORMS["open-gop.mkv"])
    monkeypatch.setattr(decoding, "WORTH_SKIPPING", 0)
    monkeypatch.setattr(decoding, "every_frame", None)
    assert [number_in(p) for p in pictures(path, 100, [47, 48, 71])] == [47, 48, 71]


@pytest.mark.parametrize(
    "name", [n for n in FORMS if n not in {"raw.h264", "live.webm", "dvd.mpg"}]
)
@pytest.mark.parametrize("share", [0.5, 0.97])
def test_a_file_that_ends_early_is_refused(name, share, tmp_path):
    path = write_video(tmp_path / name, 100, **FORMS[name])
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share) | 1])
    with pytest.raises(VideoError, match=r"ends early|incomplete"):
        probe(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
@pytest.mark.parametrize("share", [0.6, 0.85])
def test_a_download_whose_tail_is_still_zeros_is_refused(name, share, tmp_path):
    options = {"options": {"movflags": "faststart"}} if name == "a.mp4" else None
    path = write_video(tmp_path / name, 100, container=options)
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)].ljust(len(content), b"\0"))
    with pytest.raises(VideoError, match="ends early"):
        probe(path)


def test_recordings_that_start_anywhere_or_were_piped_are_whole(tmp_path):
    joined_late = write_video(tmp_path / "a.ts", 60, options={"g": "12"})
    joined_late.write_bytes(joined_late.read_bytes()[3001:])
    pipe = types.SimpleNamespace(write=(written := bytearray()).extend)
    for source, target in (("a.avi", pipe), ("a.webm", str(tmp_path / "cut.webm"))):
        write_video(tmp_path / source, 60, codec="libvpx", options={"g": "20"})
        with av.open(str(tmp_path / source)) as whole, av.open(target, "w", source[2:]) as copy:
            stream = copy.add_stream_from_template(whole.streams.video[0])
            for packet in list(whole.demux())[0 if target is pipe else 5 : -1]:
                packet.stream = stream
                copy.mux(packet)
    (tmp_path / "piped.avi").write_bytes(written)
    assert probe(tmp_path / "piped.avi").n_frames == 60
    assert probe(tmp_path / "cut.webm").n_frames == 40
    assert probe(joined_late).n_frames == len(in_full(joined_late)) >= 36


def test_a_wrong_number_of_frames_is_noticed(tmp_path):
    with pytest.raises(MiscountError):
        pictures(write_video(tmp_path / "a.mp4", 9), 10, [0])


def test_times_follow_the_timestamps_from_the_first_frame(tmp_path):
    times = 2 + np.cumsum(np.random.default_rng(0).choice([1 / 60, 1 / 30, 0.4], 50))
    timeline = probe(write_video(tmp_path / "a.mkv", 50, times=times))
    np.testing.assert_allclose(timeline.time_of(np.arange(50)), times - times[0], atol=0.003)


def test_joined_recordings_run_on_in_time(tmp_path):
    part = write_video(tmp_path / "part.ts", 30).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part + part)
    timeline = probe(tmp_path / "joined.ts")
    assert (timeline.n_frames, timeline.duration) == (60, pytest.approx(2, abs=0.01))


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_every_display_matrix_is_undone(turns, mirrored, tmp_path):
    upright = numbered(613)
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -turns)
    path = write_video(
        tmp_path / "a.mov",
        [stored] * 2,
        prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored),
    )
    assert np.abs(pictures(path, 2, [1])[0] - upright.astype(int)).mean() < 6


@pytest.mark.parametrize(("matrix", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
@pytest.mark.parametrize("full", [False, True])
def test_colours_follow_the_matrix_and_range(matrix, red, blue, full):
    rgb = np.array([200, 60, 30]) / 255
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = np.array([(rgb[2] - luma) / (1 - blue), (rgb[0] - luma) / (1 - red)]) / 2
    yuv = [255 * luma, *(128 + 255 * chroma)] if full else [16 + 219 * luma, *(128 + 224 * chroma)]
    planes = np.round(yuv).astype(np.uint8)[:, None, None] * np.ones((32, 32), np.uint8)
    frame = av.VideoFrame.from_ndarray(planes, format="yuv444p")
    frame.colorspace, frame.color_range = matrix, 2 if full else 1
    np.testing.assert_allclose(Converter()(frame, 16, 16)[8, 8], 255 * rgb, atol=3)


def test_a_folder_of_frames_is_read_in_order_and_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for i in range(11):
        Image.fromarray(np.rot90(numbered(i))).save(tmp_path / f"img_{i}.JPG", exif=exif)
    (tmp_path / "._img_3.JPG").write_bytes(b"a Mac's companion")
    assert [number_in(p) for p in pictures(tmp_path, probe(tmp_path), range(11))] == list(range(11))


def test_playlists_open_nothing_else(tmp_path):
    write_video(tmp_path / "secret.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        texts = (
            playlist.format(address),
            playlist.format("secret.ts"),
            "ffconcat version 1.0\nfile secret.ts\n",
        )
        for text in texts:
            for name in ("list.mp4", "list.m3u8"):
                (tmp_path / name).write_text(text)
                with pytest.raises(VideoError, match="not a video"):
                    probe(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_video_past_the_limit_on_time_is_refused(tmp_path):
    path = write_video(tmp_path / "a.mkv", 3, times=[0, 1, limits.VIDEO_SECONDS + 5])
    with pytest.raises(VideoError, match="limit of 6 hours"):
        probe(path)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    for name in ("1.bmp", "2.bmp"):
        Image.new("RGB", (4, 4)).save(tmp_path / name)
        content = bytearray((tmp_path / name).read_bytes())
        content[18:26] = struct.pack("<ii", 9000, 9000)
        (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match="past the limit"):
        probe(tmp_path)


@needs_shared
def test_the_awkward_videos_give_their_stated_frames():
    with (SHARED / "awkward-videos.csv").open(encoding="utf-8") as stream:
        cases = list(csv.DictReader(stream))
    assert len(cases) == 16
    for case in cases:
        path = SHARED / "awkward-videos" / case["file"]
        if case["outcome"] == "refused":
            with pytest.raises(VideoError):
                probe(path)
            continue
        length, frames, first = probe(path), int(case["frames"]), int(case["first_frame"])
        assert getattr(length, "n_frames", length) == frames
        shown = [p[4, 10::20].mean(axis=1) > 128 for p in pictures(path, frames, range(frames))]
        assert np.packbits(shown).tolist() == list(range(first, first + frames)), case["file"]
    assert probe(SHARED / "awkward-videos/variable-rate.mp4").time_of(90) == pytest.approx(
        4, abs=0.01
    )


@needs_shared
def test_real_videos_are_as_long_as_a_full_decode():
    for path in sorted([*DATASETS.rglob("*.avi"), *DATASETS.rglob("*.mp4")])[::12]:
        assert probe(path).n_frames == len(in_full(path)), path.name
