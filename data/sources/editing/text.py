"""The cells of a CSV file, changed so that every other byte stays."""

import codecs
import csv
import io
import re
from collections.abc import Mapping

from data.errors import PipelineError

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF32_LE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_NO_SEPARATOR = "\x1f"


class TextCells:
    """Rows are numbered from 1, and columns from 0."""

    def __init__(self, content: bytes, text: str, encoding: str, separator: str, header: int):
        self._mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
        self._encoding, self._separator, self._header = encoding, separator, header
        self._records = _records(text, separator)
        self._ending = _cut(self._records[header - 1])[1] or "\r\n"
        self._quotes_all = all(cell[:1] == '"' for cell in self._cells(header))

    def set(self, number: int, values: Mapping[int, str]) -> None:
        cells = self._cells(number)
        for column, value in values.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = self._quoted(value)
        self._put(number, cells)

    def add_column(self, column: int, header: str, usual_separator: str) -> None:
        if self._separator == _NO_SEPARATOR:
            self._start_separating(usual_separator)
        for number in range(self._header + 1, len(self._records) + 1):
            cells = self._cells(number)
            # A cell beyond the header stays beyond it, so that its row is still refused.
            if len(cells) >= column and cells != [""]:
                self._put(number, [*cells[:column], "", *cells[column:]])
        self.set(self._header, {column: header})

    def add_row(self, values: Mapping[int, str]) -> None:
        self._records[-1] = _cut(self._records[-1])[0] + self._ending
        self._records.append(self._ending)
        self.set(len(self._records), {len(self._cells(self._header)) - 1: "", **values})

    def content(self) -> bytes:
        try:
            return self._mark + "".join(self._records).encode(self._encoding)
        except UnicodeEncodeError as error:
            raise PipelineError(
                f"The manifest's encoding, {self._encoding}, has no '{error.object[error.start]}'. "
                "Save it as UTF-8."
            ) from None

    def _start_separating(self, separator: str) -> None:
        names = [self._cells(number)[0] for number in range(1, len(self._records) + 1)]
        self._separator = separator
        for number, name in enumerate(names, start=1):
            self._put(number, [name if name.lstrip(" ")[:1] == '"' else self._quoted(name)])

    def _cells(self, number: int) -> list[str]:
        """A row's cells as they are written, with their quotes."""
        text, separator = _cut(self._records[number - 1])[0], re.escape(self._separator)
        if '"' not in text:
            return text.split(self._separator)
        cell = rf'{separator}((?: *"(?:[^"]|"")*+")?[^{separator}]*)'
        return re.findall(cell, self._separator + text)

    def _put(self, number: int, cells: list[str]) -> None:
        self._records[number - 1] = self._separator.join(cells) + _cut(self._records[number - 1])[1]

    def _quoted(self, value: str) -> str:
        needed = any(mark in value for mark in ('"', "\r", "\n", self._separator))
        return '"{}"'.format(value.replace('"', '""')) if needed or self._quotes_all else value


def _records(text: str, separator: str) -> list[str]:
    """Each row's text, which a quoted line break makes longer than a line."""
    lines = list(io.StringIO(text, newline=""))
    reader, records, done = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    for _ in reader:
        records.append("".join(lines[done : reader.line_num]))
        done = reader.line_num
    return records


def _cut(record: str) -> tuple[str, str]:
    body = record.rstrip("\r\n")
    return body, record[len(body) :]
