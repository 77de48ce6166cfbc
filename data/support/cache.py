"""The user's cache of results that can be computed again, kept within a size limit."""

import functools
import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import msgspec
import numpy as np
import platformdirs
import xxhash
from numpy.typing import NDArray

from data.errors import UsageError

T = TypeVar("T")

_MEGABYTES = 4096
_PART_BYTES = 16 << 20
_VALUE_FILE = re.compile(r"(?:[0-9a-f]{2}[/\\]){2}[0-9a-f]+\.val")  # as diskcache names them
# Without a cache, as on a full or read-only disk, results are just computed again.
_UNAVAILABLE = (OSError, sqlite3.Error, diskcache.Timeout)


def recall(section: str, key: str, schema: type[T]) -> T | None:
    with suppress(*_UNAVAILABLE, msgspec.DecodeError):
        if (content := _cache().get(_key(section, key))) is not None:
            return msgspec.msgpack.decode(content, type=schema)
    return None


def remember(section: str, key: str, value: object) -> None:
    """Store a value that msgspec can encode, evicting the least recently used ones."""
    with suppress(*_UNAVAILABLE):
        cache, content = _cache(), msgspec.msgpack.encode(value)
        if len(content) <= _largest():
            cache.set(_key(section, key), content)
            cache.cull()


def recall_array(section: str, key: str) -> NDArray[np.float16] | None:
    if not (layout := recall(section, key, tuple[tuple[int, ...], int])):
        return None
    array = np.empty(layout[0], np.float16)
    for number, part in enumerate(_parts(array)):
        content = recall(section, f"{key}/{number}", bytes)
        if content is None or len(content) != len(part):
            return None
        part[:] = np.frombuffer(content, np.uint8)
    return array if xxhash.xxh3_64_intdigest(array.data) == layout[1] else None


def remember_array(section: str, key: str, array: NDArray[np.float16]) -> None:
    """Store an array in parts, so that an hour's features are never in memory twice."""
    array = np.ascontiguousarray(array, np.float16)
    if array.nbytes <= _largest():
        for number, part in enumerate(_parts(array)):
            remember(section, f"{key}/{number}", part.data)
        remember(section, key, (array.shape, xxhash.xxh3_64_intdigest(array.data)))


def _parts(array: NDArray[np.float16]) -> list[NDArray[np.uint8]]:
    return np.array_split(array.reshape(-1).view(np.uint8), 1 + array.nbytes // _PART_BYTES)


def _key(section: str, key: str) -> bytes:
    return os.fsencode(f"{section}/{key}")


def _size_limit() -> int:
    megabytes = os.environ.get("PIPELINE_CACHE_MB") or str(_MEGABYTES)
    if not megabytes.isdecimal():
        raise UsageError(f"PIPELINE_CACHE_MB is '{megabytes}'. Set it to a whole number.")
    return int(megabytes) << 20


def _largest() -> int:
    return _size_limit() // 2


def _cache() -> Any:
    folder = os.environ.get("PIPELINE_CACHE") or platformdirs.user_cache_dir("repcount-pipeline")
    return _opened(Path(folder).expanduser().absolute(), _size_limit())


@functools.cache
def _opened(folder: Path, size_limit: int) -> Any:
    # The folder is private, because it shows which videos its user has opened.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    policy = {"size_limit": size_limit, "eviction_policy": "least-recently-used", "cull_limit": 0}
    return diskcache.Cache(folder, disk=_BytesOnly, **policy)


class _BytesOnly(diskcache.Disk):
    """Reads only bytes. diskcache would unpickle a row, and read or delete any file it names."""

    def get(self, key: object, raw: bool) -> object:
        return key

    def fetch(self, mode: int, filename: object, value: object, read: bool) -> bytes | None:
        if _VALUE_FILE.fullmatch(str(filename)):
            return super().fetch(diskcache.core.MODE_BINARY, filename, None, False)
        return value if isinstance(value, bytes) else None

    def remove(self, file_path: object) -> None:
        if _VALUE_FILE.fullmatch(str(file_path)):
            super().remove(file_path)
