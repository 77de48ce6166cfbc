"""Threads that decode videos ahead of the encoder. Nothing here imports torch."""

import queue
import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from data.errors import VideoError
from data.filling.jobs import Job, Outcome
from data.records import Kind
from data.sources.content import content_hash, stamp
from data.store.formats.base import Features
from data.support.parallel import cores
from extract.video.decode import decode
from extract.video.pictures import Converter, Picture

_BYTES_AHEAD = 128 << 20
_LONGEST_WINDOW = 8


@dataclass
class Unfinished(Outcome):
    waiting: int = 1  # Its decoding, and each of its pieces on the way through the encoder.


class Place(NamedTuple):
    """Where a window's features go."""

    tokens: Features  # a slice of an outcome
    is_half: bool  # Another frame gives the other half of the mean.


class Piece(NamedTuple):
    outcome: Unfinished
    window: list[Picture]
    places: list[Place]


class Decoding:
    """One thread starts at once. Iterating gives pieces, each job's outcome after its last piece,
    and None while there is nothing."""

    def __init__(self, jobs: Iterable[Job], kind: Kind) -> None:
        self._jobs, self._kind, self._stopped = deque(jobs), kind, threading.Event()
        frames = _LONGEST_WINDOW if kind.frames_per_token > 1 else 1
        room = max(_BYTES_AHEAD // (frames * 3 * max(kind.picture, 128) ** 2), 1)
        self._arrivals: queue.Queue[Piece | Unfinished | BaseException | None] = queue.Queue(room)
        self._threads = 0
        self.widen(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        with suppress(queue.Empty):
            while True:
                self._arrivals.get_nowait()

    def widen(self, videos: int) -> None:
        """Decode this many videos at once."""
        while self._threads < videos:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def __iter__(self) -> Iterator[Piece | Unfinished | None]:
        while self._threads:
            try:
                arrival = self._arrivals.get(timeout=0.1)
            except queue.Empty:
                yield None
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            self._threads -= arrival is None
            yield arrival

    def _work(self) -> None:
        try:
            while not self._stopped.is_set():
                try:
                    outcome = Unfinished(self._jobs.popleft())
                except IndexError:
                    break
                try:
                    for piece in _pieces(outcome, self._kind):
                        if self._stopped.is_set():
                            return
                        self._arrivals.put(piece)
                except VideoError as error:
                    outcome.error = error
                except OSError as error:
                    outcome.error = VideoError(error.strerror)
                self._arrivals.put(outcome)
            self._arrivals.put(None)
        except BaseException as error:
            self._arrivals.put(error)


def _pieces(outcome: Unfinished, kind: Kind) -> Iterator[Piece]:
    """Yield each distinct window once its frames are decoded, keeping a frame only while needed."""
    job, places = outcome.job, _places(outcome, kind)
    windows = deque(sorted(places, key=lambda window: window[-1]))
    last_use = {number: window for window in windows for number in window}
    wanted, convert = sorted(last_use), Converter(job.crop)
    pictures: dict[int, Picture] = {}
    frames = decode(job.path, job.entries[0].video.timeline.n_frames, wanted, min(cores(), 4))
    for number, frame in zip(wanted, frames, strict=True):
        pictures[number] = convert(frame, kind.picture, kind.picture)
        while windows and windows[0][-1] == number:
            window = windows.popleft()
            yield Piece(outcome, [pictures[n] for n in window], places.pop(window))
            for used in {n for n in window if last_use[n] == window}:
                del pictures[used]
    # Another machine can see another stamp on the same file.
    if stamp(job.path) != job.stamp and content_hash(job.path) != job.content:
        raise VideoError("the file changed while it was being read; run again")


def _places(outcome: Outcome, kind: Kind) -> dict[tuple[int, ...], list[Place]]:
    """Allocate an outcome's features, and say for each distinct window which of them it fills."""
    places = defaultdict(list)
    for entry in outcome.job.entries:
        cell = entry.grid, entry.grid, kind.channels
        outcome.features.append(features := np.zeros((entry.cut.tokens, *cell), np.float16))
        clips = entry.cut.clips if kind.frames_per_token > 1 else entry.cut.frames
        for clip, tokens in zip(clips, features.reshape(len(clips), -1, *cell), strict=True):
            numbers = tuple(clip.tolist())
            windows = [numbers] if kind.frames_per_token > 1 else {(n,) for n in numbers}
            for window in windows:
                places[window].append(Place(tokens, len(windows) > 1))
    return places
