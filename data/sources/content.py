"""The SHA-256 hashes of video files, cached so that an unchanged file is not read again."""

import hashlib
import os
import time
from pathlib import Path
from stat import S_ISDIR, S_ISREG

from data.errors import VideoError
from data.sources.folders import frames_in
from data.support import cache

# A stamp changes whenever the file does.
# Unlike the modification time, the change time cannot be set back by a copy or an editor.
Stamp = tuple[int, int, int, int]  # size, inode, modification time, change time


def stamp(path: Path) -> Stamp:
    status = path.stat()
    if S_ISDIR(status.st_mode):
        frames = [stamp(frame) for frame in frames_in(path) if not frame.is_dir()]
        changed = max([status.st_ctime_ns, *(frame[3] for frame in frames)])
        return len(frames), hash(tuple(frames)), status.st_mtime_ns, changed
    if not S_ISREG(status.st_mode):
        raise VideoError("it is a pipe or a device, not a file")
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def content_hash(path: Path) -> str:
    if path.is_dir():
        return hashlib.sha256("".join(map(content_hash, frames_in(path))).encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


class Hashes:
    """The hashes of one source's files. They are kept in the user's cache, never in a store."""

    def __init__(self, source: Path) -> None:
        self._source, self._changed = str(source), False
        self._files = cache.recall("hashes", self._source, dict[bytes, tuple[Stamp, str]]) or {}

    def recall(self, path: Path, now: Stamp) -> str | None:
        then, content = self._files.get(os.fsencode(path), (None, None))
        return content if then == now else None

    def of(self, path: Path, now: Stamp) -> str:
        if content := self.recall(path, now):
            return content
        # Within one tick of the file system's clock, a second write would keep the same stamp.
        # So a hash is cached only after that tick: 20 ms, or 2 s if times are whole seconds.
        wait = (0.02 if now[3] % 10**9 else 2) - (time.time_ns() - now[3]) / 1e9
        if is_cacheable := wait <= 0.02:
            time.sleep(max(wait, 0))
        content = content_hash(path)
        if is_cacheable:
            self._files[os.fsencode(path)], self._changed = (now, content), True
        return content

    def save(self) -> None:
        if self._changed:
            cache.remember("hashes", self._source, self._files)
