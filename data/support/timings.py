"""How long each kind of work last took on this machine, so that the next can be foretold."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from data.support import cache
from data.support.parallel import cores

_SHORTEST_SECONDS = 10  # Shorter work says too little.


@contextmanager
def recording(kind: str, units: float) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. Timing starts after the first, so imports and downloads are out."""
    start, untimed, timed = 0.0, 0, 0

    def advance(steps: int = 1) -> None:
        nonlocal start, untimed, timed
        if untimed:
            timed += steps
        elif steps:
            start, untimed = time.monotonic(), steps

    yield advance
    if units and timed and (seconds := time.monotonic() - start) >= _SHORTEST_SECONDS:
        cache.remember("pace", _key(kind), seconds / timed * (untimed + timed) / units)


def estimate_seconds(kind: str, units: float) -> float | None:
    pace = cache.recall("pace", _key(kind), float)
    return None if pace is None else pace * units


def _key(kind: str) -> str:
    return f"{cores()}/{kind}"  # A cluster's nodes may share one cache.
