"""Remembers how fast each kind of work last ran on this machine, to estimate the next run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from data.support import cache
from data.support.parallel import cores

_SHORTEST_SECONDS = 10  # Shorter work gives no reliable rate.


@contextmanager
def recording(work: str, units: float) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. Timing starts at its first call, after imports and downloads."""
    start, untimed, timed = 0.0, 0, 0

    def advance(steps: int = 1) -> None:
        nonlocal start, untimed, timed
        if untimed:
            timed += steps
        elif steps:
            start, untimed = time.monotonic(), steps

    yield advance
    if units and timed and (seconds := time.monotonic() - start) >= _SHORTEST_SECONDS:
        cache.remember("timings", _key(work), seconds / timed * (untimed + timed) / units)


def estimate_seconds(work: str, units: float) -> float | None:
    seconds_per_unit = cache.recall("timings", _key(work), float)
    return None if seconds_per_unit is None else seconds_per_unit * units


def _key(work: str) -> str:
    return f"{cores()}/{work}"  # A cluster's nodes may share one cache.
