"""Gathers a job's frames, decoded in any order, into the windows that its encoder takes.

Motion needs no encoder, so the thread that completes a pair of frames computes their flow.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from data.errors import MiscountError
from data.records import FeatureSpec
from data.store.formats.base import Features
from data.sync.jobs import Job, JobResult
from data.views import CAMERA, MOTION, View
from extract.motion.camera import camera_between
from extract.motion.flow import flow_between
from extract.video.arrays import ArrayFrames
from extract.video.decode import FrameReader
from extract.video.pictures import Converter, Picture, reframed

_MOST_CODEC_THREADS = 8
_REFRAMED_FROM = 1.6  # times the encoder's side, so that a part of the picture stays sharp
_FLOWS: dict[View, Callable[[Picture, Picture], Features]] = {
    MOTION: flow_between,
    CAMERA: camera_between,
}

FrameNumbers = tuple[int, ...]  # of one window
FlowDestinations = dict[FrameNumbers, list[tuple[View, Features]]]  # for each pair of frames


@dataclass
class PendingOutcome(JobResult):
    steps_left: int = 1  # The decoding is one step, and each window in the encoder is another.


class Destination(NamedTuple):
    """Where a window's features go."""

    tokens: Features  # a slice of an outcome's features
    is_half: bool  # Another frame gives the other half of the mean.


class DecodedWindow(NamedTuple):
    outcome: PendingOutcome
    frames: list[Picture]
    destinations: list[Destination]


class WindowReader:
    """Yields each distinct window of a job once. A frame is kept only while a window needs it."""

    def __init__(self, job: Job, spec: FeatureSpec) -> None:
        self.outcome, self._spec = PendingOutcome(job), spec
        self._lock = threading.Lock()
        self._reader: FrameReader | None = None
        self._destinations: dict[FrameNumbers, list[Destination]] = {}
        self._steps: FlowDestinations = {}
        self._windows_of: defaultdict[int, list[FrameNumbers]] = defaultdict(list)
        self._pictures: dict[int, Picture] = {}

    def decoded(self, cores: int) -> Iterator[DecodedWindow]:
        """Several threads may call this, and share the work. The job has `cores` in all."""
        with self._lock:
            reader = self._reader = self._reader or self._plan()
        # Separate decoders cost less than the codec's own threads, which only use spare cores.
        threads = min(max(cores // reader.max_threads, 1), _MOST_CODEC_THREADS)
        convert = Converter(self.outcome.job.crop)
        for number, frame in reader.frames(threads, convert.is_sideways):
            for window, frames in self._completed_by(number, self._picture(convert, number, frame)):
                for view, cells in self._steps.pop(window, ()):
                    cells[:] = _FLOWS[view](*frames)
                if destinations := self._destinations.pop(window, None):
                    yield DecodedWindow(self.outcome, frames, destinations)

    def _picture(self, convert: Converter, number: int, frame: av.VideoFrame) -> Picture:
        entry, side = self.outcome.job.entries[0], self._spec.picture
        if entry.framings is None:
            return convert(frame, side, side)
        token = np.searchsorted(entry.cut.edges[1:-1], number, "right")
        larger = round(_REFRAMED_FROM * side)
        return reframed(convert(frame, larger, larger), entry.framings[token], side)

    def _plan(self) -> FrameReader:
        job, self._destinations = self.outcome.job, _destinations(self.outcome, self._spec)
        self._steps = _steps(self.outcome)
        for window in self._destinations | self._steps:
            for number in set(window):
                self._windows_of[number].append(window)
        timeline, source = job.entries[0].video.timeline, job.source
        if isinstance(source, ArrayFrames) and not job.crop:
            source = source.without_enlarging()
        reader = FrameReader(source, timeline.n_frames, sorted(self._windows_of))
        # An earlier release may have measured the file, and recorded no levels.
        if isinstance(job.source, Path) and reader.levels != timeline.levels:
            raise MiscountError("its levels differ from those that were recorded; run again")
        return reader

    def _completed_by(
        self, number: int, picture: Picture
    ) -> list[tuple[FrameNumbers, list[Picture]]]:
        pictures, completed = self._pictures, []
        with self._lock:
            pictures[number] = picture
            for window in [w for w in self._windows_of[number] if all(n in pictures for n in w)]:
                completed.append((window, [pictures[n] for n in window]))
                for used in set(window):
                    self._windows_of[used].remove(window)
                    if not self._windows_of[used]:
                        del pictures[used], self._windows_of[used]
        return completed


def _destinations(outcome: JobResult, spec: FeatureSpec) -> dict[FrameNumbers, list[Destination]]:
    """Allocate an outcome's features, and map each distinct window to the slices that it fills."""
    destinations = defaultdict(list)
    outcome.features.clear()  # If a reader could not be opened, the next thread plans again.
    for entry in outcome.job.entries:
        cell = entry.grid, entry.grid, 2 if entry.view in _FLOWS else spec.channels
        outcome.features.append(features := np.zeros((entry.cut.tokens, *cell), np.float16))
        if entry.view in _FLOWS:
            continue
        clips = entry.cut.clips if spec.frames_per_token > 1 else entry.cut.frames
        for clip, tokens in zip(clips, features.reshape(len(clips), -1, *cell), strict=True):
            numbers = tuple(clip.tolist())
            windows = [numbers] if spec.frames_per_token > 1 else {(n,) for n in numbers}
            for window in windows:
                destinations[window].append(Destination(tokens, len(windows) > 1))
    return destinations


def _steps(outcome: JobResult) -> FlowDestinations:
    steps = defaultdict(list)
    for entry, features in zip(outcome.job.entries, outcome.features, strict=True):
        if entry.view in _FLOWS:
            for pair, cells in zip(entry.cut.clips[1:].tolist(), features[1:], strict=True):
                steps[tuple(pair)].append((entry.view, cells))
    return steps
