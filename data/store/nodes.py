"""Reading and writing a store's nodes, with checksums and with errors that a user can act on."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from data.errors import DamagedError, PipelineError, ReadOnlyError, require_readable
from data.store.formats.base import Attributes, Features, Format, verify_checksum, with_checksum

FORMAT = "repcount-features"
FORMAT_VERSION = 3
_HEADER = {"format": FORMAT, "format_version": FORMAT_VERSION}

T = TypeVar("T")


@dataclass(frozen=True)
class Nodes:
    location: str
    format: Format

    def version(self) -> int | None:
        """The format version in the header, or None if there is no header."""
        with self.reading("its header"):
            try:
                header = self.format.attributes("")
            except FileNotFoundError:
                return None
            if header.get("format") != FORMAT:
                raise PipelineError(f"{self.location} is not a feature store. Name another path.")
            require_readable(self.location, header["format_version"], FORMAT_VERSION)
            verify_checksum(header)
            return int(header["format_version"])

    def write_header(self) -> None:
        """Create or renew the header, so that an older release refuses what it would misread."""
        if (version := self.version()) is None:
            self.add("", _HEADER)
        elif version < FORMAT_VERSION:
            with self.writing():
                self.format.renew_header(with_checksum(_HEADER))

    def children(self, path: str) -> list[str]:
        with self.reading(path):
            return self.format.children(path)

    def lost(self, path: str) -> list[str]:
        """The nodes below a path that the index lists and a partial copy lacks."""
        with self.reading(path):
            return self.format.lost(f"{path}/")

    def read(self, path: str, parse: Callable[[Attributes], T]) -> T:
        with self.reading(path):
            attributes = self.format.attributes(path)
            verify_checksum(attributes)
            return parse(attributes)

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        with self.writing():
            self.format.add(path, with_checksum(attributes, features), features)

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise PipelineError(f"{self.location} cannot be read: {error.strerror}.") from error
        except Exception as error:  # Damaged bytes fail in as many ways as there are parsers.
            if isinstance(error, PipelineError) and not isinstance(error, DamagedError):
                raise
            cause = f"{error} is missing" if isinstance(error, FileNotFoundError) else error
            raise DamagedError(
                f"{self.location} is damaged in {what}: {cause}. Copy it again, or run "
                "'pipeline store verify --repair' and extract again."
            ) from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_read_only = error.errno in {errno.EACCES, errno.EPERM, errno.EROFS}
            raise (ReadOnlyError if is_read_only else PipelineError)(
                f"{self.location} cannot be written: {error.strerror or error}. Finished entries "
                "are kept: make room or allow writing, and run the command again."
            ) from error
