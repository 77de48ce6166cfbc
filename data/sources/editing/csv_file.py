"""A CSV manifest whose cells can be changed while every other byte stays."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Mapping

from data.errors import PipelineError
from data.sources.manifest import ID_SUFFIX, columns_of, manifest_table
from data.sources.tables import NO_SEPARATOR, SEPARATOR_OF, LabelFile, spelling
from data.support import files

_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF32_LE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class BusyError(PipelineError):
    """The file cannot be changed at the moment, so the same edit may be tried again."""


class CsvFile:
    """Rows are numbered from 1. A column that is needed is added at the end."""

    def __init__(self, file: LabelFile) -> None:
        if not (table := manifest_table(file)):
            raise PipelineError(f"{file.path} has no 'video' column. Add a header that names it.")
        self._path, self._content, self._encoding = file.path, file.content, file.encoding
        self._separator, self._header = table.separator, table.number
        self._rows = _row_texts(file.text, table.separator)
        self._quotes_all = all(cell[:1] == '"' for cell in self._cells(self._header))
        columns, headers = columns_of(table), [spelling(header) for header in table.header]
        self._places = table.others(columns.values())
        self._places |= {name: headers.index(spelling(h)) for name, h in columns.items()}
        self.reads_escapes = ID_SUFFIX in columns

    def set(self, number: int, values: Mapping[str, str]) -> None:
        for name, value in values.items():
            if value and name not in self._places:
                self._add_column(name)
            if (place := self._places.get(name)) is not None:
                cells = self._cells(number)
                cells += [""] * (place + 1 - len(cells))
                cells[place] = self._quoted(value)
                self._put(number, cells)

    def add_row(self, values: Mapping[str, str], like: int | None = None) -> None:
        """Its other cells are blank, or copied from the row with the number `like`."""
        ending = _split_ending(self._rows[self._header - 1])[1] or "\r\n"
        self._rows[-1] = _split_ending(self._rows[-1])[0] + ending
        cells = self._cells(like) if like else [""] * len(self._cells(self._header))
        self._rows.append(self._separator.join(cells) + ending)
        self.set(len(self._rows), values)

    def save(self) -> None:
        """Replace the file whole, unless it is no longer the one that was read."""
        bom = next((bom for bom in _BOMS if self._content.startswith(bom)), b"")
        try:
            content = bom + "".join(self._rows).encode(self._encoding)
        except UnicodeEncodeError as error:
            raise PipelineError(
                f"The manifest's encoding, {self._encoding}, has no '{error.object[error.start]}'. "
                "Save it as UTF-8."
            ) from None
        target = self._path.resolve()
        with files.replacing(target) as temporary:
            temporary.write_bytes(content)
            shutil.copymode(target, temporary)
            files.sync(temporary)
            with target.open("r+b") as current:  # A file that may not be written is refused here.
                if current.read() != self._content:
                    raise BusyError(f"Another program is saving {self._path.name}.")
        self._content = content

    def is_current(self) -> bool:
        return self._path.read_bytes() == self._content

    def _add_column(self, name: str) -> None:
        rows = dict(enumerate(map(self._cells, range(1, len(self._rows) + 1)), start=1))
        place = self._places[name] = len(rows[self._header])
        alone = self._separator == NO_SEPARATOR
        if alone:
            self._separator = SEPARATOR_OF[self._path.suffix.lower()]
        for number, cells in rows.items():
            if alone and cells[0].lstrip(" ")[:1] != '"':
                cells[0] = self._quoted(cells[0])
            # A cell beyond the header stays beyond it, so that its row is still refused.
            if number >= self._header and len(cells) >= place and cells != [""]:
                cells.insert(place, self._quoted(name) if number == self._header else "")
            self._put(number, cells)

    def _cells(self, number: int) -> list[str]:
        """A row's cells as they are written, with their quotes."""
        text, separator = _split_ending(self._rows[number - 1])[0], re.escape(self._separator)
        cell = rf'{separator}((?: *"(?:[^"]|"")*+")?[^{separator}]*)'
        return re.findall(cell, self._separator + text)

    def _put(self, number: int, cells: list[str]) -> None:
        ending = _split_ending(self._rows[number - 1])[1]
        self._rows[number - 1] = self._separator.join(cells) + ending

    def _quoted(self, value: str) -> str:
        needed = any(mark in value for mark in ('"', "\r", "\n", self._separator))
        return '"{}"'.format(value.replace('"', '""')) if needed or self._quotes_all else value


def _row_texts(text: str, separator: str) -> list[str]:
    """Each row's text. A quoted line break makes a row longer than a line."""
    lines = list(io.StringIO(text, newline=""))
    reader, rows, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    for _ in reader:
        rows.append("".join(lines[done : reader.line_num]))
        done = reader.line_num
    return rows


def _split_ending(row: str) -> tuple[str, str]:
    body = row.rstrip("\r\n")
    return body, row[len(body) :]
