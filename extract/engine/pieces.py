"""From a job's frames, decoded in any order, to the windows that its encoder must see."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from data.records import FeatureSpec
from data.store.formats.base import Features
from data.sync.jobs import Job, JobResult
from extract.video.decode import Reading
from extract.video.pictures import Converter, Picture

_MOST_CODEC_THREADS = 8

Numbers = tuple[int, ...]  # a window's frames


@dataclass
class Unfinished(JobResult):
    waiting: int = 1  # Its decoding, and each of its pieces on the way through the encoder.


class Place(NamedTuple):
    """Where a window's features go."""

    tokens: Features  # a slice of an outcome
    is_half: bool  # Another frame gives the other half of the mean.


class Piece(NamedTuple):
    outcome: Unfinished
    window: list[Picture]
    places: list[Place]


class Pieces:
    """Each distinct window of a job, once. A frame is kept only while a window needs it."""

    def __init__(self, job: Job, kind: FeatureSpec) -> None:
        self.outcome, self._kind = Unfinished(job), kind
        self._lock = threading.Lock()
        self._reading: Reading | None = None
        self._places: dict[Numbers, list[Place]] = {}
        self._windows_of: defaultdict[int, list[Numbers]] = defaultdict(list)
        self._pictures: dict[int, Picture] = {}

    def decoded(self, cores: int) -> Iterator[Piece]:
        """Several threads may call this, and share the work. The job has `cores` in all."""
        with self._lock:
            reading = self._reading = self._reading or self._plan()
        # Separate runs cost less than the codec's own threads, which only make up for too few.
        threads = min(max(cores // reading.parts, 1), _MOST_CODEC_THREADS)
        convert, side = Converter(self.outcome.job.crop), self._kind.picture
        for number, frame in reading.frames(threads, convert.is_sideways):
            yield from self._completed_by(number, convert(frame, side, side))

    def _plan(self) -> Reading:
        job, self._places = self.outcome.job, _places(self.outcome, self._kind)
        for window in self._places:
            for number in set(window):
                self._windows_of[number].append(window)
        return Reading(job.path, job.entries[0].video.timeline.n_frames, sorted(self._windows_of))

    def _completed_by(self, number: int, picture: Picture) -> list[Piece]:
        pictures, pieces = self._pictures, []
        with self._lock:
            pictures[number] = picture
            for window in [w for w in self._windows_of[number] if all(n in pictures for n in w)]:
                frames = [pictures[n] for n in window]
                pieces.append(Piece(self.outcome, frames, self._places.pop(window)))
                for used in set(window):
                    self._windows_of[used].remove(window)
                    if not self._windows_of[used]:
                        del pictures[used], self._windows_of[used]
        return pieces


def _places(outcome: JobResult, kind: FeatureSpec) -> dict[Numbers, list[Place]]:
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
