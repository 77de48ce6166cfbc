"""Encoding on a Ray cluster. Workers read the videos and return features; the driver writes."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

from data.errors import PipelineError, VideoError
from data.filling.jobs import Job, Outcome
from data.support.console import log
from extract.encoders.base import Encoder
from extract.engine.batching import encode
from extract.engine.lanes import Lanes

_TRIES = 3
_TOKENS_IN_A_GPU_CALL = 2048
_SECONDS_FOR_A_WORKER_TO_START = 600


class Worker:
    """One device with the encoder loaded."""

    def __init__(self, encoder: Encoder, cores: int, device: str, precision: str) -> None:
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self.lanes = Lanes(encoder, device, precision)

    def encode(self, jobs: list[Job]) -> list[Outcome]:
        return list(encode(self.lanes.kind, lambda: self.lanes, jobs, lambda tokens: None))


@dataclass
class _Call:
    worker: Any
    start: Callable[[], Any]  # Makes a worker like this one.
    jobs: list[tuple[Job, int]] = field(default_factory=list)  # Each with its tries so far.


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yield the module `ray`, connected. A notebook's own connection is used and left open."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise PipelineError("--ray needs Ray. Install the 'ray' extra.") from error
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


class Cluster:
    def __init__(self, ray: Any, encoder: Encoder, device: str | None, *options: str) -> None:
        self.ray = ray
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._on_gpus = device != "cpu" and any(node.get("GPU") for node in nodes)
        shares = []
        for node in nodes:
            gpus, cpus = int(node.get("GPU", 0)) * self._on_gpus, int(node.get("CPU", 0))
            shares += [cpus // max(gpus, 1)] * (gpus if self._on_gpus else bool(cpus))
        if not shares:
            raise PipelineError("The Ray cluster offers no CPU or GPU. Add a node.")
        shared, actor = ray.put(encoder), ray.remote(Worker)
        device = "cuda:0" if self._on_gpus else "cpu"

        def starter(cores: int) -> Callable[[], Any]:
            placed = actor.options(num_cpus=cores, num_gpus=int(self._on_gpus))
            return lambda: placed.remote(shared, max(cores, 1), device, *options)

        self._starters = [starter(cores) for cores in sorted(shares, reverse=True)]

    def encode(
        self, jobs: list[Job], advance: Callable[[int], None]
    ) -> Generator[Outcome, None, None]:
        """Hand the longest videos out first, to whichever worker is free."""
        waiting = deque((job, 0) for job in sorted(jobs, key=lambda job: -job.tokens))
        calls: dict[Any, _Call] = {}
        idle: list[_Call] = []

        def send(call: _Call) -> None:
            calls[call.worker.encode.remote([job for job, _ in call.jobs])] = call

        # A worker's first call is empty: one that finds no node to start on holds no videos up.
        for start in self._starters[: len(jobs)]:
            send(_Call(start(), start))
        cause = "none could be placed"
        while waiting or any(call.jobs for call in calls.values()):
            while idle and waiting:
                call = idle.pop()
                send(_Call(call.worker, call.start, self._take(waiting)))
            busy = any(call.jobs for call in calls.values())
            timeout = None if busy else _SECONDS_FOR_A_WORKER_TO_START
            if not calls or not (ready := self.ray.wait(list(calls), timeout=timeout)[0]):
                raise PipelineError(
                    f"No Ray worker is left ({cause}). Every node needs this package and the "
                    "videos at the same path. Finished videos are kept: run the command again."
                )
            call = calls.pop(ready[0])
            try:
                outcomes = self.ray.get(ready[0])
            except self.ray.exceptions.RayError as error:
                cause = str(error).strip().splitlines()[-1]
                log.warning("A Ray worker was lost: %s", cause)
                waiting.extendleft(
                    (job, tries + 1) for job, tries in call.jobs if tries + 1 < _TRIES
                )
                failure = VideoError(f"{_TRIES} workers died while encoding it ({cause})")
                outcomes = [
                    Outcome(job, [], {}, failure) for job, tries in call.jobs if tries + 1 == _TRIES
                ]
                if call.jobs:
                    send(_Call(call.start(), call.start))
            else:
                idle.append(call)
            for outcome in outcomes:
                advance(outcome.job.tokens)
                yield outcome

    def _take(self, waiting: deque[tuple[Job, int]]) -> list[tuple[Job, int]]:
        """A GPU gets enough videos to decode side by side. One that is being retried goes alone."""
        taken = [waiting.popleft()]
        room = _TOKENS_IN_A_GPU_CALL if self._on_gpus and not taken[0][1] else 0
        while waiting and not waiting[0][1] and sum(job.tokens for job, _ in taken) < room:
            taken.append(waiting.popleft())
        return taken
