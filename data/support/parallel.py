"""Running a function over many items on threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores that this process may use, which a scheduler or OMP_NUM_THREADS can narrow."""
    affinity = getattr(os, "sched_getaffinity", None)
    available = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(asked) or available) if asked.isdecimal() else available


def in_parallel(
    function: Callable[[T], R], items: Iterable[T], workers: int, finish: bool = False
) -> Iterator[R]:
    """Like `map`, taking only a few items ahead. With `finish`, those survive an interruption."""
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
