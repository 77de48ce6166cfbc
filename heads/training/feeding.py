"""Load and cache samples ahead of the training loop."""

import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from data.records import Video
from data.support import files
from data.support.parallel import cores
from heads.inputs.samples import Sample

_MOST_READERS = 8


class Feeder:
    """Keeps samples in memory until its budget is spent, and reads the others ahead, on threads.

    Epochs visit every video once, so evicting would only lower the hit rate.
    With a `scratch` folder, samples that do not fit are kept there and are not pooled again.
    """

    def __init__(
        self, load: Callable[[Video], Sample], megabytes: int, scratch: Path | None = None
    ) -> None:
        self._load, self._room = load, megabytes << 20
        self._kept: dict[str, Sample] = {}
        self._spill = scratch and _SpillFile(scratch)

    def stream(self, videos: Iterable[Video], ahead: int) -> Generator[Sample, None, None]:
        """The videos' samples in order, with `ahead` more under way while each is used."""
        readers = ThreadPoolExecutor(min(cores(), _MOST_READERS))
        coming: deque[tuple[Video, Future[Sample] | None]] = deque()
        try:
            for video in videos:
                is_kept = video.id in self._kept
                coming.append((video, None if is_kept else readers.submit(self._read, video)))
                if len(coming) > ahead:
                    yield self._take(*coming.popleft())
            while coming:
                yield self._take(*coming.popleft())
        finally:
            readers.shutdown(wait=False, cancel_futures=True)

    def _read(self, video: Video) -> Sample:
        return (self._spill and self._spill.get(video.id)) or self._load(video)

    def _take(self, video: Video, reading: Future[Sample] | None) -> Sample:
        if reading is None:
            return self._kept[video.id]
        sample = reading.result()
        if (size := sum(part.nbytes for part in sample.features)) <= self._room:
            self._kept[video.id] = sample
            self._room -= size
        elif self._spill:
            self._spill.put(video.id, sample)
        return sample


class _SpillFile:
    """Samples' features in a temporary file, which is deleted when the process ends."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._spared = folder, files.free_bytes(folder) // 2
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets: dict[str, tuple[int, Sample]] = {}
        self._lock = threading.Lock()

    def put(self, name: str, sample: Sample) -> None:
        if name in self._offsets or files.free_bytes(self._folder) <= self._spared:
            return
        with self._lock, suppress(OSError):  # Under a full quota, it is only read again.
            start = self._file.seek(0, 2)
            if all(self._file.write(part.numpy().data) == part.nbytes for part in sample.features):
                shapes = tuple(part.to("meta") for part in sample.features)
                self._offsets[name] = start, replace(sample, features=shapes)

    def get(self, name: str) -> Sample | None:
        if name not in self._offsets:
            return None
        start, sample = self._offsets[name]
        parts = tuple(torch.empty(part.shape, dtype=part.dtype) for part in sample.features)
        with self._lock:
            self._file.seek(start)
            is_whole = all(self._file.readinto(part.numpy().data) == part.nbytes for part in parts)
        return replace(sample, features=parts) if is_whole else None
