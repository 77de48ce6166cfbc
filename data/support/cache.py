"""The user's cache: what can be worked out again, kept within a size limit."""

import functools
import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import msgspec
import platformdirs

from data.errors import UsageError

T = TypeVar("T")

_MEGABYTES = 4096
# Without a cache, as on a full or read-only disk, things are only worked out again.
_UNAVAILABLE = (OSError, sqlite3.Error, diskcache.Timeout)


def recall(section: str, key: str, schema: type[T]) -> T | None:
    with suppress(*_UNAVAILABLE, msgspec.DecodeError):
        if (content := _cache().get(_key(section, key))) is not None:
            return msgspec.msgpack.decode(content, type=schema)
    return None


def remember(section: str, key: str, value: object) -> None:
    """Keep what msgspec can encode. What was used longest ago makes room for it."""
    with suppress(*_UNAVAILABLE):
        cache, content = _cache(), msgspec.msgpack.encode(value)
        if len(content) <= cache.size_limit // 2:
            cache.set(_key(section, key), content)
            cache.cull()


def _key(section: str, key: str) -> bytes:
    return os.fsencode(f"{section}/{key}")


def _cache() -> Any:
    folder = os.environ.get("PIPELINE_CACHE") or platformdirs.user_cache_dir("repcount-pipeline")
    megabytes = os.environ.get("PIPELINE_CACHE_MB") or str(_MEGABYTES)
    if not megabytes.isdecimal():
        raise UsageError(f"PIPELINE_CACHE_MB is '{megabytes}'. Set it to a whole number.")
    return _opened(Path(folder).absolute(), int(megabytes))


@functools.cache
def _opened(folder: Path, megabytes: int) -> Any:
    return diskcache.Cache(
        folder, size_limit=megabytes << 20, eviction_policy="least-recently-used", cull_limit=0
    )
