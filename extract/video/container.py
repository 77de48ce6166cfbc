"""Opening a video file so that it can reach nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from data import limits
from data.errors import VideoError

# Playlists, concat scripts and image patterns are absent: they open other files or addresses.
DEMUXERS = (
    "apng,asf,av1,avi,dhav,dv,flv,gif,h264,hevc,ivf,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,"
    "mpegvideo,mxf,nut,obu,ogg,rm,wtv,yuv4mpegpipe"
)
_PICTURE_LIMIT = {"max_pixels": str(limits.PICTURE_PIXELS)}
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
        raise VideoError(
            "it is not a video, or its header is lost or incomplete (web pages, playlists and "
            "unfinished downloads look like this); copy or download it again"
        ) from error
    with container:
        stream = video_stream(container, threads)
        try:
            yield container, stream
        except av.FFmpegError as error:
            raise VideoError(f"it is damaged ({error.strerror}); copy it again") from error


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


def check_picture(width: int, height: int) -> None:
    if width * height > limits.PICTURE_PIXELS:
        raise VideoError(
            f"its picture, {width}x{height}, is past the limit of {limits.PICTURE_PIXELS:,} "
            "pixels; scale it down"
        )
