"""How many frames a video has and when they are shown. Header counts are never used."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.format import Flags
from numpy.typing import NDArray

from data.errors import VideoError
from data.sources.content import Stamp, stamp
from data.sources.folders import frames_in
from data.sync.survey import Length, check_length
from data.timeline import Timeline
from extract.video.container import open_video
from extract.video.pictures import open_image
from extract.video.truncation import ends_in_zeros, is_whole

# In these, a packet is one frame unless something is wrong, which decoding then notices.
_REGULAR_CODECS = {"h264", "hevc", "vp9", "av1", "prores", "dnxhd", "mjpeg"}
LONGEST_GAP_IN_A_STREAM = 10
_INDICES_KEPT = 16  # so that decoding need not read a file through again before it starts
_AVI_IN_A_PIPE = 1 << 30  # What stands for the number of frames there.
_ENDS_EARLY = "the file ends early, as an unfinished download does; copy or download it again"


@dataclass(frozen=True)
class Index:
    """A video stream's packets, in the order of decoding."""

    stamps: NDArray[np.int64]
    keys: NDArray[np.bool_]
    shown: NDArray[np.int64]  # The packet behind each frame.
    last_duration: int
    pixels: int  # of a frame


def probe(path: Path, thorough: bool = False) -> Length:
    """Measure a video from its packets where they can be trusted, and else by decoding it."""
    if path.is_dir():
        if not (images := frames_in(path)):
            raise VideoError("the folder holds no images")
        open_image(images[0]).close()
        return len(images)
    index = read_index(path)
    with open_video(path) as (container, stream):
        unit = float(stream.time_base or 0)
        usual = 1 / float(stream.guessed_rate or 25)
        if index and not thorough:
            times, last = index.stamps[index.shown] * unit, index.last_duration * unit
        else:
            stamps, last = [], 0.0
            for frame in every_frame(container, stream):
                stamps.append(np.nan if frame.pts is None else frame.pts * unit)
                last = frame.duration * unit
                check_length(len(stamps), 0)
            if not stamps:
                raise VideoError("none of its frames can be decoded; copy or convert it again")
            times = _repaired(np.array(stamps), usual, may_jump(container))
    steps = np.diff(times)
    # A last frame's duration is often left out, or rounded more coarsely than the rest.
    typical = float(steps[-30:].mean()) if len(steps) else usual
    end = times[-1] + (last if last > 1.5 * typical else typical)
    check_length(len(times), end - times[0])
    return Timeline.from_times(np.append(times, end))


def read_index(path: Path) -> Index | None:
    """Check that a file is whole. Return None if only decoding can number its frames."""
    return _read_index(path.absolute(), stamp(path))


@functools.lru_cache(_INDICES_KEPT)
def _read_index(path: Path, _: Stamp) -> Index | None:
    with open_video(path) as (container, stream):
        whole = is_whole(path, container.format.name)
        if whole is False:
            raise VideoError(_ENDS_EARLY)
        packets, reached, last = [], 0.0, None
        for packet in container.demux(*([stream] if whole else [])):
            start = packet.dts if packet.pts is None else packet.pts
            if start is not None and packet.time_base:
                reached = max(reached, (start + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream_index == stream.index and packet.size:
                packets.append((packet.pts, packet.is_keyframe, packet.is_discard, packet.duration))
                last = packet
                check_length(len(packets), 0)
        declared = (container.duration or 0) / av.time_base
        if container.format.name == "avi":  # The demuxer scales its own figure to what is left.
            declared = stream.frames % _AVI_IN_A_PIPE * float(stream.time_base or 0)
        if last is None:
            raise VideoError("it holds no frames; copy or download it again")
        unfilled = ends_in_zeros(path) and stream.codec_context.name != "rawvideo"
        slack = 0.05 if unfilled else max(0.5, 0.02 * declared)
        short = whole is None and reached and declared - reached > slack and not may_jump(container)
        if short or last.is_corrupt or (unfilled and not any(bytes(last))):
            raise VideoError(_ENDS_EARLY)
        stamps, keys, hidden, durations = (
            np.array(column) for column in zip(*packets, strict=True)
        )
        regular = stream.codec_context.codec.canonical_name in _REGULAR_CODECS
        if not regular or container.format.name == "avi" or stamps.dtype == object or not keys[0]:
            return None
        order = stamps.argsort()
        shown, steps = order[~hidden[order]], np.diff(stamps[order]) * float(stream.time_base or 0)
        jumps = may_jump(container) and (
            (steps > LONGEST_GAP_IN_A_STREAM).any() or (np.diff(order) < -64).any()
        )
        if not len(shown) or jumps or (steps <= 0).any() or stamps[shown[0]] < stamps[0]:
            return None
        return Index(
            stamps,
            keys,
            shown,
            durations[shown[-1]] or 0,
            stream.codec_context.width * stream.codec_context.height,
        )


def every_frame(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """Decode in full. A stray bad packet is passed over, as players do; a run of them is not."""
    packets = lost = lost_in_a_row = 0
    for packet in container.demux(stream):
        if packet.size or packet.dts is None:  # An empty packet would end the decoding.
            packets += bool(packets or packet.is_keyframe)  # A cut may start before a keyframe.
            try:
                frames = packet.decode()
            except av.FFmpegError:
                lost, lost_in_a_row = lost + bool(packets), lost_in_a_row + 1
                continue
            yield from frames
            lost_in_a_row *= not frames
    if lost_in_a_row > 2 or lost > max(5, packets // 20):
        raise VideoError(
            f"it is damaged or ends early: {lost} of {packets} frames cannot be decoded; "
            "copy or download it again"
        )


def may_jump(container: av.container.InputContainer) -> bool:
    """Whether timestamps may start afresh, as where a camcorder's recordings were joined."""
    return bool(container.format.flags & Flags.ts_discont.value)  # type: ignore[operator]


def _repaired(times: NDArray[np.float64], usual: float, can_jump: bool) -> NDArray[np.float64]:
    """Make timestamps rise: fill in the absent, spread the equal, and close a stream's jumps."""
    numbers = np.arange(len(times))
    stamped = np.flatnonzero(np.isfinite(times))
    times = times[stamped]
    if can_jump and len(times):
        steps = np.diff(times)
        broken = (steps < 0) | (steps > LONGEST_GAP_IN_A_STREAM)
        times = np.append(0, np.where(broken, usual * np.diff(stamped), steps).cumsum())
    times, first = np.unique(np.sort(times), return_index=True)  # AVI stamps the decoding order.
    if len(times) < 2:
        return np.arange(len(numbers), dtype=float) * usual
    stamped = stamped[first]
    return np.interp(numbers, stamped, times) + (numbers - numbers.clip(*stamped[[0, -1]])) * usual
