"""A small clip of a video and some stills, for a report, from one pass over its frames."""

import io
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from data.records import Crop, Video
from data.support.parallel import cores
from extract.video.decode import Source, decode, pixel_aspect
from extract.video.pictures import Converter, as_jpeg

CLIP_SIDE, _STILL_SIDE = 360, 160  # the longer one, in pixels
_TIME_BASE = Fraction(1, 90_000)
_FRAMES_BETWEEN_KEYS = 60


class Still(NamedTuple):
    time: float
    region: Crop | None = None  # by default, all that was counted
    side: int = _STILL_SIDE


def preview(
    source: Source, video: Video, stills: Sequence[Still], rate: float
) -> tuple[bytes, list[bytes], Crop]:
    """An MP4 of at most `rate` frames a second, a JPEG for each still, and the area they show.

    The clip starts at the segment's start and keeps its timing. A rate of 0 gives none.
    """
    timeline = video.timeline
    begin = float(timeline.time_of(video.start))

    def frames_at(seconds: Sequence[float] | np.ndarray) -> list[int]:
        numbers = (timeline.frame_of(seconds) + 1e-3).astype(int)
        return numbers.clip(video.start, video.end - 1).tolist()

    clip_times = (
        begin + np.append(np.arange(0, video.duration, 1 / rate), video.duration) if rate else []
    )
    played, stills_at = set(frames_at(clip_times)), defaultdict[int, list[Still]](list)
    for number, still in zip(frames_at([still.time for still in stills]), stills, strict=True):
        stills_at[number].append(still)
    wanted, clip, jpegs = sorted({*played, *stills_at, video.start}), io.BytesIO(), {}
    convert = Converter(video.crop)
    converters = {still.region: Converter(still.region or video.crop) for still in stills}
    with av.open(clip, "w", "mp4") as output:
        stream = output.add_stream("libx264", None, {"preset": "veryfast", "crf": "30"})
        frames = decode(source, timeline.n_frames, wanted, cores())
        for number, frame in zip(wanted, frames, strict=True):
            if number == video.start:
                for converter in converters.values():
                    converter.is_sideways(frame)  # Only the first frame may state the orientation.
                area = video.crop or (0, 0, *convert.size(frame, 1))
                stretch = np.divide(
                    convert.size(frame, pixel_aspect(source)), convert.size(frame, 1)
                )
                codec = stream.codec_context
                codec.width, codec.height = size = _fitted(stretch * area[2:], CLIP_SIDE)
                codec.time_base, codec.gop_size = _TIME_BASE, _FRAMES_BETWEEN_KEYS
            for still in stills_at[number]:
                shape = _fitted(stretch * (still.region or area)[2:], still.side)
                jpegs[still] = as_jpeg(converters[still.region](frame, *shape), 65)
            if number in played:
                small = av.VideoFrame.from_ndarray(convert(frame, *size), format="rgb24")
                small.pts = round((timeline.time_of(number) - begin) / _TIME_BASE)
                small.time_base = _TIME_BASE
                output.mux(stream.encode(small))
        if played:
            output.mux(stream.encode())
    return clip.getvalue() if played else b"", [jpegs[still] for still in stills], area


def _fitted(shape: np.ndarray, side: int) -> tuple[int, int]:
    """Shrink a shape to fit `side`. The width and the height are even, as H.264 needs."""
    width, height = (shape * min(side / shape.max(), 1) / 2).round().clip(1).astype(int).tolist()
    return 2 * width, 2 * height
