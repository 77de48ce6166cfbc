"""A checksum in a table that we write, which shows whether anybody has changed it since.

A text table holds it in the header of an empty column. A workbook holds it in its archive's
comment, which no spreadsheet keeps when it saves. Each kind of table has its own `prefix` for it.
"""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import xxhash

from data import limits
from data.sources.workbooks import is_workbook


def add_checksum(path: Path, prefix: str) -> None:
    """A text table must already have a column whose header is `prefix`."""
    if is_workbook(path):
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = _archive_checksum(archive, prefix)
    else:
        content = path.read_bytes()
        path.write_bytes(content.replace(prefix.encode(), prefix.encode() + _digest(content), 1))


def is_unchanged(path: Path, prefix: str) -> bool:
    with suppress(OSError, zipfile.BadZipFile):
        if is_workbook(path):
            with zipfile.ZipFile(path) as archive:
                return archive.comment == _archive_checksum(archive, prefix)
        if path.stat().st_size <= limits.TABLE_BYTES:
            content, pattern = path.read_bytes(), rb"(?<=%b)[0-9a-f]{16}" % prefix.encode()
            match = re.search(pattern, content)
            return bool(match and match[0] == _digest(re.sub(pattern, b"", content, count=1)))
    return False


def _archive_checksum(archive: zipfile.ZipFile, prefix: str) -> bytes:
    members = [(member.filename, member.CRC) for member in archive.infolist()]
    return prefix.encode() + _digest(repr(members).encode())


def _digest(content: bytes) -> bytes:
    return xxhash.xxh64_hexdigest(content).encode()
