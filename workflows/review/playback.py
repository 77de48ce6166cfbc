"""Any frame of a video on demand, numbered as the pipeline numbers them, for a page to play."""

import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from data.errors import MiscountError
from data.sources.folders import is_image_sequence
from data.support.parallel import cores
from data.sync.survey import Length
from extract.video.decode import FrameReader, decode, pixel_aspect
from extract.video.image_sequences import ImageSequence
from extract.video.index import Index, decoded_index, packet_index
from extract.video.pictures import Converter, as_jpeg
from extract.video.probe import probe
from extract.video.seeking import ChunkDecoder, IrregularError, chunks_for

_LONGEST_SIDE = 854
_NEAR = 32  # A frame at most this far ahead is reached by decoding on, not by seeking.
_FRAMES_PLANNED = 4096  # at each seek
_REFRESH_KEYFRAMES = 3  # Intra refresh may need this many to rebuild a whole picture.


class Playback:
    """One video's frames. The decoder keeps its position, so playing decodes each frame once."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._convert = path, threading.Lock(), Converter()
        self._images = ImageSequence(path) if is_image_sequence(path) else None
        index, is_decoded = (None, False) if self._images else _checked_index(path)
        self._index: Index | None = _seekable(path, index) if index else None
        self.length: Length = probe(path, thorough=is_decoded)
        self._cursor: Iterator[tuple[int, av.VideoFrame]] = iter(())
        self._ahead = range(0)  # The frames that the cursor has yet to yield.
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
            return self._images.frame(number)
        assert self._index
        ahead, self._ahead = self._ahead, range(0)  # After an error, the next call seeks.
        if number not in ahead[:_NEAR]:
            ahead = range(number, min(number + _FRAMES_PLANNED, len(self._index)))
            reader = FrameReader(self._path, len(self._index), ahead, self._index)
            self._cursor = reader.frames(cores())
        frame = next(frame for at, frame in self._cursor if at == number)
        self._ahead = range(number + 1, ahead.stop)
        return frame


def _checked_index(path: Path) -> tuple[Index, bool]:
    """Return the index that extraction would use, and whether it came from decoding."""
    if index := packet_index(path):
        with suppress(MiscountError):
            list(decode(path, len(index), [], cores()))
            return index, False
    return decoded_index(path), True


def _seekable(path: Path, index: Index) -> Index:
    """Start further back if keyframes give no picture at once, as with intra refresh."""
    keyframes, first_frames = np.unique(index.keyframe_of, return_index=True)
    [trial] = chunks_for(index, [first_frames[len(keyframes) // 2]])
    with suppress(IrregularError), closing(ChunkDecoder(path, index, 1)) as decoder:
        decoder.first_frames()
        list(decoder.frames(trial))
        return index
    earlier = (keyframes.searchsorted(index.keyframe_of) - _REFRESH_KEYFRAMES).clip(0)
    return replace(index, keyframe_of=keyframes[earlier])
