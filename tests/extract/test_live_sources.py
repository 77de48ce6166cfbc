"""What `live` reads, what it refuses, and which frames it drops."""

import base64
import errno
import math
import os
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from subprocess import PIPE
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams import FPS, encoded, http, in_turn, play, rtsp, serving
from support import SHARED, needs_shared, number_in, numbered, write_video

from data.errors import PipelineError, UsageError, VideoError
from extract.video.streams.backlog import Backlog
from extract.video.streams.frames import Frames
from extract.video.streams.sources import Source, source_named
from extract.video.streams.timestamps import StreamTimes

# PyAV 19 warns of options that were not used, and a user would see that.
pytestmark = pytest.mark.filterwarnings("error:The demuxer did not use")

LOGIN = base64.b64encode(b"me:s3cret").decode()
RTMP_SERVER = """
import av, sys, time
with av.open("pipe:0") as video, av.open(sys.argv[1], "w", "flv", {"listen": "1"}) as output:
    stream = output.add_stream_from_template(video.streams.video[0])
    for packet in filter(lambda packet: packet.size, video.demux()):
        packet.stream = stream
        output.mux(packet)
    time.sleep(0.5)
"""
WATCH_CAMERA = """
import gc, sys, threading, time
from extract.video.streams.backlog import Backlog
from extract.video.streams.frames import Frames
from extract.video.streams.sources import source_named
stop, seen = threading.Event(), []
with Backlog(source_named("0"), 2, stop) as backlog:
    time.sleep(0.7)  # The camera fails while its packets are still waiting.
    for frame in Frames(backlog):
        seen.append(frame.picture.to_ndarray(format="gray").max())
        if len(seen) == int(sys.argv[1]):
            stop.set()
print(len(seen), min(seen) > 200, backlog.ending)
del backlog, frame
gc.collect()
"""
LOW_DELAY = {"tune": "zerolatency", "g": "10"}


def watch(source, timeout=10, work=lambda: None):
    """The numbers that the frames show, their times, and how it went."""
    with Backlog(source_named(str(source)), timeout, threading.Event()) as backlog:
        frames, numbers, times, connections = Frames(backlog), [], [], set()
        for frame in frames:
            numbers.append(number_in(frame.picture.to_ndarray(format="rgb24")))
            times.append(frame.time)
            connections.add(frame.connection)
            work()
        return SimpleNamespace(
            connections=len(connections),
            numbers=numbers,
            times=times,
            ending=backlog.ending,
            frames=frames,
            fault=backlog.fault,
        )


def refusal(source, timeout=10):
    """All that a traceback would show."""
    with pytest.raises(PipelineError) as caught:
        watch(source, timeout)
    return "".join(traceback.format_exception(caught.value, limit=0))


@pytest.fixture
def pipe(tmp_path):
    """Makes a named pipe, and hands its other end to a function."""

    def make(send):
        def write():
            with path.open("wb", buffering=0) as file:
                send(file.write)

        os.mkfifo(path := tmp_path / "pipe")
        threading.Thread(target=write, daemon=True).start()
        return path

    return make


@pytest.mark.parametrize(
    ("container", "codec", "more"),
    [
        ("mpegts", "libx264", {}),
        ("matroska", "libx264", {}),
        ("flv", "libx264", {}),
        ("h264", "libx264", {}),
        ("avi", "mpeg4", {"options": {"bf": "2"}}),
        ("yuv4mpegpipe", "wrapped_avframe", {}),
        ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("mp4", "mjpeg", {}),  # Its index comes last, and further on than FFmpeg would look.
    ],
)
def test_a_pipe_gives_every_frame_at_its_own_time(container, codec, more, pipe):
    whole = b"".join(encoded(60, container, codec, **more))
    seen = watch(pipe(lambda write: write(whole)))
    assert (seen.numbers, seen.ending, seen.fault) == (list(range(60)), "ended", None)
    assert seen.times == pytest.approx(np.arange(60) / FPS, abs=0.035)


def test_a_file_keeps_its_uneven_times_and_an_unfinished_one_is_refused(here):
    times = [0, 0.1, 0.15, 0.5, 12.5, 12.6]
    assert watch(write_video("a.mkv", 6, times=times)).times == pytest.approx(times, abs=0.002)
    whole = write_video("a.mp4", 60, container={"options": {"movflags": "faststart"}}).read_bytes()
    (here / "b.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    assert "ends early" in refusal("b.mp4")


def test_time_goes_on_where_a_stream_starts_afresh(pipe):
    whole = b"".join(encoded(60))
    seen = watch(pipe(lambda write: write(whole * 2)))
    assert seen.times == pytest.approx(np.arange(120) / FPS, abs=0.001)


@given(st.lists(st.none() | st.integers(-(10**6), 10**6) | st.integers(0, 50), min_size=1))
def test_a_broadcast_s_time_rises_by_small_steps_whatever_its_timestamps(stamps):
    container = SimpleNamespace(format=av.ContainerFormat("mpegts"))
    stream_times = StreamTimes(container, SimpleNamespace(guessed_rate=30, time_base=1 / 30))
    times = [stream_times.time_of(stamp) for stamp in stamps]
    assert times[0] == 0 and all(0 < step <= 10 for step in np.diff(times))


def test_tcp_http_and_rtsp_with_a_password(monkeypatch):
    whole = b"".join(encoded(60))
    with serving(http(b"")) as (proxy, visits_to_proxy):
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        monkeypatch.delenv("no_proxy", raising=False)
        for address, answer in {
            "tcp://{}": lambda connection: connection.sendall(whole),
            "HTTP://me:s3cret@{}/a.ts": http(whole, needs=LOGIN),
            "rtsp://me:s3cret@{}/a": rtsp(60, needs=LOGIN),
        }.items():
            with serving(answer) as (host, _):
                seen = watch(address.format(host))
            assert (seen.numbers, seen.ending) == (list(range(60)), "ended")
            assert seen.times[-1] == pytest.approx(59 / FPS, abs=0.04)
    assert not visits_to_proxy


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is absent")
@pytest.mark.parametrize(
    ("name", "is_trusted", "connects"),
    [("localhost", True, True), ("localhost", False, False), ("other.invalid", True, False)],
)
def test_https_needs_a_trusted_certificate_for_the_host(
    name, is_trusted, connects, here, monkeypatch
):
    command = "openssl req -x509 -nodes -days 2 -newkey rsa:2048 -keyout key.pem -out cert.pem"
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run([*command.split(), *subject], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    whole = b"".join(encoded(30))

    def answer(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            http(whole, f"200 OK\r\nContent-Length: {len(whole)}")(secure)

    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(here / "cert.pem"))
    with serving(answer) as (host, _):
        address = f"https://{host.replace('127.0.0.1', 'localhost')}/a.ts"
        if connects:
            assert watch(address).numbers == list(range(30))
        else:
            assert "trusted" in refusal(address)


def test_a_download_that_breaks_off_says_so():
    whole = b"".join(encoded(60))
    with serving(http(whole, f"200 OK\r\nContent-Length: {2 * len(whole)}")) as (host, _):
        seen = watch(f"http://{host}/a.ts")
    assert (len(seen.numbers), seen.ending) == (
        60,
        "broken",
    ) and "before the whole file" in seen.fault


def first_and_second(container="mpegts", codec="libx264"):
    pictures = [numbered(i) for i in range(40)]
    return [b"".join(encoded(part, container, codec)) for part in (pictures[:20], pictures[20:])]


def chunk(body):
    return b"%x\r\n%b\r\n" % (len(body), body)


CHUNKED = "200 OK\r\nTransfer-Encoding: chunked"


@pytest.mark.parametrize("form", [("mpegts",), ("flv",), ("mpjpeg", "mjpeg")])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_dropped_http_stream_goes_on_after_the_gap(form, is_chunked):
    first, second = first_and_second(*form)
    finite = http(second, f"200 OK\r\nContent-Length: {len(second)}")

    def dropped(connection):
        (http(chunk(first[:99]), CHUNKED) if is_chunked else http(first[:99]))(connection)
        time.sleep(1 if is_chunked else 0)  # A camera takes as long as its video plays.
        connection.sendall(chunk(first[99:]) if is_chunked else first[99:])

    with serving(in_turn(dropped, http(b"", "503 Busy"), finite)) as (host, visits):
        seen = watch(f"http://{host}/", timeout=4)
    assert (seen.numbers, len(visits)) == (list(range(40)), 3) and seen.ending != "stalled"
    assert seen.connections == 2 and seen.frames.arrived == 40
    assert seen.times[20] - seen.times[19] > 0.4 and min(np.diff(seen.times)) > 0


def test_a_camera_is_tried_until_the_timeout_and_no_password_is_shown(caplog):
    later = [numbered(i) for i in range(20, 30)]
    with serving(in_turn(rtsp(20, LOGIN), lambda _: None, rtsp(later, LOGIN))) as (host, _):
        seen = watch(f"rtsp://me:s3cret@{host}/a", timeout=3)
    assert (seen.numbers, seen.ending) == (list(range(30)), "stalled")
    assert "lost" in caplog.text and "s3cret" not in caplog.text


def test_a_connection_that_falls_silent_is_replaced():
    first, second = first_and_second()

    def hang(connection):
        connection.sendall(first)
        connection.recv(1)

    with serving(in_turn(hang, lambda connection: connection.sendall(second))) as (host, _):
        seen = watch(f"tcp://{host}", timeout=2)
    assert (seen.numbers, seen.connections) == (list(range(40)), 2)


def test_a_finite_reply_is_asked_for_once():
    whole = b"".join(encoded(90))
    stated = http(whole, f"200 OK\r\nContent-Length: {len(whole)}")
    for answer in (stated, http(chunk(whole) + chunk(b""), CHUNKED)):
        with serving(answer) as (host, visits):
            assert watch(f"http://{host}/", timeout=math.inf).ending == "ended"
        assert len(visits) == 1


def test_rtmp():
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        address = f"rtmp://127.0.0.1:{vacant.getsockname()[1]}/live/key"
    # In a process of its own, since PyAV holds the interpreter's lock while it listens.
    with subprocess.Popen([sys.executable, "-c", RTMP_SERVER, address], stdin=PIPE) as server:
        server.stdin.write(b"".join(encoded(60, "flv")))
        server.stdin.close()
        seen = None
        while not seen and server.poll() is None:
            with suppress(VideoError):
                time.sleep(0.1)
                seen = watch(address, timeout=2)
    assert (seen.numbers, seen.ending) == (list(range(60)), "stalled")


def test_udp_which_can_only_stall():
    with socket.socket(type=socket.SOCK_DGRAM) as sender, ThreadPoolExecutor() as pool:
        with socket.socket(type=socket.SOCK_DGRAM) as vacant:
            vacant.bind(("127.0.0.1", 0))
            host, port = vacant.getsockname()
        pieces = encoded(60, options=LOW_DELAY)
        pool.submit(play, pieces, lambda piece: sender.sendto(piece, (host, port)), 2 * FPS)
        seen = watch(f"udp://{host}:{port}?localaddr={host}", timeout=1)
    assert seen.ending == "stalled" and "nothing arrived for 1 s" in seen.fault
    assert len(seen.numbers) > 20 and set(np.diff(seen.numbers)) == {1}


def test_a_camera_s_bare_jpegs_are_timed_by_their_arrival():
    pieces = encoded(15, "mpjpeg", "mjpeg")
    head = "200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=ffmpeg"

    def answer(connection):
        http(b"", head)(connection)
        play(pieces, connection.sendall, fps=8)

    with serving(in_turn(answer)) as (host, _):
        live = watch(f"http://{host}/", timeout=2)
    with serving(http(b"".join(pieces), head)) as (host, _):
        recorded = watch(f"http://{host}/")
    assert live.numbers == recorded.numbers == list(range(15))
    assert live.times[-1] > 1.5 * recorded.times[-1]


def test_nothing_leads_it_to_another_address_or_to_a_file(here):
    local = write_video("local.ts", 30).absolute()
    with serving(http(local.read_bytes())) as (other, visits):
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        lists = [
            playlist.format(f"http://{other}/a.ts"),
            playlist.format(f"file://{local}"),
            "ffconcat version 1.0\nfile local.ts\n",
        ]
        for text in lists:
            (here / "list.m3u8").write_text(text)
            assert "not a video" in refusal("list.m3u8")
            with serving(http(text.encode())) as (host, _):
                assert "playlist" in refusal(f"http://{host}/list.m3u8")
        for target in (f"http://{other}/a.ts", f"file://{local}", f"tcp://{other}"):
            with serving(http(b"", f"302 Found\r\nLocation: {target}")) as (host, _):
                assert "redirects" in refusal(f"http://{host}/a.ts")
        for method in ("OPTIONS", "DESCRIBE", "SETUP"):
            moved = method, f"302 Moved\r\nLocation: rtsp://{other}/a"
            with serving(rtsp(1, redirects=moved)) as (host, _):
                assert "redirects" in refusal(f"rtsp://{host}/a")
        for nested in ("file://{1}", "concat:{1}|{1}", "cache:http://{0}/", "hls+http://{0}/"):
            with pytest.raises(UsageError):
                source_named(nested.format(other, local))
    assert not visits


@pytest.mark.parametrize(
    "address",
    [
        "http://me:s3cret@{}/a",
        "rtsp://me:s3cret@{}/a",
        "rtmp://me:s3cret@{}/a/s3cret",
        "https://me:s3cret@{}/a",
        "http://{}/user=me_password=s3cret?token=s3cret",
        "http://me:x@s3cret@{}/a",
        "http://me:s3cret/x@{}/a",
        "http://me:s3cret#x@{}/a",
        "http://me:[s3cret@{}/a",
        "rtps://me:s3cret@{}/a",
        "rtsp:/me:s3cret@{}/a",
        "me:s3cret@{}/a",
    ],
)
def test_no_failure_shows_a_password(address, capfd):
    with serving(lambda connection: None) as (host, _):
        said = refusal(address.format(host))
    assert "s3cret" not in said + "".join(capfd.readouterr())


def test_what_never_starts_is_an_error(pipe, here):
    with serving(lambda connection: connection.recv(1)) as (host, _):
        assert f"tcp://{host}: nothing arrived for 0.3 s" in refusal(f"tcp://{host}", 0.3)
    with serving(http(b"", needs=LOGIN)) as (host, _):
        assert "401" in refusal(f"http://me:wrong@{host}/")
    assert "it is empty" in refusal(pipe(lambda write: None))
    assert "typo.mp4 is not a file" in refusal("typo.mp4")


@pytest.mark.parametrize(
    ("system", "opened"),
    [("Linux", ("/dev/video1", "v4l2")), ("Darwin", ("1:none", "avfoundation"))],
)
def test_a_number_is_a_camera(system, opened, here, monkeypatch):
    asked = []

    def no_camera(file, *_, format, **__):
        asked.append((file, format))
        raise FileNotFoundError(2, "No such device")

    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("av.open", no_camera)
    with pytest.raises(VideoError, match="camera 1: No such device"):
        watch(1)
    assert asked == [opened]


@needs_shared
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize(
    ("fault", "stop_after", "outcome"),
    [
        ({"UNPLUG": "10"}, 0, "10 True broken"),
        ({"UNPLUG": "10", "AGAIN": "1"}, 0, "10 True stalled"),
        ({}, 3, "3 True stopped"),
    ],
)
def test_a_camera_s_frames_outlive_the_camera(fault, stop_after, outcome, tmp_path):
    source, library = SHARED / "cases/mock_camera.c", tmp_path / "camera.so"
    subprocess.run(["cc", "-w", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    environment = os.environ | fault | {"LD_PRELOAD": str(library), "TELL": "1"}
    command = [sys.executable, "-c", WATCH_CAMERA, str(stop_after)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.strip()) == (0, outcome)
    assert "after close" not in done.stderr


def test_a_source_with_no_frame_ready_is_asked_again(here):
    class SlowCamera:
        """It fails as AVFoundation does under PyAV 18, between any two packets."""

        def __init__(self, container):
            self.format, self.packets = container.format, container.demux()

        def demux(self, stream):
            if (packet := next(self.packets)).size:
                yield packet
                raise av.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    @contextmanager
    def open_camera(*_):
        with av.open(str(write_video("a.mkv", 20))) as container:
            yield SlowCamera(container), container.streams.video[0]

    with Backlog(Source("camera 0", open_camera, is_camera=True), 10, threading.Event()) as backlog:
        pictures = [frame.picture.to_ndarray(format="rgb24") for frame in Frames(backlog)]
        assert ([*map(number_in, pictures)], backlog.ending) == (list(range(20)), "ended")


def test_a_motion_jpeg_past_the_limit_names_the_limit(pipe):
    size, too_large = struct.pack(">BHH", 8, 96, 160), struct.pack(">BHH", 8, 9000, 9000)
    whole = b"".join(encoded(5, "mpjpeg", "mjpeg")).replace(size, too_large)
    assert "9000x9000, is past the limit" in refusal(pipe(lambda write: write(whole)))


@pytest.fixture
def impatient(monkeypatch):
    """The same rules in a fraction of the time."""
    for name, seconds in {"_LATE": 0.2, "_THINNING": 0.1, "_VERY_LATE": 1.0}.items():
        monkeypatch.setattr(f"extract.video.streams.frames.{name}", seconds)


@pytest.mark.parametrize("strain", ["thinned", "not decoded", "overflowing"])
def test_a_slow_machine_drops_a_live_source_s_frames(strain, pipe, impatient, monkeypatch, caplog):
    pieces = encoded(60, "nut", options=LOW_DELAY)
    if strain == "not decoded":
        monkeypatch.setattr("extract.video.streams.frames._VERY_LATE", 0.15)
    if strain == "overflowing":
        monkeypatch.setattr("extract.video.streams.backlog._MOST_SECONDS", 0.15)
        pieces = encoded(60, "yuv4mpegpipe", "wrapped_avframe")
    source = pipe(lambda write: play(pieces, write))
    seen = watch(source, work=lambda: time.sleep(2 / FPS))
    assert 0 < seen.frames.dropped == 60 - len(seen.numbers) and seen.frames.arrived == 60
    assert seen.times == pytest.approx(np.array(seen.numbers) / FPS, abs=0.002)
    assert caplog.text.count("dropping frames") == 1


def test_what_arrives_faster_than_it_plays_is_made_to_wait(pipe, impatient, monkeypatch, caplog):
    monkeypatch.setattr("extract.video.streams.backlog._MOST_SECONDS", 0.5)
    whole = b"".join(encoded(30, "yuv4mpegpipe", "wrapped_avframe"))
    seen = watch(pipe(lambda write: write(whole)), work=lambda: time.sleep(1.5 / FPS))
    assert seen.numbers == list(range(30)) and not seen.frames.dropped and not caplog.text
