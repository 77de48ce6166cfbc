"""A store in one file, which is never written in place.

New nodes wait in a Zarr folder beside it, where they survive a kill and can already be read.
`commit` folds them into a new file that replaces the old one.
"""

import errno
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol, TypeVar

from data.errors import PipelineError
from data.store.formats.base import Attributes, Features, Format, join
from data.store.formats.folder import ZarrFolder
from data.store.formats.zarr_objects import METADATA
from data.support import files

T = TypeVar("T")


class Reader(Protocol):
    def children(self, path: str) -> list[str]: ...
    def attributes(self, path: str) -> Attributes: ...
    def features(self, path: str) -> Features: ...


class SingleFile(Format):
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.pending = ZarrFolder(self.path.with_name(f"{self.path.name}.pending"))
        self._opened: tuple[object, Reader] | None = None

    @abstractmethod
    def _open(self) -> Reader: ...

    @abstractmethod
    def _write(self, target: Path, added: list[str], removed: set[str]) -> None:
        """Write the file's nodes less `removed`, and the pending nodes `added`, to `target`."""

    def _names(self, path: str) -> Iterable[str]:
        # In this order, a node that is being folded in is seen on one side or the other.
        names = self.pending.children(path)
        with suppress(FileNotFoundError):
            names += self._file().children(path)
        return names

    def attributes(self, path: str) -> Attributes:
        return self._read(lambda reader: reader.attributes(path))

    def features(self, path: str) -> Features:
        return self._read(lambda reader: reader.features(path))

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        with self._lock():
            if not self._folded(path):
                if not path and self.path.exists():
                    raise PipelineError(f"{self.path} is not a feature store. Name a new file.")
                self.pending.add(path, attributes, features)

    def remove(self, paths: list[str]) -> None:
        self.commit()
        if paths:
            with self._lock():
                self._replace([], set(paths))

    def commit(self, index: bool = False) -> None:
        if not self.pending.root.exists():
            return
        with self._lock():
            waiting = (
                p for p in self.pending.walk() if (self.pending.root / join(p, METADATA)).exists()
            )
            self._replace([path for path in waiting if not self._folded(path)], set())

    def free_bytes(self) -> float:
        # Folding holds the old file, its copy, and each new entry twice.
        return (files.free_bytes(self.path) - self._size()) / 2

    def _replace(self, added: list[str], removed: set[str]) -> None:
        if added or removed:
            self.pending.root.mkdir(exist_ok=True)
            for abandoned in self.pending.root.glob(f".*{self.path.suffix}"):
                abandoned.unlink()
            waiting = sum(file.stat().st_size for file in self.pending.root.rglob("*"))
            if self._size() + waiting > files.free_bytes(self.path):
                raise OSError(errno.ENOSPC, "No space left on device to fold the entries in")
            with files.replacing(self.path, scratch=self.pending.root) as temporary:
                self._write(temporary, added, removed)
                if self.path.exists():
                    shutil.copymode(self.path, temporary)
        shutil.rmtree(self.pending.root, ignore_errors=True)

    def _size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def _file(self) -> Reader:
        status = self.path.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if not self._opened or self._opened[0] != version:
            self._opened = version, self._open()
        return self._opened[1]

    def _folded(self, path: str) -> bool:
        with suppress(FileNotFoundError):
            self._file().attributes(path)
            return True
        return False

    def _read(self, read: Callable[[Reader], T]) -> T:
        with suppress(FileNotFoundError):
            return read(self._file())
        with suppress(FileNotFoundError):
            return read(self.pending)
        return read(self._file())  # It may have been folded in between the two.

    @contextmanager
    def _lock(self) -> Iterator[None]:
        from filelock import FileLock

        lock = self.path.with_name(f".{self.path.name}.lock")
        with FileLock(lock):
            try:
                yield
            finally:
                with suppress(OSError):  # A waiter sees that its file is gone, and locks a new one.
                    lock.unlink()
