"""How long each kind of work last took on this machine, so that the next can be foretold."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from data.support import cache
from data.support.parallel import cores

_SHORTEST_SECONDS = 10  # Shorter work is mostly start-up.


@contextmanager
def timing(kind: str, units: float) -> Iterator[None]:
    start = time.monotonic()
    yield
    if units and (seconds := time.monotonic() - start) >= _SHORTEST_SECONDS:
        cache.remember("pace", _key(kind), seconds / units)


def seconds_for(kind: str, units: float) -> float | None:
    pace = cache.recall("pace", _key(kind), float)
    return None if pace is None else pace * units


def _key(kind: str) -> str:
    return f"{cores()}/{kind}"  # A cluster's nodes may share one cache.
