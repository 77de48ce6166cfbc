"""A store is a tree of nodes that never change: JSON attributes, and perhaps an array."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from data import limits
from data.errors import DamagedError

Attributes = dict[str, Any]
Features = NDArray[np.float16]

# Nodes with other names are never listed, so a crafted name cannot lead a copy out of its target.
NAME = re.compile(r"\w[\w.-]{0,99}")
DEPTH = 3  # as in views/VIEW/KEY and labels/SET/NUMBER
_READ_ONLY = "this format is never changed in place"


class Format(ABC):
    """The root's path is "". Reading an absent node raises FileNotFoundError."""

    @abstractmethod
    def _names(self, path: str) -> Iterable[str]: ...

    @abstractmethod
    def attributes(self, path: str) -> Attributes: ...

    @abstractmethod
    def features(self, path: str) -> Features: ...

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        """Publish a node, whole or not at all. If it is already there, the first one stays."""
        raise PermissionError(_READ_ONLY)

    def renew_header(self, attributes: Attributes) -> None:
        """Replace the root's attributes, the only ones that ever change."""
        raise PermissionError(_READ_ONLY)

    def remove(self, paths: list[str]) -> None:
        raise PermissionError(_READ_ONLY)

    def cached_features(self, path: str) -> Features:
        return self.features(path)

    def commit(self, index: bool = False) -> None:  # noqa: B027
        """Finish a round of writing. `index` asks for a list of nodes, where HTTP needs one."""

    def clear_listing_cache(self) -> None:  # noqa: B027
        """List nodes afresh from now on, since another writer is at work."""

    def lost(self, prefix: str = "") -> list[str]:
        """The nodes that an index lists and that are not there, as after a partial download."""
        return []

    def clear_staging(self) -> int:
        """Delete the unfinished nodes of interrupted writers, and return how many there were."""
        return 0

    def free_bytes(self) -> float:
        """How many bytes of features still fit."""
        return math.inf

    def children(self, path: str) -> list[str]:
        return sorted({name for name in self._names(path) if NAME.fullmatch(name)} - _RESERVED)

    def walk(self, path: str = "", depth: int = DEPTH) -> Iterator[str]:
        """Yield every path, each before those below it."""
        yield path
        for name in self.children(path) if depth else ():
            yield from self.walk(join(path, name), depth - 1)


_RESERVED = {"zarr.json", "index.json"}


def join(path: str, name: str) -> str:
    return f"{path}/{name}" if path else name


def is_entry(path: str) -> bool:
    return path.startswith("views/") and path.count("/") == DEPTH - 1


def with_checksum(attributes: Attributes, features: Features | None = None) -> Attributes:
    """Add a checksum over a node's attributes and array."""
    attributes = {key: value for key, value in attributes.items() if key != "checksum"}
    digest = xxhash.xxh3_128(json.dumps(attributes, sort_keys=True).encode())
    if features is not None:
        digest.update(repr(features.shape).encode())
        digest.update(np.ascontiguousarray(features).data)
    return attributes | {"checksum": digest.hexdigest()}


def verify_checksum(attributes: Attributes, features: Features | None = None) -> None:
    if with_checksum(attributes, features)["checksum"] != attributes.get("checksum"):
        raise DamagedError("its checksum does not match")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 4 or min(shape) < 1 or 2 * math.prod(shape) > limits.ENTRY_BYTES:
        raise DamagedError(
            f"its shape, {shape}, is not that of features within the limit of "
            f"{limits.ENTRY_BYTES >> 30} GiB"
        )


def check_size(name: str, size: int) -> None:
    if size > limits.METADATA_BYTES:
        raise DamagedError(f"{name} is past the limit of {limits.METADATA_BYTES >> 20} MiB")
