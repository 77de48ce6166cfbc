"""Encoding on a Ray cluster. Workers read the videos and return features; the driver writes."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from typing import Any, NamedTuple

from data.errors import PipelineError, VideoError
from data.support.console import log
from data.support.extras import import_extra
from data.sync.jobs import Job, JobResult
from extract.encoders.base import Encoder
from extract.engine.batching import encode
from extract.engine.runner import EncoderRunner

_TRIES = 3
_TOKENS_IN_A_GPU_CALL = 2048
_SECONDS_FOR_A_WORKER = 600


class Worker:
    """A Ray actor with one device, which its first call opens."""

    def __init__(self, cores: int, device: str, precision: str) -> None:
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self.cores, self.options = cores, (device, precision)
        self.runner: EncoderRunner | None = None

    def encode(self, shared: list[Any], jobs: list[Job]) -> list[JobResult]:
        import ray

        self.runner = runner = self.runner or EncoderRunner(ray.get(shared[0]), *self.options)
        return list(encode(runner.spec, lambda: runner, jobs, lambda tokens: None, self.cores))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the module `ray`, connected. A notebook's own connection is used and left open."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray = import_extra("ray", "ray")
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints its notices.
        if not ray.is_initialized():
            try:
                stack.enter_context(
                    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
                )
            except (ConnectionError, ValueError) as error:
                raise PipelineError(f"No Ray cluster answers at {address} ({error}).") from error
        yield ray


def encode_on_cluster(
    ray: Any,
    encoder: Encoder,
    device: str | None,
    precision: str,
    jobs: list[Job],
    advance: Callable[[int], None],
) -> Generator[JobResult, None, None]:
    """Send the longest videos first, each to whichever worker is free."""
    if jobs:
        with closing(_Workers(ray, encoder, device, precision, jobs)) as workers:
            for result in workers.results():
                advance(result.job.tokens)
                yield result


class _Call(NamedTuple):
    jobs: list[Job]  # A worker's first call has none, and shows that it has started.
    tries: int = 1


class _Workers:
    """A pool of Ray actors. An idle one is ended at once, because it holds a GPU. So is a failed
    one, because after a CUDA error every later call in its process fails."""

    def __init__(
        self, ray: Any, encoder: Encoder, device: str | None, precision: str, jobs: list[Job]
    ) -> None:
        self._ray, self._cause = ray, "none could be placed"
        self._worker_limit, cores, gpus = _capacity(ray, device)
        self._actor = ray.remote(num_cpus=cores, num_gpus=gpus)(Worker)
        self._options = max(cores, 1), "cuda:0" if gpus else "cpu", precision
        self._shared = [ray.put(encoder)]  # Ray fetches no reference that is inside a list.
        self._waiting = deque(map(_Call, _grouped(jobs, _TOKENS_IN_A_GPU_CALL if gpus else 0)))
        self._running: dict[Any, tuple[Any, _Call]] = {}

    def results(self) -> Iterator[JobResult]:
        while self._waiting or self._busy():
            while len(self._running) < min(self._worker_limit, self._busy() + len(self._waiting)):
                self._send(self._actor.remote(*self._options), _Call([]))
            futures = [*self._running]
            futures = futures and self._ray.wait(futures, timeout=_SECONDS_FOR_A_WORKER)[0]
            if not futures and not self._busy():
                raise PipelineError(
                    f"No Ray worker started ({self._cause}). Every node needs this package."
                )
            for future in futures:
                yield from self._receive(future)

    def close(self) -> None:
        for worker, _ in self._running.values():
            self._ray.kill(worker)

    def _busy(self) -> int:
        return sum(bool(call.jobs) for _, call in self._running.values())

    def _send(self, worker: Any, call: _Call) -> None:
        self._running[worker.encode.remote(self._shared, call.jobs)] = worker, call

    def _receive(self, future: Any) -> list[JobResult]:
        worker, call = self._running.pop(future)
        try:
            results = self._ray.get(future)
        except self._ray.exceptions.RayError as error:
            self._ray.kill(worker)
            self._cause = str(error).strip().splitlines()[-1]
            return self._failed(call)
        if self._waiting:
            self._send(worker, self._waiting.popleft())
        else:
            self._ray.kill(worker)
        return results

    def _failed(self, call: _Call) -> list[JobResult]:
        if not call.jobs:
            log.warning("A Ray worker did not start: %s", self._cause)
            self._worker_limit -= 1
        if call.tries < _TRIES:  # One by one, so that one bad video fails no others.
            self._waiting.extendleft(_Call([job], call.tries + 1) for job in call.jobs)
            return []
        failure = VideoError(f"its Ray worker failed ({self._cause}); run again")
        return [JobResult(job, error=failure) for job in call.jobs]


def _capacity(ray: Any, device: str | None) -> tuple[int, int, int]:
    """How many workers fit, and the cores and GPUs of each. Any of them fits on any node."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    if device != "cpu" and any(gpus for _, gpus in sizes):
        return sum(gpus for _, gpus in sizes), min(n // gpus for n, gpus in sizes if gpus), 1
    if not (cores := min((n for n, _ in sizes if n), default=0)):
        raise PipelineError("The Ray cluster offers no CPU or GPU. Add a node.")
    return sum(n // cores for n, _ in sizes), cores, 0


def _grouped(jobs: list[Job], tokens: int) -> Iterator[list[Job]]:
    """Group jobs into calls of at least `tokens`, so that a worker decodes several at once."""
    group: list[Job] = []
    for job in sorted(jobs, key=lambda job: -job.tokens):
        group.append(job)
        if sum(job.tokens for job in group) >= tokens:
            yield group
            group = []
    yield from [group] if group else []
