"""What `live` can open, and opening it so that it reaches nothing else."""

import errno
import math
import platform
import re
import ssl
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit

import av
import certifi
from av.container import InputContainer

from data.errors import UsageError, VideoError
from extract.video.container import DEMUXERS, open_input, open_video, video_stream
from extract.video.index import stream_info
from extract.video.streams.pipes import piped
from extract.video.streams.rtsp import relayed

Opened = tuple[InputContainer, av.VideoStream]

_NO_OTHER_HOST = {"max_redirects": "0", "http_proxy": ""}
# Each scheme has only the options that it uses, because PyAV 19 warns of any other.
_SCHEMES = {
    "http": {"protocol_whitelist": "http,tcp", **_NO_OTHER_HOST},
    "https": {"protocol_whitelist": "https,tls,tcp", "tls_verify": "1", **_NO_OTHER_HOST},
    "rtmp": {"protocol_whitelist": "rtmp,tcp"},
    "rtsp": {"protocol_whitelist": "tcp", "format_whitelist": "rtsp", "rtsp_transport": "tcp"},
    "tcp": {"protocol_whitelist": "tcp"},
    "udp": {"protocol_whitelist": "udp"},
}
_OPTIONS = {
    "format_whitelist": f"{DEMUXERS},mpjpeg",
    "protocol_whitelist": "none",
    "analyzeduration": "500000",  # microseconds. FFmpeg's own five seconds would delay the start.
}
_CAMERA_FORMATS = {"Linux": "v4l2", "Darwin": "avfoundation", "Windows": "dshow"}
_THREADS = 2  # Each more holds back one more frame.
LONGEST_SILENCE = 15.0  # seconds, after which a connection is taken to be lost


class Disconnected(VideoError):
    """The connection to a stream with no known end was lost, and may be opened again."""


class EndOfChunks(Disconnected):
    """An HTTP reply ended after a whole chunk. FFmpeg does not show whether it was the last."""


class Source(NamedTuple):
    name: str  # It never includes a password.
    # Takes a timeout in seconds, and a function to call when data arrives before any frame.
    open: Callable[[float, Callable[[], None]], AbstractContextManager[Opened]]
    can_wait: bool = False  # for a slow reader, whatever its pace
    is_camera: bool = False


def source_named(typed: str) -> Source:
    """Nothing is opened yet."""
    if typed == "-":
        return Source("standard input", partial(_open_pipe, 0))
    if re.match(r"[^/]*://", typed):
        address = _read_address(typed)
        # Cameras take passwords in the path and the query too.
        name = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        return Source(name, partial(_open_address, address))
    path = Path(typed).expanduser()
    if path.is_file():
        return Source(typed, lambda *_: _open_file(path), can_wait=True)
    if camera := re.fullmatch(
        r"(?:/dev/video)?([0-9]{1,3})", str(path.resolve() if path.exists() else path)
    ):
        return Source(f"camera {camera[1]}", partial(_open_camera, int(camera[1])), is_camera=True)
    if path.exists() and not path.is_dir():
        return Source(typed, partial(_open_pipe, path))
    # It may be a mistyped address.
    name = "SOURCE" if re.search("[@=]", typed) else typed
    raise UsageError(
        f"{name} is not a file or a pipe. Name one, a camera's number, an address like "
        "rtsp://HOST/PATH, or - for standard input."
    )


def _read_address(typed: str) -> SplitResult:
    try:
        address = urlsplit(typed)
        # After a password's unescaped / ? or #, its first half would be taken for the host.
        is_clear = address.port != 0 and "@" not in "".join(address[2:])
    except ValueError:
        is_clear = False
    if is_clear and address.scheme not in _SCHEMES:
        schemes = ", ".join(f"{scheme}://" for scheme in _SCHEMES)
        raise UsageError(f"An address must start with one of {schemes}.")
    if not (is_clear and (address.hostname or address.scheme == "udp")):
        raise UsageError(
            "The address is not SCHEME://[USER:PASSWORD@]HOST[:PORT][/PATH]. In a password or a "
            "path, write @ as %40; in a password, write / as %2F, ? as %3F and # as %23."
        )
    return address


@contextmanager
def _open_file(path: Path) -> Iterator[Opened]:
    stream_info(path)  # An unfinished download is refused, as by `predict`.
    with open_video(path, _THREADS) as opened:
        yield opened


@contextmanager
def _open_pipe(pipe: Path | int, _: float, on_data: Callable[[], None]) -> Iterator[Opened]:
    with piped(pipe, on_data) as file, _open(file, {}) as opened:
        yield opened


@contextmanager
def _open_address(address: SplitResult, timeout: float, _: object) -> Iterator[Opened]:
    options = _SCHEMES[address.scheme]
    if address.scheme == "https":  # The GnuTLS in PyAV's wheel finds no certificates on Debian.
        options = options | {"ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
    with ExitStack() as stack:
        limit = None if timeout == math.inf else timeout
        # A camera that loses power closes nothing, so half of the time is kept for reconnecting.
        silence = min(timeout / 2, LONGEST_SILENCE)
        if address.scheme == "rtsp":
            address = stack.enter_context(relayed(address, limit))
        try:
            opened = stack.enter_context(_open(address.geturl(), options, timeout=(limit, silence)))
        except av.FFmpegError as error:
            if error.errno != errno.EIO:
                raise
            raise VideoError(
                "it cannot be reached or trusted, or it redirects, and only the address typed "
                "is opened"
            ) from None
        with _noticing_disconnection(opened[0], address.scheme):
            yield opened


@contextmanager
def _noticing_disconnection(container: InputContainer, scheme: str) -> Iterator[None]:
    """Raise `Disconnected` when reading ends, unless the server has stated where the video ends."""
    is_finite = container.size or (scheme in ("rtsp", "rtmp") and container.duration)
    try:
        yield
    except av.FFmpegError as error:
        if not is_finite:
            raise Disconnected("the connection was lost") from None
        if error.errno == errno.EIO or isinstance(error, av.ExitError):
            raise VideoError(
                "the connection closed or fell silent before the whole file had come"
            ) from None
        raise
    if not is_finite:
        raise (EndOfChunks if "http" in scheme else Disconnected)("the connection was closed")


def _open_camera(number: int, *_: object) -> AbstractContextManager[Opened]:
    driver = _CAMERA_FORMATS.get(platform.system(), "v4l2")
    options = {"format_whitelist": driver}
    if driver == "v4l2":
        return _open(f"/dev/video{number}", options, format=driver)
    if driver == "avfoundation":  # Its default, 29.97, is a rate that few cameras have.
        return _open(f"{number}:none", options | {"framerate": "30"}, format=driver)
    cameras = [d.name for d in av.enumerate_input_devices(driver) if "video" in d.media_types]
    if number >= len(cameras):
        raise VideoError(f"there are {len(cameras)} cameras, numbered from 0")
    return _open(f"video={cameras[number]}", options, format=driver)


@contextmanager
def _open(file: Any, options: dict[str, str], **more: Any) -> Iterator[Opened]:
    with open_input(file, _OPTIONS | options, **more) as container:
        yield container, video_stream(container, _THREADS)
