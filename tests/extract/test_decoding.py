import csv
import itertools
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
from extract.video import seeking
from extract.video.decode import FrameReader, decode
from extract.video.pictures import Converter
from extract.video.probe import probe

FORMS = {
    "b-frames.mp4": {"options": {"x264-params": "keyint=12:bframes=3:b-adapt=0"}},
    "open-gop.mkv": {"options": {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0"}},
    "open-gop.ts": {"options": {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0"}},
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
SPLITTING = {
    *("b-frames.mp4", "open-gop.mkv", "open-gop.ts", "interlaced.mts", "hevc.mov"),
    *("fragments.mp4", "vp9.webm", "editor.mov"),
}


def pictures(path, n_frames, wanted):
    convert = Converter()
    return [convert(frame, 160, 96) for frame in decode(path, n_frames, wanted, threads=2)]


def shared_out(path, n_frames, wanted, readers=3):
    """The pictures that several readers get by taking turns, and how many of them got any."""
    reader = FrameReader(path, n_frames, wanted)

    def read():
        convert = Converter()
        return ((n, convert(f, 160, 96)) for n, f in reader.frames(1, convert.is_sideways))

    turns = list(itertools.zip_longest(*(read() for _ in range(readers))))
    found = sorted(filter(None, itertools.chain(*turns)), key=lambda pair: pair[0])
    assert [number for number, _ in found] == list(wanted)
    return [picture for _, picture in found], sum(map(bool, turns[0]))


@pytest.fixture
def short_chunks(monkeypatch):
    """Treat a small video as a large one is treated."""
    monkeypatch.setattr(decoding, "WORTH_SKIPPING", 0)
    monkeypatch.setattr(seeking, "_PACKETS_IN_A_CHUNK", 8)
    monkeypatch.setattr(seeking, "_PACKETS_READ_OVER", 8)


def in_full(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.mark.parametrize("name", FORMS)
def test_any_frames_of_any_form_are_those_of_a_full_decode(name, tmp_path, monkeypatch, request):
    path = write_video(tmp_path / name, 100, **FORMS[name])
    timeline, whole = probe(path), pictures(path, 100, range(100))
    assert (timeline.n_frames, timeline.fps) == (100, pytest.approx(30, abs=0.2))
    assert [number_in(picture) for picture in whole] == list(range(100))
    monkeypatch.setattr(decoding, "WORTH_SKIPPING", 0)
    random = np.random.default_rng(0)
    for size in (1, 3, 8, 40):
        wanted = sorted(random.choice(100, size, replace=False).tolist())
        np.testing.assert_array_equal(pictures(path, 100, wanted), [whole[i] for i in wanted])
    request.getfixturevalue("short_chunks")
    if name in SPLITTING:
        monkeypatch.setattr(decoding, "whole_file", None)
    for wanted in (range(100), range(5, 100, 31)):
        found, readers = shared_out(path, 100, wanted)
        np.testing.assert_array_equal(found, [whole[i] for i in wanted])
        assert readers == 3 or name not in SPLITTING


def test_readers_of_a_damaged_video_get_what_a_full_decode_gives(tmp_path, request):
    path = write_video(tmp_path / "a.mp4", 60, **FORMS["b-frames.mp4"])
    sound, content = pictures(path, 60, range(60)), bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][2]
    middle = packet.pos + packet.size // 2
    content[middle : middle + 200] = b"\xff" * 200
    path.write_bytes(content)
    whole = pictures(path, 60, range(60))
    assert not np.array_equal(whole, sound)
    request.getfixturevalue("short_chunks")
    np.testing.assert_array_equal(shared_out(path, 60, range(60))[0], whole)


def test_a_turn_that_only_keyframes_declare_holds_for_every_reader(tmp_path, short_chunks):
    write_video(
        tmp_path / "a.mp4", [np.rot90(numbered(i), 2) for i in range(48)], options={"g": "12"}
    )
    with av.open(str(tmp_path / "a.mp4")) as plain, av.open(str(tmp_path / "b.mp4"), "w") as copy:
        stream = copy.add_stream_from_template(plain.streams.video[0])
        half_turn = bytes.fromhex("00000007 062f03 100009 80")  # H.264's display orientation
        for packet in filter(lambda packet: packet.size, plain.demux()):
            marked = av.Packet(half_turn * packet.is_keyframe + bytes(packet))
            for name in ("pts", "dts", "time_base", "duration", "is_keyframe"):
                setattr(marked, name, getattr(packet, name))
            marked.stream = stream
            copy.mux(marked)
    found, readers = shared_out(tmp_path / "b.mp4", 48, [3, 27, 40])
    assert readers == 3 and [number_in(picture) for picture in found] == [3, 27, 40]


def test_a_large_file_is_not_decoded_in_full_for_a_few_frames(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mkv", 100, **FORMS["open-gop.mkv"])
    monkeypatch.setattr(decoding, "WORTH_SKIPPING", 0)
    monkeypatch.setattr(decoding, "whole_file", None)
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


def test_metadata_that_is_not_utf_8_is_no_obstacle(tmp_path):
    path = write_video(tmp_path / "a.avi", 5, prepare=lambda s: s.metadata.update(title="cafXX"))
    assert b"cafXX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafXX", b"caf\xe9!"))
    assert probe(path).n_frames == 5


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


RGB = [[200, 60, 30], [40, 150, 210], [90, 120, 100]]
# Matrix, curve and range by H.273's numbers, and RGB in 10 bits as colour-science 0.4.7 codes it.
CODED = {
    "YCgCo": (8, 1, 1, [[365, 418, 804], [536, 555, 220], [433, 555, 495]]),
    "YCgCo, full range": (8, 1, 2, [[351, 402, 853], [552, 562, 171], [431, 562, 492]]),
    "BT.2020 CL": (10, 14, 1, [[456, 360, 816], [528, 678, 317], [448, 491, 468]]),
    "ICtCp, PQ": (14, 16, 1, [[625, 359, 910], [608, 699, 303], [451, 406, 443]]),
    "ICtCp, HLG": (14, 18, 1, [[531, 441, 887], [559, 614, 325], [443, 454, 466]]),
}


def stripes(path, matrix, curve, range_, colours):
    planes = np.array(colours, np.uint16).repeat(32, axis=0)[None].repeat(32, axis=0)
    frame = av.VideoFrame(96, 32, "yuv420p10le")
    for plane, values, step in zip(frame.planes, planes.transpose(2, 0, 1), (1, 2, 2), strict=True):
        rows = np.frombuffer(plane, np.uint16).reshape(plane.height, -1)
        rows[:, : plane.width] = values[::step, ::step]
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 30, {"qp": "0"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 96, 32, "yuv420p10le"
        for tagged in (frame, stream.codec_context):
            tagged.colorspace, tagged.color_trc, tagged.color_range = matrix, curve, range_
        output.mux([*stream.encode(frame), *stream.encode()])
    [frame] = decode(path, 1, [0])
    return frame


@pytest.mark.parametrize("name", CODED)
def test_matrices_that_the_scaler_lacks_give_the_colours_that_were_coded(name, tmp_path):
    frame = stripes(tmp_path / "a.mp4", *CODED[name])
    # ICtCp's 10 bits hold a weak primary beside a strong one only coarsely.
    for size in ((96, 32), (24, 24)):
        found = Converter()(frame, *size)[8, size[0] // 6 :: size[0] // 3]
        np.testing.assert_allclose(found, RGB, atol=2)


def test_a_reserved_matrix_is_taken_as_unknown_and_any_other_is_named(tmp_path):
    frame = stripes(tmp_path / "a.mp4", 2, *CODED["YCgCo"][1:])
    unknown, frame.colorspace = Converter()(frame, 24, 24), 3
    np.testing.assert_array_equal(Converter()(frame, 24, 24), unknown)
    frame.colorspace = 11
    with pytest.raises(VideoError, match="colour matrix, number 11"):
        Converter()(frame, 24, 24)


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


@pytest.mark.parametrize("name", ["a.mjpeg", "a.avi", "a.mov"])
def test_a_motion_jpeg_past_the_limit_names_the_limit(name, tmp_path):
    path = write_video(tmp_path / name, 3, codec="mjpeg")
    size, content = struct.pack(">BHH", 8, 96, 160), path.read_bytes()
    assert content.count(size) == 3
    path.write_bytes(content.replace(size, struct.pack(">BHH", 8, 9000, 9000)))
    with pytest.raises(VideoError, match="9000x9000, is past the limit"):
        probe(path)


@pytest.mark.parametrize(
    ("write", "named"),
    [
        (lambda file: np.save(file, np.ones((40, 3))), "NumPy array.*`predict`.*`store import`"),
        (lambda file: Image.new("L", (9, 9)).save(file, "TIFF"), "TIFF file.*ends in .tif"),
        (lambda file: file.write('<?xml version="1.0"?><a/>'.encode("utf-8-sig")), "XML file"),
        (lambda file: file.write(b"\n<!DOCTYPE html><p>Sign in"), "web page"),
    ],
)
def test_a_sound_file_of_another_kind_is_named(write, named, tmp_path):
    with (tmp_path / "a.dat").open("wb") as file:
        write(file)
    with pytest.raises(VideoError, match=named) as caught:
        probe(tmp_path / "a.dat")
    assert "again" not in str(caught.value)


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
