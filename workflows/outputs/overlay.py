"""A copy of a video with a running counter."""

import io
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from data.errors import UsageError, VideoError
from data.prediction import Subject
from data.records import Video
from data.sources.folders import OVERLAY_ENDING, is_image_sequence
from data.sources.rows import Row
from data.support import outputs
from data.support.console import log, progress
from data.support.parallel import cores
from extract.video.container import open_video
from extract.video.decode import Source, decode, pixel_aspect
from extract.video.pictures import Converter
from workflows.outputs.overlay_drawing import CountPainter

_SIGNATURE = "counted by repcount-pipeline"
_CONTAINERS = (".mp4", ".mov", ".mkv")
_NAME_BYTES = 200  # File systems take 255, and a number and an ending are added.
_TIME_BASE = Fraction(1, 90_000)


def overlay_paths(rows: Sequence[Row], where: str | os.PathLike[str]) -> dict[str, Path]:
    """Name each video's overlay, in a file or a folder. Only an earlier overlay is written over."""
    path = Path(where).expanduser()
    if path.suffix and not path.is_dir():
        if len(rows) > 1 or path.suffix.lower() not in _CONTAINERS:
            raise UsageError(f"--overlay takes a folder or, for one video, one of {_CONTAINERS}.")
        targets = [path]
    else:
        names = [_file_name(row.id) for row in rows]
        stems = [Path(name).stem for name in names]
        if len({stem.lower() for stem in stems}) < len(stems):
            stems = [f"{i}-{name}" for i, name in enumerate(names, start=1)]
        targets = [path / f"{stem}{OVERLAY_ENDING}" for stem in stems]
    sources = {row.path.resolve() for row in rows}
    for target in targets:
        outputs.claim(target, lambda p: _is_overlay(p) and p.resolve() not in sources, "--overlay")
    return {row.id: target for row, target in zip(rows, targets, strict=True)}


def write_overlay(target: Path, path: Source, video: Video, subjects: Sequence[Subject]) -> None:
    """Write the video upright, with its timing and sound, and each subject's count so far."""
    numbers = range(video.start, video.end)
    times = video.timeline.time_of(np.arange(video.start, video.end + 1))
    convert = Converter()
    with (
        outputs.writing(target) as temporary,
        av.open(str(temporary.absolute()), "w") as output,
        progress(f"Drawing {target.name}", len(numbers)) as advance,
    ):
        output.metadata["comment"] = _SIGNATURE
        rate = Fraction(video.fps or 1).limit_denominator(1001)
        stream = output.add_stream("libx264", rate, {"preset": "veryfast", "crf": "21"})
        codec = stream.codec_context
        codec.time_base, codec.thread_type = _TIME_BASE, "AUTO"
        # The conversion from RGB uses this matrix. Players assume another for HD if none is set.
        codec.colorspace = av.video.reformatter.Colorspace.ITU601.value
        for i, frame in enumerate(decode(path, video.timeline.n_frames, numbers, cores())):
            if not i:
                codec.width, codec.height = (
                    side + side % 2 for side in convert.size(frame, pixel_aspect(path))
                )
                painter = CountPainter(
                    subjects, convert.size(frame, 1), (codec.width, codec.height)
                )
                _copy_sound(path, output, times[0], times[-1])
            picture = Image.fromarray(convert(frame, codec.width, codec.height))
            painter.draw(picture, times[i + 1])
            drawn = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
            drawn.pts, drawn.time_base = round((times[i] - times[0]) / _TIME_BASE), _TIME_BASE
            output.mux(stream.encode(drawn))
            advance()
        output.mux(stream.encode())
    log.info("Wrote %s", target)


def _file_name(video_id: str) -> str:
    name = re.sub(r"[^\w.@~ -]+", "_", video_id)
    return name.encode()[-_NAME_BYTES:].decode(errors="ignore").lstrip(".")


def _is_overlay(path: Path) -> bool:
    with suppress(VideoError, OSError), open_video(path) as (container, _):
        return _SIGNATURE in container.metadata.values()
    return False


def _copy_sound(
    path: Source, output: av.container.OutputContainer, start: float, end: float
) -> None:
    if not isinstance(path, Path) or is_image_sequence(path):
        return
    with open_video(path) as (container, picture):
        sounds = [
            sound for sound in container.streams.audio if _can_copy(sound, output.format.name)
        ]
        if not sounds:
            return
        origin = float((picture.start_time or 0) * (picture.time_base or 0)) + start
        copy = output.add_stream_from_template(sounds[0])
        last = -1
        for packet in container.demux(sounds[0]):
            if packet.pts is not None and packet.time_base:
                stamp = packet.pts - round(origin / packet.time_base)
                if last < stamp < (end - start) / packet.time_base:
                    packet.pts = packet.dts = last = stamp
                    packet.stream = copy
                    output.mux(packet)


def _can_copy(sound: av.AudioStream, muxer: str) -> bool:
    """This needs a trial. For example, MP4 accepts MP3 only at some sample rates."""
    with suppress(av.FFmpegError, ValueError), av.open(io.BytesIO(), "w", muxer) as trial:
        trial.add_stream_from_template(sound)
        trial.start_encoding()
        return True
    return False
