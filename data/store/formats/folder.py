"""A Zarr folder. A node is written to a staging folder, which is then renamed."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from data.errors import PipelineError
from data.store.formats.base import NAME, Attributes, Features, check_size, join
from data.store.formats.zarr_objects import INDEX, METADATA, ZarrObjects, encode, encode_group
from data.support import files

_SECONDS_TO_LOCK = 3600  # Generous, since a shared disk has a clock of its own.


class ZarrFolder(ZarrObjects):
    def __init__(self, root: Path) -> None:
        self.root = root

    def _names(self, path: str) -> Iterable[str]:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(self.root / path) as found:
            return [item.name for item in found if item.is_dir()]
        return []

    def get(self, key: str) -> bytes:
        file = self.root / key
        if not file.is_file():
            raise FileNotFoundError(key)
        check_size(key, file.stat().st_size)
        return file.read_bytes()

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        target = self._inside(path)
        if (target / METADATA).exists():
            return
        if not path:
            if self.children("") or any(self.root.glob("[!.]*")):
                if (target / METADATA).exists():  # Another writer came first.
                    return
                raise PipelineError(f"{self.root} holds other files. Name a new or empty folder.")
            return files.write_whole(target / METADATA, encode_group(attributes))
        with self._staging() as staging:
            for key, content in encode(attributes, features):
                (staging / key).parent.mkdir(parents=True, exist_ok=True)
                (staging / key).write_bytes(content)
            for written in (*staging.rglob("*"), staging):
                files.sync(written)
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                staging.rename(target)
            except OSError:
                if not (target / METADATA).exists():
                    raise
            files.sync(target.parent)

    def renew_header(self, attributes: Attributes) -> None:
        files.write_whole(self._inside(METADATA), encode_group(attributes))

    def remove(self, paths: list[str]) -> None:
        # They leave the index first. Otherwise, after a kill, they would look lost.
        if (self.root / INDEX).exists():
            self._write_index({join(path, METADATA) for path in paths})
        for path in paths:
            with self._staging() as staging, suppress(FileNotFoundError):
                self._inside(path).rename(staging)

    def commit(self, index: bool = False) -> None:
        if index or (self.root / INDEX).exists():
            self._write_index(set())

    def _write_index(self, removed: set[str]) -> None:
        from filelock import FileLock

        def keys() -> set[str]:
            # What was listed and is gone stays listed, so that its loss can still be seen.
            return ({join(path, METADATA) for path in self.walk()} | self._indexed()) - removed

        if keys() != self._indexed():
            with FileLock(self._inside(".index.lock")):
                files.write_whole(self.root / INDEX, json.dumps(sorted(keys())).encode())

    def lost(self, prefix: str = "") -> list[str]:
        keys = sorted(key for key in self._indexed() if key.startswith(prefix))
        listed = (
            key.removesuffix(METADATA).rstrip("/") for key in keys if key != prefix + METADATA
        )
        paths = (path for path in listed if all(map(NAME.fullmatch, path.split("/"))))
        return [path for path in paths if not (self.root / path).exists()]

    def _indexed(self) -> set[str]:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self.get(INDEX), type=set[str])
        return set()

    def clear_staging(self) -> int:
        from filelock import FileLock, Timeout

        names = {path.name.removesuffix(".lock") for path in self.root.glob(".staging-*")}
        cleared = 0
        for name in names:
            lock = self._inside(f"{name}.lock")
            with suppress(Timeout, FileNotFoundError):
                # A writer makes its folder once it holds the lock, and may be about to take it.
                if not (self.root / name).exists() and _age(lock) < _SECONDS_TO_LOCK:
                    continue
                with FileLock(lock, timeout=0):
                    shutil.rmtree(self.root / name, ignore_errors=True)
                lock.unlink(missing_ok=True)
                cleared += 1
        return cleared

    def free_bytes(self) -> float:
        return files.free_bytes(self.root)

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        """Yield an unused path, locked so that `clear_staging` skips it while it is in use."""
        from filelock import FileLock

        staging = self.root / f".staging-{uuid.uuid4().hex}"
        lock = staging.with_suffix(".lock")
        try:
            with FileLock(lock):
                yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            lock.unlink(missing_ok=True)

    def _inside(self, path: str) -> Path:
        target = self.root / path
        if not target.resolve().is_relative_to(self.root.resolve()):
            raise PipelineError(f"{target} is a link that leads out of the store. Remove the link.")
        return target


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime
