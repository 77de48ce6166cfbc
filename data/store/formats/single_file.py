"""A store in one file, which is never written in place.

New nodes go to a pending Zarr folder beside it, where they survive a kill and can already be read.
`commit` writes them, with the old nodes, to a new file that replaces the old one. The folder
records which store it extends, since another store may be copied over the file.
"""

import errno
import os
import shutil
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from data.errors import PipelineError
from data.store.formats.base import Attributes, Features, Format, join, with_checksum
from data.store.formats.folder import ZarrFolder
from data.store.formats.zarr_objects import METADATA
from data.store.migrations import is_pending_for_file
from data.support import files
from data.support.console import log

_EXTENDS = ".extends"

T = TypeVar("T")


class SingleFile(Format):
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.pending = ZarrFolder(self.path.with_name(f"{self.path.name}.pending"))
        self._opened: tuple[object, Format] | None = None
        self._fingerprinted: tuple[Format, str] | None = None

    @abstractmethod
    def _open(self) -> Format:
        """Return a reader. It must close the file between calls, or Windows cannot replace it."""

    @abstractmethod
    def _write(self, target: Path, added: list[str], removed: set[str]) -> None:
        """Write the file's nodes less `removed`, and the pending nodes `added`, to `target`."""

    def _names(self, path: str) -> Iterable[str]:
        # In this order, a node that is being committed is seen in the folder or in the file.
        names = self.pending.children(path) if self._has_own_pending() else []
        with suppress(FileNotFoundError):
            names += self._file().children(path)
        return names

    def attributes(self, path: str) -> Attributes:
        if not path and self._has_own_pending():  # A renewed header waits there.
            with suppress(FileNotFoundError):
                return self.pending.attributes(path)
        return self._read(lambda reader: reader.attributes(path))

    def features(self, path: str) -> Features:
        return self._read(lambda reader: reader.features(path))

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        with self._lock():
            if not self._is_committed(path):
                if not path and self.path.exists():
                    raise PipelineError(f"{self.path} is not a feature store. Name a new file.")
                self._open_pending()
                self.pending.add(path, attributes, features)

    def renew_header(self, attributes: Attributes) -> None:
        with self._lock():
            self._open_pending()
            self.pending.renew_header(attributes)

    def remove(self, paths: list[str]) -> None:
        self.commit()
        if paths:
            with self._lock():
                self._replace([], set(paths))

    def commit(self, index: bool = False) -> None:
        if not self.pending.root.exists():
            return
        with self._lock():
            self._open_pending()
            self._replace(
                [path for path in self._pending_paths() if not (path and self._is_committed(path))],
                set(),
            )

    def free_bytes(self) -> float:
        # A commit needs room for the old file, its copy, and each new entry twice.
        return (files.free_bytes(self.path) - self._size()) / 2

    def _replace(self, added: list[str], removed: set[str]) -> None:
        if added or removed:
            self._open_pending()
            for abandoned in self.pending.root.glob(f".*{self.path.suffix}"):
                abandoned.unlink()
            waiting = sum(file.stat().st_size for file in self.pending.root.rglob("*"))
            if self._size() + waiting > files.free_bytes(self.path):
                raise OSError(
                    errno.ENOSPC, "No space left on device to add the entries to the file"
                )
            with files.replacing(self.path, scratch=self.pending.root) as temporary:
                self._write(temporary, added, removed)
                if self.path.exists():
                    shutil.copymode(self.path, temporary)
        shutil.rmtree(self.pending.root, ignore_errors=True)

    def _pending_paths(self) -> list[str]:
        return [p for p in self.pending.walk() if (self.pending.root / join(p, METADATA)).exists()]

    def _open_pending(self) -> None:
        """Make the folder for new nodes. One that extends another store is moved out of the way."""
        root = self.pending.root
        if root.exists() and not self._has_own_pending():
            was_committed = all(map(self._is_in_file, self._pending_paths()))
            if was_committed:  # The writer was killed before it could remove the folder.
                shutil.rmtree(root)
            else:
                aside = root.rename(root.with_suffix(f".{uuid.uuid4().hex[:6]}.pending"))
                log.warning(
                    "%s is not the store that an unfinished write was for, so that is kept in %s. "
                    "Delete it, or name it %s beside the store that it belongs to.",
                    self.path,
                    aside,
                    root.name,
                )
        if not (root / _EXTENDS).exists():
            files.write_whole(root / _EXTENDS, self._fingerprint().encode())

    def _has_own_pending(self) -> bool:
        """Whether the pending folder exists, and belongs to the file as it is now."""
        try:
            return (self.pending.root / _EXTENDS).read_bytes() == self._fingerprint().encode()
        except FileNotFoundError:
            has_header = (self.pending.root / METADATA).exists()
            return self.pending.root.exists() and is_pending_for_file(
                has_header, self.path.exists()
            )

    def _fingerprint(self) -> str:
        """A hash of the file's feature spec, grids and labels, which determine its entries."""
        try:
            reader = self._file()
        except FileNotFoundError:
            return ""
        if not self._fingerprinted or self._fingerprinted[0] is not reader:
            sets = [f"labels/{name}" for name in reader.children("labels")]
            paths = [
                f"{path}/{name}" for path in ("views", *sets) for name in reader.children(path)
            ]
            checksums = {path: reader.attributes(path).get("checksum") for path in ("kind", *paths)}
            self._fingerprinted = reader, with_checksum(checksums)["checksum"]
        return self._fingerprinted[1]

    def _is_in_file(self, path: str) -> bool:
        if not self._is_committed(path):
            return False
        return self._file().attributes(path) == self.pending.attributes(path)

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _file(self) -> Format:
        signature = file_signature(self.path.stat())
        if not self._opened or self._opened[0] != signature:
            self._opened = signature, self._open()
        return self._opened[1]

    def _is_committed(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            self._file().attributes(path)
            return True
        return False

    def _read(self, read: Callable[[Format], T]) -> T:
        with suppress(FileNotFoundError):
            return read(self._file())
        with suppress(FileNotFoundError):
            if self._has_own_pending():
                return read(self.pending)
        return read(self._file())  # It may have been committed between the two reads.

    @contextmanager
    def _lock(self) -> Iterator[None]:
        from filelock import FileLock

        # The file stays. If it were removed, two writers could each lock a different file.
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            yield


def file_signature(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
