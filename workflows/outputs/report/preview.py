"""A small clip of a video and some stills, for a report, from one pass over its frames."""

import io
from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from data.records import Crop, Video
from data.support.parallel import cores
from extract.video.decode import Source, decode, pixel_aspect
from extract.video.pictures import Converter
from workflows.review.playback import as_jpeg

_CLIP_SIDE, _STILL_SIDE = 360, 160  # the longer one, in pixels
_TICK = Fraction(1, 90_000)
_FRAMES_BETWEEN_KEYS = 60


def preview(
    source: Source, video: Video, moments: Sequence[float], rate: float
) -> tuple[bytes, list[bytes], Crop]:
    """An MP4 of at most `rate` frames a second, a JPEG for each moment, and the area they show.

    The clip starts at the segment's start and keeps its timing. A rate of 0 gives none.
    """
    timeline = video.timeline
    begin = float(timeline.time_of(video.start))

    def frames_at(seconds: Sequence[float] | np.ndarray) -> list[int]:
        numbers = (timeline.frame_of(seconds) + 1e-3).astype(int)
        return numbers.clip(video.start, video.end - 1).tolist()

    ticks = (
        begin + np.append(np.arange(0, video.duration, 1 / rate), video.duration) if rate else []
    )
    played, stills = set(frames_at(ticks)), dict.fromkeys(frames_at(moments), b"")
    wanted, convert, clip = (
        sorted({*played, *stills, video.start}),
        Converter(video.crop),
        io.BytesIO(),
    )
    with av.open(clip, "w", "mp4") as output:
        stream = output.add_stream("libx264", None, {"preset": "veryfast", "crf": "30"})
        frames = decode(source, timeline.n_frames, wanted, cores())
        for number, frame in zip(wanted, frames, strict=True):
            if number == video.start:
                area = video.crop or (0, 0, *convert.size(frame, 1))
                stretch = np.divide(
                    convert.size(frame, pixel_aspect(source)), convert.size(frame, 1)
                )
                shape = stretch * area[2:]
                codec = stream.codec_context
                codec.width, codec.height = size = _fitted(shape, _CLIP_SIDE)
                codec.time_base, codec.gop_size = _TICK, _FRAMES_BETWEEN_KEYS
            picture = Image.fromarray(convert(frame, *size))
            if number in stills:
                stills[number] = as_jpeg(
                    np.asarray(picture.resize(_fitted(shape, _STILL_SIDE))), 65
                )
            if number in played:
                small = av.VideoFrame.from_image(picture)
                small.pts = round((timeline.time_of(number) - begin) / _TICK)
                small.time_base = _TICK
                output.mux(stream.encode(small))
        if played:
            output.mux(stream.encode())
    return clip.getvalue() if played else b"", [stills[n] for n in frames_at(moments)], area


def _fitted(shape: np.ndarray, side: int) -> tuple[int, int]:
    """In even numbers, as H.264 needs."""
    width, height = (shape * min(side / shape.max(), 1) / 2).round().clip(1).astype(int).tolist()
    return 2 * width, 2 * height
