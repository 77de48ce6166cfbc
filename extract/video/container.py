"""Opening a video file, without letting FFmpeg open any other file or address."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from PIL.JpegImagePlugin import JpegImageFile

from data import limits
from data.errors import VideoError

# Playlists, concat scripts and image patterns are absent: they open other files or addresses.
DEMUXERS = (
    "apng,asf,av1,avi,dhav,dv,flv,gif,h264,hevc,ivf,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,"
    "mpegvideo,mxf,nut,obu,ogg,rm,wtv,yuv4mpegpipe"
)
_PICTURE_LIMIT = {"max_pixels": str(limits.PICTURE_PIXELS)}
LONGEST_GAP_IN_A_STREAM = 10  # seconds; a longer one is a jump of the timestamps
# Files that are mistaken for videos: their first bytes, what they are, and the remedy.
_OTHER_FILES = {
    (b"\x93numpy",): (
        "a NumPy array",
        "`predict` counts a file whose name ends in .npy, and `store import` stores it",
    ),
    (b"ii*\0", b"mm\0*", b"ii+\0", b"mm\0+"): (
        "a TIFF file",
        "`predict` and `extract` read a stack whose name ends in .tif",
    ),
    (b"<!doctype html", b"<html"): ("a web page", "download the video itself"),
    (b"<?xml", b"<annotations"): (
        "an XML file",
        "name the video, or labels in a format that docs/datasets.md lists",
    ),
    (b"pk\3\4",): ("a zip archive", "unpack it, and name what it holds"),
    (b"\x89hdf",): ("an HDF5 file", "give a store to --store, or save an array as .npy"),
    (b"%pdf",): ("a PDF document", "name the video"),
    (b"\x89png",): ("a PNG image", "name the folder of frames"),
}
# PyAV 18 fails on metadata that is not UTF-8 unless it has this argument. PyAV 19 removed it.
_ANY_METADATA = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


def open_input(file: Any, options: dict[str, str], **arguments: Any) -> InputContainer:
    """Open a path, an address, a device or a file object with the demuxer's `options`."""
    arguments |= _ANY_METADATA
    return av.open(file, "r", container_options=options, options=_PICTURE_LIMIT, **arguments)


@contextmanager
def open_video(path: Path, threads: int = 1) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    if not path.stat().st_size:
        raise VideoError("the file is empty; copy or download it again")
    try:
        container = open_input(
            str(path.absolute()), {"format_whitelist": DEMUXERS, "protocol_whitelist": "file"}
        )
    except av.FFmpegError as error:
        raise VideoError(_why_not_a_video(path)) from error
    with container:
        stream = video_stream(container, threads)
        try:
            yield container, stream
        except av.FFmpegError as error:
            raise VideoError(f"it is damaged ({error.strerror}); copy it again") from error


def _why_not_a_video(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signatures, (kind, remedy) in _OTHER_FILES.items():
        if start.startswith(signatures):
            return f"it is {kind}, not a video; {remedy}"
    return (
        "it is not a video, or its header is lost or incomplete (playlists and unfinished "
        "downloads look like this); copy or download it again"
    )


def video_stream(container: InputContainer, threads: int = 1) -> av.VideoStream:
    """Choose the stream to decode, and set its decoder up."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise VideoError("it has no video stream")
    best = container.streams.best("video")
    stream = next((s for s in streams if best and s.index == best.index), streams[0])
    if (codec := stream.codec_context) is None:
        raise VideoError("no decoder knows its codec; convert it to H.264")
    check_picture(codec.width, codec.height)
    codec.options = dict(_PICTURE_LIMIT)
    codec.thread_type, codec.thread_count = "AUTO", threads
    return stream


def frame_interval(stream: av.VideoStream) -> float:
    """The usual seconds between frames, as FFmpeg guesses them."""
    return 1 / float(stream.guessed_rate or 25)


def may_jump(container: InputContainer) -> bool:
    """Whether timestamps may start afresh, as where a camcorder's recordings were joined."""
    return bool(container.format.flags & Flags.ts_discont.value)  # type: ignore[operator]


def check_jpeg(codec: av.VideoCodecContext, packet: av.Packet) -> None:
    """Motion JPEG states its size only in each picture. FFmpeg calls one past the limit damaged."""
    if codec.name == "mjpeg":
        with suppress(SyntaxError, OSError):
            check_picture(*JpegImageFile(io.BytesIO(packet)).size)


def check_picture(width: int, height: int) -> None:
    if width * height > limits.PICTURE_PIXELS:
        raise VideoError(
            f"its picture, {width}x{height}, is past the limit of {limits.PICTURE_PIXELS:,} "
            "pixels; scale it down"
        )
