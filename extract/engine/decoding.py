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
from extract.engine.pieces import Piece, Pieces, Unfinished

_BYTES_AHEAD = 128 << 20
_LONGEST_WINDOW = 8
_FIRST_THREADS = 4
_BYTES_OF_A_LARGE_JOB = 64 << 20  # of features
_SECONDS_TO_WAIT = 0.1

_Arrival = Piece | Unfinished | BaseException | None  # None says that a thread has ended.


class Decoding:
    """Iterating gives pieces, each job's outcome after its last piece, and None while there is
    nothing.

    Some threads start at once, and another whenever the encoder has to wait, up to one for each
    core. A thread takes a job of its own while there are any, and then joins another's. A large
    job is joined first, so that few of them are in memory.
    """

    def __init__(self, jobs: Iterable[Job], kind: FeatureSpec, cores: int) -> None:
        self._jobs, self._kind, self._cores = deque(jobs), kind, cores
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._joinable: list[Pieces] = []
        self._readers: Counter[Pieces] = Counter()
        frames = _LONGEST_WINDOW if kind.frames_per_token > 1 else 1
        room = max(_BYTES_AHEAD // (frames * 3 * max(kind.picture, 128) ** 2), 1)
        self._arrivals: queue.Queue[_Arrival] = queue.Queue(room)
        self._started = self._ended = 0
        for _ in range(_FIRST_THREADS):
            self._widen()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def __iter__(self) -> Iterator[Piece | Unfinished | None]:
        while self._ended < self._started:
            if self._arrivals.empty():
                self._widen()
            try:
                arrival = self._arrivals.get(timeout=_SECONDS_TO_WAIT)
            except queue.Empty:
                yield None
                continue
            if isinstance(arrival, BaseException):
                raise arrival
            self._ended += arrival is None
            yield arrival

    def _widen(self) -> None:
        if self._started < self._cores and not self._ended:
            self._started += 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        try:
            while not self._stopped.is_set() and (pieces := self._take()):
                self._decode(pieces)
            self._put(None)
        except BaseException as error:
            self._put(error)

    def _take(self) -> Pieces | None:
        with self._lock:
            pieces = next((p for p in self._joinable if self._is_large(p.outcome.job)), None)
            if not pieces and self._jobs:
                self._joinable.append(pieces := Pieces(self._jobs.popleft(), self._kind))
            if pieces := pieces or min(self._joinable, key=self._readers.__getitem__, default=None):
                self._readers[pieces] += 1
            return pieces

    def _is_large(self, job: Job) -> bool:
        cells = sum(entry.cells for entry in job.entries)
        return 2 * self._kind.channels * cells > _BYTES_OF_A_LARGE_JOB

    def _decode(self, pieces: Pieces) -> None:
        outcome = pieces.outcome
        with _noting_failure(outcome):
            for piece in pieces.decoded(self._cores // (len(self._jobs) + len(self._readers))):
                if outcome.error or self._stopped.is_set():
                    break
                self._put(piece)
        if self._leave(pieces):
            with _noting_failure(outcome):
                _require_unchanged(outcome.job)
            self._put(outcome)

    def _leave(self, pieces: Pieces) -> bool:
        """Return whether this thread was the job's last."""
        with self._lock:
            if pieces in self._joinable:
                self._joinable.remove(pieces)
            self._readers -= Counter([pieces])
            return pieces not in self._readers

    def _put(self, arrival: _Arrival) -> None:
        while not self._stopped.is_set():
            with suppress(queue.Full):
                return self._arrivals.put(arrival, timeout=_SECONDS_TO_WAIT)


@contextmanager
def _noting_failure(outcome: Unfinished) -> Iterator[None]:
    try:
        yield
    except VideoError as error:
        outcome.error = outcome.error or error
    except OSError as error:
        outcome.error = outcome.error or VideoError(error.strerror)


def _require_unchanged(job: Job) -> None:
    # Another machine can see another stamp on the same file.
    if stamp(job.path) != job.stamp and content_hash(job.path) != job.content:
        raise VideoError("the file changed while it was being read; run again")
