"""Decoding the frames that are wanted, and as few others as possible."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import av
import numpy as np

from data.errors import MiscountError
from data.sources.folders import is_image_sequence
from data.support.console import log
from data.support.parallel import taken_from
from data.support.words import first_few
from data.timeline import Levels
from extract.video import bit_depth
from extract.video.arrays import ArrayFrames
from extract.video.container import open_video
from extract.video.image_sequences import ImageSequence
from extract.video.index import (
    Index,
    cached_per_file,
    decode_packets,
    decoded_index,
    is_too_damaged,
    packet_index,
    packets_in,
    require_little_damage,
    stream_info,
)
from extract.video.pictures import Converter
from extract.video.seeking import Chunk, ChunkDecoder, IrregularError, chunks_for, whole_file

# A video with fewer pixels in all is decoded in full, which is cheap and checks every frame.
WORTH_SKIPPING = 100_000_000
_FRAMES_ALWAYS_CHECKED = 16

Source = Path | ArrayFrames
NumberedFrames = Iterator[tuple[int, av.VideoFrame]]
FrameCallback = Callable[[av.VideoFrame], object]


def decode(
    source: Source, n_frames: int, wanted: Sequence[int], threads: int = 1
) -> Iterator[av.VideoFrame]:
    """Yield the frames at the increasing numbers `wanted`. An error makes all of them invalid."""
    for _, frame in FrameReader(source, n_frames, wanted).frames(threads):
        yield frame


def picture_size(source: Source, n_frames: int) -> tuple[int, int]:
    """The upright picture's width and height, in the pixels that a crop names."""
    return Converter().size(next(decode(source, n_frames, [0])), 1)


def pixel_aspect(source: Source) -> float:
    if not isinstance(source, Path) or is_image_sequence(source):
        return 1
    with open_video(source) as (_, stream):
        return min(max(float(stream.sample_aspect_ratio or 1), 0.25), 4)


class FrameReader:
    """A video's wanted frames. Any number of threads may share the work of decoding them.

    An `index` that is passed in is trusted: no frames are decoded only to check it.
    """

    def __init__(
        self, source: Source, n_frames: int, wanted: Sequence[int], index: Index | None = None
    ) -> None:
        self._n_frames, self._index = n_frames, index
        self._remaining, self._full_decode = dict.fromkeys(wanted, True), threading.Lock()
        self._images: ArrayFrames | ImageSequence | None = None
        if isinstance(source, ArrayFrames):
            self._images = source
        elif is_image_sequence(source):
            self._images = ImageSequence(source)
        else:
            self._path = source
        if self._images and len(self._images) != n_frames:
            raise MiscountError("its images changed while it was being read; run again")
        self._image_numbers = deque(wanted if self._images else ())
        self._chunks = deque(() if self._images else self._plan(wanted))
        self._is_seeking = bool(self._chunks)
        self.max_threads = max(len(self._chunks), len(self._image_numbers), 1)

    @functools.cached_property
    def levels(self) -> Levels | None:
        """The values that are stretched to black and white, if the frames are dim."""
        return self._images.levels if self._images else video_levels(self._path)

    def frames(
        self, threads: int = 1, on_first_frame: FrameCallback = lambda frame: None
    ) -> NumberedFrames:
        """Yield this caller's share of the wanted frames, in order, each with its number.

        An error in any call makes the frames of all calls invalid.
        `on_first_frame` is called with the video's first frame, wanted or not, before any yield.
        """
        if self._images:
            yield from ((n, self._images.frame(n)) for n in taken_from(self._image_numbers))
            return
        stretched = None
        for number, frame in self._decode(threads, on_first_frame):
            if number == 0:
                on_first_frame(frame)
            if self._remaining.pop(number, False):
                if bit_depth.is_adjustable(frame.format) and frame is not stretched and self.levels:
                    bit_depth.stretch(stretched := frame, self.levels)
                yield number, frame

    def _plan(self, wanted: Sequence[int]) -> list[Chunk]:
        if self._index:
            return chunks_for(self._index, list(wanted))
        n_frames, index = self._n_frames, packet_index(self._path)
        if not index or len(index) != n_frames:
            return []
        self._index = index
        if stream_info(self._path).pixels * n_frames <= WORTH_SKIPPING:
            return []  # It is decoded in full.
        # The first frames show whether each packet is a frame, and the last that the end is there.
        checked = [*range(min(_FRAMES_ALWAYS_CHECKED, n_frames)), n_frames - 1]
        return chunks_for(index, sorted({*wanted, *checked}))

    def _decode(self, threads: int, on_first_frame: FrameCallback) -> NumberedFrames:
        """Seek if possible. Otherwise one caller decodes in full, and repairs any damage."""
        if self._index and self._is_seeking:
            with suppress(IrregularError, av.FFmpegError):
                yield from self._decode_chunks(self._index, threads, on_first_frame)
                return
            self._chunks.clear()
        if not self._full_decode.acquire(blocking=False):
            return
        # Seeking also fails in some undamaged files, such as those with no true keyframes.
        with suppress(IrregularError, av.FFmpegError):
            if self._index:
                with closing(ChunkDecoder(self._path, self._index, threads)) as decoder:
                    yield from decoder.frames(whole_file(self._index))
            else:
                yield from _decode_in_order(self._path, self._n_frames, threads)
            return
        index = self._index or decoded_index(self._path)
        _require_length(len(index), self._n_frames)
        yield from _decode_damaged(self._path, index)

    def _decode_chunks(
        self, index: Index, threads: int, on_first_frame: FrameCallback
    ) -> NumberedFrames:
        if not self._chunks:
            return
        with closing(ChunkDecoder(self._path, index, threads)) as decoder:
            for done, chunk in enumerate(taken_from(self._chunks)):
                for frame in decoder.first_frames() if chunk.first and not done else ():
                    on_first_frame(frame)
                yield from decoder.frames(chunk)


@cached_per_file
def video_levels(path: Path) -> Levels | None:
    """`bit_depth.find_levels` for a video file."""
    pixel_format = stream_info(path).pixel_format
    if not (pixel_format and bit_depth.is_adjustable(pixel_format)):
        return None
    index = packet_index(path) or decoded_index(path)
    reader = FrameReader(path, len(index), bit_depth.sample_numbers(len(index)), index)
    reader.levels = None  # The samples must not be stretched.
    samples = (bit_depth.values_of(frame) for _, frame in reader.frames())
    return bit_depth.find_levels(samples, pixel_format.components[0].bits)


def _decode_in_order(path: Path, n_frames: int, threads: int) -> NumberedFrames:
    """Number the frames as they come out of the decoder, which is right unless one is lost."""
    listed = stream_info(path).packets
    if listed["is_corrupt"].any():
        raise IrregularError
    is_cut = not listed["is_key"][0]  # In a cut file, errors before the first frame are normal.
    with open_video(path, threads) as (container, stream):
        count, packets = 0, enumerate(packets_in(container, stream))
        for _, frame in decode_packets(stream.codec_context, packets):
            if frame is None and is_cut and not count:
                continue
            if frame is None or frame.is_corrupt:
                raise IrregularError
            yield count, frame
            count += 1
    _require_length(count, n_frames)


def _decode_damaged(path: Path, index: Index) -> NumberedFrames:
    """Yield every frame. In place of a lost one, repeat the one before it, as a player does.

    It uses one thread, because FFmpeg's threads do not always conceal damage in the same way.
    """
    number_of = np.full(len(index.packets), -1)
    used, first_use = np.unique(index.packet_of, return_index=True)
    number_of[used] = first_use
    lost: list[int] = []
    flawed, previous, due, decoded, errors = [], None, 0, 0, 0
    with open_video(path) as (container, stream):
        packets = enumerate(packets_in(container, stream))
        for packet, frame in decode_packets(stream.codec_context, packets):
            decoded, errors = decoded + (frame is not None), errors + (frame is None)
            if frame is None or (number := int(number_of[packet])) < due:
                continue
            lost += range(due, number)
            flawed += [number] if frame.is_corrupt else []
            yield from ((missing, previous or frame) for missing in range(due, number))
            yield number, frame
            previous, due = frame, number + 1
    lost += range(due, len(index))
    if errors or index.packets["is_corrupt"].any():
        require_little_damage(lost, len(index))
    if previous is None or decoded > len(index) or is_too_damaged(lost, len(index)):
        # Nothing reports damage, so this file does not have one frame in each packet.
        _require_length(len(decoded_index(path)), len(index))
    if lost or flawed:
        _warn_of_damage(path, tuple(lost), tuple(flawed))
    yield from ((missing, previous) for missing in range(due, len(index)) if previous)


@functools.lru_cache(16)  # One command may decode a video several times, and warns once.
def _warn_of_damage(path: Path, lost: tuple[int, ...], flawed: tuple[int, ...]) -> None:
    faults = {"Lost frames, which repeat a neighbour": lost, "Frames with errors": flawed}
    named = [f"{fault}: {first_few([*map(str, ns)])}." for fault, ns in faults.items() if ns]
    log.warning("%s is damaged. %s Copy it again if you can.", path.name, " ".join(named))


def _require_length(found: int, expected: int) -> None:
    if found != expected:
        raise MiscountError(f"it has {found} frames, not {expected}; convert it to H.264")
