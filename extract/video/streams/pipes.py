"""Standard input or a named pipe, as a file that FFmpeg can read."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from data.errors import VideoError
from data.support.console import log

_BOX = struct.Struct(">I4s")  # Each box of an MP4 starts with its size and its name.
_LEADING_BOXES = b"ftyp", b"free", b"wide", b"skip"
_LONGEST_LEAD = 1 << 20
_CHUNK = 1 << 20


class _Resumed:
    """A pipe whose first bytes have been read already."""

    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def read(self, size: int) -> bytes:
        return self._start.read(size) or self._rest.read(size)


@contextmanager
def piped(pipe: Path | int, on_data: Callable[[], None]) -> Iterator[IO[bytes] | _Resumed]:
    """An MP4 whose index comes last cannot be played as it arrives, so it is saved first."""
    # Unbuffered, so that a read returns whatever has arrived.
    with open(pipe, "rb", buffering=0, closefd=isinstance(pipe, Path)) as file:
        if file.isatty():
            raise VideoError("it is a terminal; pipe a video into it")
        start, box = _first_box(file)
        if not start:
            raise VideoError("it is empty")
        if box != b"mdat":
            yield _Resumed(start, file)
            return
        log.info("This MP4 has its index at the end, so counting starts once all has arrived.")
        with TemporaryFile() as saved:
            saved.write(start)
            while chunk := file.read(_CHUNK):
                saved.write(chunk)
                on_data()
            saved.seek(0)
            yield saved


def _first_box(file: IO[bytes]) -> tuple[bytes, bytes]:
    """The bytes read, and the name of the first box that holds more than a label or padding."""
    start, position = b"", 0
    while position < _LONGEST_LEAD:
        while (missing := position + _BOX.size - len(start)) > 0:
            if not (more := file.read(missing)):
                return start, b""
            start += more
        size, name = _BOX.unpack_from(start, position)
        if name not in _LEADING_BOXES:
            return start, name
        position += max(size, _BOX.size)
    return start, b""
