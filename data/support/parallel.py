"""How many cores there are to use, and running a function over many items on threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def allotted_cores() -> int:
    """The number of cores that this process may use, regardless of OMP_NUM_THREADS.

    A scheduler or a container can lower it, and torchrun's ranks share a machine.
    """
    machine, affinity = os.cpu_count() or 1, getattr(os, "sched_getaffinity", None)
    bounds = [
        len(affinity(0)) if affinity else machine,
        machine / _number_in_environment("LOCAL_WORLD_SIZE", 1),
    ]
    with suppress(OSError, ValueError):  # Without a quota, it holds the word "max".
        quota, period = map(int, _QUOTA.read_text().split())
        bounds.append(quota / period)
    return math.ceil(min(bounds))


def cores() -> int:
    """The cores to compute on, which OMP_NUM_THREADS can lower further."""
    allotted = allotted_cores()
    return min(allotted, _number_in_environment("OMP_NUM_THREADS", allotted))


def store_threads() -> int:
    """How many threads read or copy entries. With a remote store, they mostly wait."""
    return min(max(cores(), 4), 8)


def _number_in_environment(variable: str, default: int) -> int:
    value = os.environ.get(variable, "")
    return int(value) or default if value.isdecimal() else default


def taken_from(items: deque[T]) -> Iterator[T]:
    """Yield items from the left until none remains, while other threads may take them too."""
    with suppress(IndexError):
        while True:
            yield items.popleft()


def in_parallel(
    function: Callable[[T], R], items: Iterable[T], workers: int, finish: bool = False
) -> Iterator[R]:
    """Like `map`, but on threads, and reading only a few items ahead.

    With `finish`, the items that were already read are still processed after an interruption.
    """
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            while running and (len(running) > 2 * workers or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=finish, cancel_futures=not finish)
