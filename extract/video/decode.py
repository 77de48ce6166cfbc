"""Streaming the frames that are wanted, and decoding as few others as exactness allows."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import av

from data.errors import MiscountError
from data.sources.folders import frames_in
from data.support.parallel import taken_from
from extract.video.arrays import ArrayFrames, ArrayReading
from extract.video.container import open_video
from extract.video.pictures import Converter, read_image
from extract.video.probe import Index, every_frame, read_index
from extract.video.runs import IrregularError, RunDecoder, runs_for

# Below this many pixels in all, skipping saves too little to give up checking every frame.
WORTH_SKIPPING = 100_000_000

Source = Path | ArrayFrames
Numbered = Iterator[tuple[int, av.VideoFrame]]
Look = Callable[[av.VideoFrame], object]


def decode(
    source: Source, n_frames: int, wanted: Sequence[int], threads: int = 1
) -> Iterator[av.VideoFrame]:
    """Yield the frames numbered in `wanted`, which rises. Trust them only if this ends cleanly."""
    for _, frame in reading_of(source, n_frames, wanted).frames(threads):
        yield frame


def picture_size(source: Source, n_frames: int) -> tuple[int, int]:
    """The upright picture's width and height, in the pixels that a crop names."""
    return Converter().size(next(decode(source, n_frames, [0])), 1)


def reading_of(source: Source, n_frames: int, wanted: Sequence[int]) -> "Reading | ArrayReading":
    if isinstance(source, ArrayFrames):
        return ArrayReading(source, wanted)
    return Reading(source, n_frames, wanted)


class Reading:
    """A video's wanted frames, which any number of threads may decode between them."""

    def __init__(self, path: Path, n_frames: int, wanted: Sequence[int]) -> None:
        self._path, self._n_frames = path, n_frames
        self._lacking, self._full_decode = dict.fromkeys(wanted, True), threading.Lock()
        self._is_folder = path.is_dir()
        self._index = None if self._is_folder else _index_for_skipping(path, n_frames)
        self._runs = deque(runs_for(self._index, wanted) if self._index else ())
        self._images = deque(_images(path, n_frames, wanted) if self._is_folder else ())
        self.parts = max(len(self._runs), len(self._images), 1)  # More threads would find no work.

    def frames(self, threads: int = 1, look: Look = lambda frame: None) -> Numbered:
        """Yield rising frames that no other call yields. Trust them only if all calls end cleanly.

        `look` is first shown the video's first frame, wanted or not.
        """
        for number, frame in self._decoded(threads, look):
            if number == 0:
                look(frame)
            if self._lacking.pop(number, False):
                yield number, frame

    def _decoded(self, threads: int, look: Look) -> Numbered:
        if self._is_folder:
            yield from ((number, read_image(image)) for number, image in taken_from(self._images))
            return
        if self._index:
            with suppress(IrregularError):
                yield from self._by_runs(self._index, threads, look)
                return
            self._runs.clear()
        if self._full_decode.acquire(blocking=False):
            yield from self._in_full(threads)

    def _by_runs(self, index: Index, threads: int, look: Look) -> Numbered:
        if not self._runs:
            return
        with open_video(self._path, threads) as (container, stream):
            decoder = RunDecoder(container, stream, index)
            try:
                for done, run in enumerate(taken_from(self._runs)):
                    for frame in decoder.opening() if run.first and not done else ():
                        look(frame)
                    yield from decoder.frames(run)
            except av.FFmpegError as error:
                raise IrregularError from error

    def _in_full(self, threads: int) -> Numbered:
        with open_video(self._path, threads) as (container, stream):
            seen = 0
            for seen, frame in enumerate(every_frame(container, stream), start=1):
                yield seen - 1, frame
        if seen != self._n_frames:
            raise MiscountError(
                f"it presents {seen} frames, not {self._n_frames}; convert it to H.264"
            )


def _index_for_skipping(path: Path, n_frames: int) -> Index | None:
    index = read_index(path)
    is_worth_it = index and index.pixels * n_frames > WORTH_SKIPPING
    return index if index and is_worth_it and len(index.shown) == n_frames else None


def _images(path: Path, n_frames: int, wanted: Sequence[int]) -> list[tuple[int, Path]]:
    if len(images := frames_in(path)) != n_frames:
        raise MiscountError("its images changed while it was being read; run again")
    return [(number, images[number]) for number in wanted]
