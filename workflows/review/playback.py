"""Any frame of a video on demand, numbered as the pipeline numbers them, for a page to play."""

import bisect
import io
import itertools
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import xxhash
from PIL import Image

from data.errors import MiscountError, VideoError
from data.sources.folders import frames_in
from data.support.parallel import cores
from data.sync.survey import Length
from extract.video.container import open_video
from extract.video.decode import WORTH_SKIPPING
from extract.video.pictures import Converter, read_image
from extract.video.probe import Index, every_frame, probe, read_index
from workflows.outputs.overlay import pixel_aspect

_Frames = Generator[tuple[int, av.VideoFrame], None, None]

_LONGEST_SIDE = 854
_NEAR = 32  # frames that are decoded through rather than sought over


class Playback:
    """It keeps its place, so that playing on decodes each frame once."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._convert = path, threading.Lock(), Converter()
        self.length: Length = probe(path)
        self._images = frames_in(path) if path.is_dir() else []
        self._index = None if self._images else read_index(path)
        if self._index and not _is_true(self._index, path):
            self.length, self._index = probe(path, thorough=True), None
        # Where packets are not frames, a keyframe that was passed is found again by its picture.
        self._landmarks: dict[int, tuple[int, int]] = {}
        self._cursor: _Frames = self._from_the_start()
        self._next = 0
        first = self._frame(0)
        self.size = self._convert.size(first, 1)  # upright, in the pixels that a crop names
        width, height = self._convert.size(first, pixel_aspect(path))
        scale = min(_LONGEST_SIDE / max(width, height), 1)
        self.shown_size = max(round(width * scale), 1), max(round(height * scale), 1)

    def pictures(self, numbers: range) -> list[bytes]:
        """Frames as upright JPEG pictures."""
        with self._lock:
            frames = map(self._frame, numbers)
            return [as_jpeg(self._convert(frame, *self.shown_size)) for frame in frames]

    def _frame(self, number: int) -> av.VideoFrame:
        if self._images:
            return read_image(self._images[number])
        if not 0 <= number - self._next <= _NEAR:
            self._seek(number)
        # A cursor that fails is spent, and the next request starts another.
        self._next = -2 * _NEAR
        found = next((frame for at, frame in self._cursor if at == number), None)
        if found is None:
            self._cursor, self._index = self._from_the_start(), None
            found = next((frame for at, frame in self._cursor if at == number), None)
        if found is None:
            raise MiscountError(f"it has no frame {number}; convert it to H.264")
        self._next = number + 1
        return found

    def _seek(self, number: int) -> None:
        if self._index:
            self._cursor = self._by_index(number)
            return
        passed = sorted(self._landmarks)
        before = passed[: bisect.bisect(passed, number)]
        start = before[-1] if before else 0
        if not start <= self._next <= number:
            self._cursor = self._by_landmark(start) if start else self._from_the_start()

    def _from_the_start(self) -> _Frames:
        with open_video(self._path, cores()) as (container, stream):
            yield from self._numbered(every_frame(container, stream), 0)

    def _by_index(self, number: int) -> _Frames:
        """Stop at anything irregular."""
        assert self._index
        stamps = self._index.stamps[self._index.shown]
        keys = np.sort(self._index.stamps[self._index.keys])
        nearest = keys.searchsorted(stamps[number], side="right") - 1
        # Some containers land after the keyframe that is asked for, so try an earlier one too.
        for key in keys[max(nearest - 2, 0) : nearest + 1][::-1]:
            for frame in self._after(int(key)):
                if frame.pts is None or number == len(stamps) or frame.pts > stamps[number]:
                    break
                if frame.pts == stamps[number]:
                    yield number, frame
                    number += 1

    def _by_landmark(self, number: int) -> _Frames:
        stamp, digest = self._landmarks[number]
        earlier = [at for at in sorted(self._landmarks) if at <= number][-3:]
        frames = self._after(self._landmarks[earlier[0]][0])
        for frame in frames:
            if frame.pts == stamp and _digest(frame) == digest:
                yield number, frame
                yield from self._numbered(frames, number + 1)

    def _after(self, stamp: int) -> Iterator[av.VideoFrame]:
        """Frames from the keyframe at or before a timestamp, if the container can find it."""
        with suppress(VideoError), open_video(self._path, cores()) as (container, stream):
            container.seek(stamp, stream=stream)
            frames = every_frame(container, stream)
            yield from itertools.dropwhile(lambda frame: not frame.key_frame, frames)

    def _numbered(self, frames: Iterator[av.VideoFrame], first: int) -> _Frames:
        for number, frame in enumerate(frames, first):
            is_new = not self._index and number > next(reversed(self._landmarks), 0) + _NEAR
            if is_new and frame.key_frame and frame.pts is not None:
                self._landmarks[number] = frame.pts, _digest(frame)
            yield number, frame


def as_jpeg(picture: np.ndarray, quality: int = 80) -> bytes:
    Image.fromarray(picture).save(content := io.BytesIO(), "JPEG", quality=quality)
    return content.getvalue()


def _is_true(index: Index, path: Path) -> bool:
    """Whether packets are frames: all of them in a small file, and the first in a large one."""
    stamps = index.stamps[index.shown].tolist()
    with open_video(path, cores()) as (container, stream):
        is_large = (
            stream.codec_context.width * stream.codec_context.height * len(stamps) > WORTH_SKIPPING
        )
        most = _NEAR if is_large else None
        frames = itertools.islice(every_frame(container, stream), most)
        return [frame.pts for frame in frames] == stamps[:most]


def _digest(frame: av.VideoFrame) -> int:
    return xxhash.xxh3_64_intdigest(Converter()(frame, frame.width, frame.height).tobytes())
