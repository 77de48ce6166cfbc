"""From jobs to features: decoded windows are batched across videos, and put in their places."""

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from data.records import FeatureSpec
from data.store.formats.base import Features
from data.support.parallel import allotted_cores
from data.sync.jobs import Job, JobResult
from extract.engine.decoding import Decoding
from extract.engine.pieces import Piece, Unfinished

if TYPE_CHECKING:
    from extract.engine.lanes import Lanes

_SECONDS_TO_SWITCH = 1e-4


def encode(
    kind: FeatureSpec,
    open_lanes: Callable[[], "Lanes"],
    jobs: Iterable[Job],
    advance: Callable[[int], None],
    cores: int | None = None,
) -> Generator[JobResult, None, None]:
    """Yield each job's features, or why it failed, as soon as it is finished.

    Decoding starts before the lanes are opened, which may have to import torch.
    """
    with Decoding(jobs, kind, cores or allotted_cores()) as decoding:
        # Importing holds the interpreter's lock, for which a decoder would wait at every frame.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(_SECONDS_TO_SWITCH)
        try:
            lanes = open_lanes()
        finally:
            sys.setswitchinterval(interval)
        yield from _Batches(lanes, advance).encode(decoding)


class _Batches:
    def __init__(self, lanes: "Lanes", advance: Callable[[int], None]) -> None:
        self._lanes, self._advance, self._half_tokens = lanes, advance, 0
        self._running: deque[tuple[list[Piece], Future[dict[int, Features]]]] = deque()

    def encode(self, decoding: Decoding) -> Iterator[JobResult]:
        by_length: defaultdict[int, list[Piece]] = defaultdict(list)
        for arrival in decoding:
            if isinstance(arrival, Unfinished):
                yield from self._settle(arrival)
            elif arrival:
                arrival.outcome.waiting += 1
                length = len(arrival.window)
                by_length[length].append(arrival)
                if len(by_length[length]) >= self._lanes.batch_size(length):
                    self._submit(by_length.pop(length))
            yield from self._collect(keep=2 * self._lanes.count)
        for pieces in by_length.values():
            self._submit(pieces)
        yield from self._collect(keep=0)

    def _submit(self, pieces: list[Piece]) -> None:
        grids = {place.tokens.shape[1] for piece in pieces for place in piece.places}
        self._running.append((pieces, self._lanes.submit([p.window for p in pieces], grids)))

    def _collect(self, keep: int) -> Iterator[JobResult]:
        while self._running and (len(self._running) > keep or self._running[0][1].done()):
            pieces, future = self._running.popleft()
            by_grid = future.result()
            for i, piece in enumerate(pieces):
                for tokens, is_half in piece.places:
                    features = by_grid[tokens.shape[1]][i]
                    tokens[:] = tokens + features / 2 if is_half else features
                    self._half_tokens += 1 if is_half else 2 * len(tokens)
                yield from self._settle(piece.outcome)
            done, self._half_tokens = divmod(self._half_tokens, 2)
            self._advance(done)

    def _settle(self, outcome: Unfinished) -> Iterator[JobResult]:
        outcome.waiting -= 1
        if not outcome.waiting:
            made_by, devices = self._lanes.made_by, self._lanes.devices
            yield JobResult(outcome.job, outcome.features, made_by, outcome.error, devices)
