"""Threads that decode videos ahead of the encoder. Nothing here imports torch."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from data.errors import VideoError
from data.records import FeatureSpec
from data.sources.content import content_hash, stamp
from data.sync.jobs import Job
from extract.engine.windows import DecodedWindow, PendingOutcome, WindowReader

_BYTES_AHEAD = 128 << 20
_LONGEST_WINDOW = 8
_FIRST_THREADS = 4
_BYTES_OF_A_LARGE_JOB = 64 << 20  # of features
_SECONDS_TO_WAIT = 0.1

# None means that a thread has ended.
_Arrival = DecodedWindow | PendingOutcome | BaseException | None


class DecoderThreads:
    """Iterating yields each decoded window, a job's result after its last window, and None
    whenever nothing is ready.

    A few threads start at once. Another starts whenever the encoder has to wait, up to one for
    each core. A thread takes a new job while there are any, and then helps with another thread's
    job. Threads help with a large job first, so that few large jobs are in memory.
    """

    def __init__(self, jobs: Iterable[Job], spec: FeatureSpec, cores: int) -> None:
        self._jobs, self._spec, self._cores = deque(jobs), spec, cores
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._active: list[WindowReader] = []
        self._threads_on: Counter[WindowReader] = Counter()
        frames = _LONGEST_WINDOW if spec.frames_per_token > 1 else 1
        capacity = max(_BYTES_AHEAD // (frames * 3 * max(spec.picture, 128) ** 2), 1)
        self._arrivals: queue.Queue[_Arrival] = queue.Queue(capacity)
        self._started = self._ended = 0
        for _ in range(_FIRST_THREADS):
            self._add_thread()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def __iter__(self) -> Iterator[DecodedWindow | PendingOutcome | None]:
        while self._ended < self._started:
            if self._arrivals.empty():
                self._add_thread()
            try:
                arrival = self._arrivals.get(timeout=_SECONDS_TO_WAIT)
            except queue.Empty:
                yield None
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            self._ended += arrival is None
            yield arrival

    def _add_thread(self) -> None:
        if self._started < self._cores and not self._ended:
            self._started += 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        try:
            while not self._stopped.is_set() and (reader := self._next_reader()):
                self._decode(reader)
            self._put(None)
        except BaseException as error:
            self._put(error)

    def _next_reader(self) -> WindowReader | None:
        with self._lock:
            reader = next((r for r in self._active if self._is_large(r.outcome.job)), None)
            if not reader and self._jobs:
                self._active.append(reader := WindowReader(self._jobs.popleft(), self._spec))
            reader = reader or min(self._active, key=self._threads_on.__getitem__, default=None)
            if reader:
                self._threads_on[reader] += 1
            return reader

    def _is_large(self, job: Job) -> bool:
        cells = sum(entry.cells for entry in job.entries)
        return 2 * self._spec.channels * cells > _BYTES_OF_A_LARGE_JOB

    def _decode(self, reader: WindowReader) -> None:
        outcome = reader.outcome
        with _recording_failure(outcome):
            for window in reader.decoded(self._cores // (len(self._jobs) + len(self._threads_on))):
                if outcome.error or self._stopped.is_set():
                    break
                self._put(window)
        if self._leave(reader):
            with _recording_failure(outcome):
                _require_unchanged(outcome.job)
            self._put(outcome)

    def _leave(self, reader: WindowReader) -> bool:
        """Return whether this thread was the job's last."""
        with self._lock:
            if reader in self._active:
                self._active.remove(reader)
            self._threads_on -= Counter([reader])
            return reader not in self._threads_on

    def _put(self, arrival: _Arrival) -> None:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                return self._arrivals.put(arrival, timeout=_SECONDS_TO_WAIT)


@contextmanager
def _recording_failure(outcome: PendingOutcome) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        outcome.error = outcome.error or error
    except OSError as error:
        outcome.error = outcome.error or VideoError(error.strerror)


def _require_unchanged(job: Job) -> None:
    # On another machine the same file can have another stamp, so the content decides.
    if job.stamp and stamp(job.source) != job.stamp and content_hash(job.source) != job.content:
        raise VideoError("the file changed while it was being read; run again")
