"""Encoding on a Ray cluster. Workers read the videos and return features; the driver writes."""

import logging
import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any

from data.errors import PipelineError, VideoError
from data.filling.jobs import Job, Outcome
from data.support.console import log
from extract.encoders.base import Encoder
from extract.engine.batching import encode
from extract.engine.lanes import Lanes

_RETRIES = 2
_TOKENS_IN_A_GPU_CALL = 2048
_SECONDS_FOR_A_WORKER, _SECONDS_FOR_THE_REST = 600, 60


class Worker:
    """One device. The encoder comes with each call, so a restarted worker loads it again."""

    def __init__(self, cores: int, device: str, precision: str) -> None:
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self.options = device, precision
        self.lanes: Lanes | None = None

    def encode(self, shared: list[Any], jobs: list[Job]) -> list[Outcome]:
        import ray

        self.lanes = lanes = self.lanes or Lanes(ray.get(shared[0]), *self.options)
        return list(encode(lanes.kind, lambda: lanes, jobs, lambda tokens: None))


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


def encode_on(
    ray: Any,
    encoder: Encoder,
    device: str | None,
    precision: str,
    jobs: list[Job],
    advance: Callable[[int], None],
    together: bool = True,
) -> Generator[Outcome, None, None]:
    """Hand the longest videos out first. Ray restarts a lost worker and repeats its call."""
    if not jobs:
        return
    count, cores, gpus = _capacity(ray, device)
    actor = ray.remote(num_cpus=cores, num_gpus=gpus, max_restarts=-1, max_task_retries=_RETRIES)
    shared = [ray.put(encoder)]  # Ray fetches no reference that is inside a list.
    options = max(cores, 1), "cuda:0" if gpus else "cpu", precision
    workers = [actor(Worker).remote(*options) for _ in range(min(count, len(jobs)))]
    pool, cause = ray.util.ActorPool(_started(ray, workers, shared)), ""
    del workers  # Ray ends a worker that nothing refers to.
    for group in _grouped(jobs, _TOKENS_IN_A_GPU_CALL if gpus and together else 0):
        pool.submit(lambda worker, jobs: worker.encode.remote(shared, jobs), group)
    unfinished = {job.entries[0].key: job for job in jobs}
    while pool.has_next():
        while pool.pop_idle():  # Its place may be needed by one whose node was lost.
            pass
        try:
            for outcome in pool.get_next_unordered(_SECONDS_FOR_A_WORKER):
                advance(unfinished.pop(outcome.job.entries[0].key).tokens)
                yield outcome
        except ray.exceptions.RayError as error:
            cause = _last_line(error)
        except TimeoutError:
            _capacity(ray, device)
    del pool
    if gpus and together:  # A video that kills its worker must not take the rest of a call along.
        yield from encode_on(
            ray, encoder, device, precision, [*unfinished.values()], advance, False
        )
    else:
        failure = VideoError(f"its Ray worker failed ({cause}); run again")
        yield from (Outcome(job, error=failure) for job in unfinished.values())


def _capacity(ray: Any, device: str | None) -> tuple[int, int, int]:
    """How many workers fit, and the cores and GPUs of each. Any of them fits on any node."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    if device != "cpu" and any(gpus for _, gpus in sizes):
        return sum(gpus for _, gpus in sizes), min(n // gpus for n, gpus in sizes if gpus), 1
    if not (cores := min((n for n, _ in sizes if n), default=0)):
        raise PipelineError("The Ray cluster offers no CPU or GPU. Add a node.")
    return sum(n // cores for n, _ in sizes), cores, 0


def _started(ray: Any, workers: list[Any], shared: list[Any]) -> list[Any]:
    """Leave out those that fail to start, or find no room soon after the first."""
    asked = {worker.encode.remote(shared, []): worker for worker in workers}
    ray.wait(list(asked), timeout=_SECONDS_FOR_A_WORKER)
    started, cause = [], "none could be placed"
    for answer in ray.wait(list(asked), num_returns=len(asked), timeout=_SECONDS_FOR_THE_REST)[0]:
        try:
            ray.get(answer)
            started.append(asked[answer])
        except ray.exceptions.RayError as error:
            log.warning("A Ray worker did not start: %s", cause := _last_line(error))
    if not started:
        raise PipelineError(f"No Ray worker started ({cause}). Every node needs this package.")
    return started


def _grouped(jobs: list[Job], tokens: int) -> Iterator[list[Job]]:
    """A GPU gets enough videos in a call to decode side by side."""
    group: list[Job] = []
    for job in sorted(jobs, key=lambda job: -job.tokens):
        group.append(job)
        if sum(job.tokens for job in group) >= tokens:
            yield group
            group = []
    yield from [group] if group else []


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1]
