"""Which packet holds each frame of a video file. Frame numbers come from here.

A frame that is lost to damage keeps its number, so that the frames after it keep theirs.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import av
import numpy as np
from numpy.typing import NDArray

from data.errors import VideoError
from data.sources.content import stamp
from data.sync.survey import check_length
from extract.video.container import (
    LONGEST_GAP_IN_A_STREAM,
    check_jpeg,
    frame_interval,
    may_jump,
    open_video,
)
from extract.video.truncation import ends_in_zeros, is_whole

T = TypeVar("T")

# These normally have one frame in each packet.
_REGULAR_CODECS = {"h264", "hevc", "vp9", "av1", "prores", "dnxhd", "mjpeg"}
_FILES_REMEMBERED = 16
_AVI_IN_A_PIPE = 1 << 30  # The frame count in the header of an AVI that was written to a pipe.
_LONGEST_REORDERING = 64  # packets
_ENDS_EARLY = "the file ends early, as an unfinished download does; copy or download it again"
_LONGEST_DROPOUT = 30  # frames; a longer gap is taken for a join of two recordings
_NEAR = 4  # packets
_FLAGS = "is_key", "is_hidden", "is_corrupt"
_PACKET = np.dtype(
    [("pts", float), ("duration", float), ("size", int), *((flag, bool) for flag in _FLAGS)]
)


@dataclass(frozen=True)
class StreamInfo:
    """What is known of a file's video stream without decoding it."""

    packets: NDArray[np.void]  # The fields are those of _PACKET. An absent timestamp is NaN.
    time_base: float  # seconds
    frame_interval: float  # seconds, as the header suggests
    pixels: int  # in a frame
    pixel_format: av.VideoFormat | None
    may_jump: bool
    is_regular: bool  # Each packet should be one frame, and carry the time at which it is shown.


@dataclass(frozen=True)
class Index:
    """Packets are numbered in the order of the file, and frames in the order of display."""

    packets: NDArray[np.void]
    packet_of: NDArray[np.int64]  # For each frame. A missing packet is replaced by the one before.
    keyframe_of: NDArray[np.int64]  # For each frame, the packet from which it can be decoded.

    def __len__(self) -> int:
        return len(self.packet_of)


def cached_per_file(function: Callable[[Path], T]) -> Callable[[Path], T]:
    """Cache a function's results for the last few files, until a file changes."""
    remembered = functools.lru_cache(_FILES_REMEMBERED)(lambda path, _: function(path))
    return functools.wraps(function)(lambda path: remembered(path.absolute(), stamp(path)))


@cached_per_file
def stream_info(path: Path) -> StreamInfo:
    """Read through a file, and refuse it if it ends early."""
    with open_video(path) as (container, stream):
        codec, is_avi = stream.codec_context, container.format.name == "avi"
        return StreamInfo(
            _whole_packets(path, container, stream),
            float(stream.time_base or 0),
            frame_interval(stream),
            codec.width * codec.height,
            codec.format,
            may_jump(container),
            codec.codec.canonical_name in _REGULAR_CODECS and not is_avi,
        )


def packet_index(path: Path) -> Index | None:
    """Number the frames by their timestamps. Return None if only decoding can number them."""
    info = stream_info(path)
    packets, pts = info.packets, info.packets["pts"]
    order = pts.argsort()
    shown, steps = order[~packets["is_hidden"][order]], np.diff(pts[order]) * info.time_base
    starts_cleanly = packets["is_key"][0] and len(shown) and pts[shown[0]] >= pts[0]
    jumps = info.may_jump and (
        (steps > LONGEST_GAP_IN_A_STREAM).any() or (np.diff(order) < -_LONGEST_REORDERING).any()
    )
    if info.is_regular and starts_cleanly and (steps > 0).all() and not jumps:
        shown = _with_dropouts(shown, packets)
        return Index(packets, shown, _keyframes_of(shown, packets["is_key"], pts))
    return None


@cached_per_file
def decoded_index(path: Path) -> Index:
    """Number the frames by decoding all of them."""
    packets = stream_info(path).packets
    is_key, has_failed, decoded = np.zeros(len(packets), bool), np.zeros(len(packets), bool), []
    with open_video(path) as (container, stream):
        codec = stream.codec_context
        for number, frame in decode_packets(codec, enumerate(packets_in(container, stream))):
            if frame is None:
                has_failed[number] = True
            else:
                is_key[number] = frame.key_frame and packets["is_key"][number]
                decoded.append(number)
    if not decoded:
        raise VideoError("none of its frames can be decoded; copy or convert it again")
    shown = _with_lost_frames(np.array(decoded), has_failed, packets)
    require_little_damage(np.flatnonzero(~np.isin(shown, decoded)).tolist(), len(shown))
    shown = _with_dropouts(shown, packets)
    display_order = np.full(len(packets), -1.0)
    display_order[shown] = np.arange(len(shown))
    return Index(packets, shown, _keyframes_of(shown, is_key, display_order))


def packets_in(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.Packet]:
    """Empty packets are left out, because a decoder takes one for the end of the stream."""
    return (packet for packet in container.demux(stream) if packet.size)


def decode_packets(
    codec: av.VideoCodecContext, packets: Iterable[tuple[int, av.Packet]]
) -> Iterator[tuple[int, av.VideoFrame | None]]:
    """Decode numbered packets. Yield each frame with its packet's number, and None for an error.

    With several threads, an error is reported some packets late.
    """
    latest, has_failed = 0, False
    for number, packet in itertools.chain(packets, [(0, None)]):
        if packet is not None:
            packet.pts = latest = number  # The decoder copies it to the frame.
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            has_failed = True
            yield latest, None
            continue
        for frame in frames:
            # FFmpeg may make up a grey frame, of no type, to stand in for a lost keyframe.
            if frame.pict_type or not has_failed:
                yield latest if frame.pts is None else frame.pts, frame
        has_failed = False
    codec.flush_buffers()


def require_little_damage(lost: list[int], n_frames: int) -> None:
    if is_too_damaged(lost, n_frames):
        raise VideoError(
            f"it is damaged or ends early: {len(lost)} of {n_frames} frames cannot be decoded; "
            "copy or download it again"
        )


def is_too_damaged(lost: list[int], n_frames: int) -> bool:
    """`lost` holds rising frame numbers. Losing the last three suggests that the file was cut."""
    return len(lost) > max(5, n_frames // 20) or lost[-3:-2] == [n_frames - 3]


def _whole_packets(
    path: Path, container: av.container.InputContainer, stream: av.VideoStream
) -> NDArray[np.void]:
    """List the stream's packets, and refuse a file that ends early."""
    whole = is_whole(path, container.format.name)
    if whole is False:
        raise VideoError(_ENDS_EARLY)
    rows, reached, last = [], 0.0, None
    for packet in container.demux(*([stream] if whole else [])):
        start, duration = packet.dts if packet.pts is None else packet.pts, packet.duration or 0
        if start is not None and packet.time_base:
            reached = max(reached, (start + duration) * float(packet.time_base))
        if packet.stream_index == stream.index and packet.size:
            if last is None:
                check_jpeg(stream.codec_context, packet)
                packet.is_keyframe |= _is_listed_as_keyframe(packet, stream)
            flags = packet.is_keyframe, packet.is_discard, packet.is_corrupt
            rows.append((packet.pts, duration, packet.size, *flags))
            last = packet
            check_length(len(rows), 0)
    declared = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # The demuxer scales its own figure to what is left.
        declared = stream.frames % _AVI_IN_A_PIPE * float(stream.time_base or 0)
    if last is None:
        raise VideoError("it holds no frames; copy or download it again")
    is_zero_padded = ends_in_zeros(path) and stream.codec_context.name != "rawvideo"
    slack = 0.05 if is_zero_padded else max(0.5, 0.02 * declared)
    short = whole is None and reached and declared - reached > slack and not may_jump(container)
    if short or last.is_corrupt or (is_zero_padded and not any(bytes(last))):
        raise VideoError(_ENDS_EARLY)
    return np.array(rows, _PACKET)


def _is_listed_as_keyframe(first: av.Packet, stream: av.VideoStream) -> bool:
    """FFmpeg clears the flag of a damaged keyframe, which then looks like the start of a cut."""
    entry = stream.index_entries[0] if len(stream.index_entries) else None
    return bool(entry and entry.is_keyframe and entry.timestamp in (first.pts, first.dts))


def _with_lost_frames(
    decoded: NDArray[np.int64], has_failed: NDArray[np.bool_], packets: NDArray[np.void]
) -> NDArray[np.int64]:
    """Insert the packets that gave no frame from an error up to the next keyframe.

    Other packets may hold no frame by design, as a second field does.
    """
    numbers, pts, is_key = np.arange(len(packets)), packets["pts"], packets["is_key"]
    last_error = np.maximum.accumulate(np.where(has_failed, numbers, -1))
    last_key = np.maximum.accumulate(np.where(is_key, numbers, -1))
    # A cut may begin before its first keyframe. What it cannot decode there is not damage.
    first_key = is_key.argmax()
    is_lead_in = (numbers < first_key) | ((last_key == first_key) & (pts < pts[first_key]))
    is_lost = (last_error >= last_key.clip(0)) & ~is_lead_in & ~packets["is_hidden"]
    lost = np.setdiff1d(numbers[is_lost], decoded)
    # Without presentation timestamps, the order of the file is the best guess at their places.
    order = pts if (np.diff(pts[decoded]) > 0).all() and np.isfinite(pts[lost]).all() else numbers
    lost = lost[order[lost].argsort()]
    return np.insert(decoded, np.maximum.accumulate(order[decoded]).searchsorted(order[lost]), lost)


def _with_dropouts(shown: NDArray[np.int64], packets: NDArray[np.void]) -> NDArray[np.int64]:
    """Fill the gaps in time that lie where the container reports missing data.

    Any other gap may be a change of frame rate.
    """
    pts = packets["pts"][shown]
    if not (packets["is_corrupt"].any() and (np.diff(pts) > 0).any()):
        return shown
    # After a lost reference frame, a decoder gives its neighbours in the wrong order.
    order = pts.argsort(kind="stable")
    if np.abs(order - np.arange(len(order))).max() <= _NEAR:
        shown, pts = shown[order], pts[order]
    steps = np.diff(pts)
    missing = np.nan_to_num(steps / np.median(steps[steps > 0])).round().astype(int) - 1
    is_near = np.convolve(packets["is_corrupt"], np.ones(2 * _NEAR + 1))[_NEAR:][shown] > 0
    is_dropout = (is_near[:-1] | is_near[1:]) & (missing > 0) & (missing <= _LONGEST_DROPOUT)
    return shown.repeat(1 + np.append(missing * is_dropout, 0))


def _keyframes_of(
    shown: NDArray[np.int64], is_key: NDArray[np.bool_], display_order: NDArray[np.float64]
) -> NDArray[np.int64]:
    keys = np.union1d([0], np.flatnonzero(is_key))
    nearest = keys.searchsorted(shown, side="right") - 1
    # In an open GOP, a frame that is shown before its keyframe also needs the GOP before.
    nearest -= display_order[keys[nearest]] > display_order[shown]
    return keys[nearest.clip(0)]
