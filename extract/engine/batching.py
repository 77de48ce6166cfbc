"""Encodes jobs: batches their decoded windows across videos, and collects the features."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from data.records import FeatureSpec
from data.store.formats.base import Features
from data.support.imports import large_imports
from data.support.parallel import allotted_cores
from data.sync.jobs import Job, JobResult
from extract.engine.decoder_threads import DecoderThreads
from extract.engine.windows import DecodedWindow, PendingOutcome

if TYPE_CHECKING:
    from extract.engine.runner import EncoderRunner


def encode(
    spec: FeatureSpec,
    open_runner: Callable[[], "EncoderRunner"],
    jobs: Iterable[Job],
    advance: Callable[[int], None],
    cores: int | None = None,
) -> Generator[JobResult, None, None]:
    """Yield each job's features, or why it failed, as soon as it is finished.

    Decoding starts before `open_runner` is called, because that call may have to import torch.
    `advance` receives the number of tokens that each batch completes.
    """
    with DecoderThreads(jobs, spec, cores or allotted_cores()) as decoding:
        with large_imports():
            runner = open_runner()
        yield from _Batcher(runner, advance).encode(decoding)


class _Batcher:
    def __init__(self, runner: "EncoderRunner", advance: Callable[[int], None]) -> None:
        self._runner, self._advance = runner, advance
        self._half_tokens = 0  # of progress that is not yet reported
        self._running: deque[tuple[list[DecodedWindow], Future[dict[int, Features]]]] = deque()

    def encode(self, decoding: DecoderThreads) -> Iterator[JobResult]:
        by_length: defaultdict[int, list[DecodedWindow]] = defaultdict(list)
        for arrival in decoding:
            if isinstance(arrival, PendingOutcome):
                yield from self._finish_step(arrival)
            elif arrival:
                arrival.outcome.steps_left += 1
                length = len(arrival.frames)
                by_length[length].append(arrival)
                if len(by_length[length]) >= self._runner.batch_size(length):
                    self._submit(by_length.pop(length))
            yield from self._collect(keep=2 * self._runner.threads)
        for windows in by_length.values():
            self._submit(windows)
        yield from self._collect(keep=0)

    def _submit(self, windows: list[DecodedWindow]) -> None:
        grids = {to.tokens.shape[1] for window in windows for to in window.destinations}
        self._running.append((windows, self._runner.submit([w.frames for w in windows], grids)))

    def _collect(self, keep: int) -> Iterator[JobResult]:
        while self._running and (len(self._running) > keep or self._running[0][1].done()):
            windows, future = self._running.popleft()
            by_grid = future.result()
            for i, window in enumerate(windows):
                for tokens, is_half in window.destinations:
                    features = by_grid[tokens.shape[1]][i]
                    if is_half:
                        _add_half(tokens, features)
                    else:
                        tokens[:] = features
                    self._half_tokens += 1 if is_half else 2 * len(tokens)
                yield from self._finish_step(window.outcome)
            done, self._half_tokens = divmod(self._half_tokens, 2)
            self._advance(done)

    def _finish_step(self, outcome: PendingOutcome) -> Iterator[JobResult]:
        outcome.steps_left -= 1
        if not outcome.steps_left:
            made_by, devices = self._runner.made_by, self._runner.devices
            yield JobResult(outcome.job, outcome.features, made_by, outcome.error, devices)


def _add_half(tokens: Features, features: Features) -> None:
    import torch  # NumPy's float16 arithmetic is twenty times as slow.

    torch.from_numpy(tokens).add_(torch.from_numpy(features) / 2)
