"""Tables as people save them: CSV with any common separator, or an .xlsx sheet."""

import csv
import datetime
import io
import itertools
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data import limits
from data.errors import PipelineError

SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx"}
_SEPARATORS = ",;\t|"
_LONGEST_TITLE = 50

Cells = list[str]


@dataclass(frozen=True)
class Line:
    origin: str  # "labels.csv, row 7"
    cells: dict[str, str]  # Blank cells are left out.
    fault: str | None = None


@dataclass(frozen=True)
class Table:
    lines: list[Line]
    columns: set[str]  # Those asked for that it has.
    ignored: list[str]  # The headers of the other columns.


def read_table(path: Path, columns: Collection[str], key: str) -> Table:
    """Read the named columns, from below the header: the row that names `key`."""
    if not path.is_file():
        raise PipelineError(f"{path}: no such file.")
    _check_size(path, path.stat().st_size)
    known = {_spelling(column): column for column in columns}

    def header_in(rows: list[Cells]) -> tuple[int, int]:
        """How many columns the best header names, and how many rows lie above it (negated)."""
        named = ({known.get(_spelling(cell)) for cell in row} - {None} for row in rows)
        return max(((len(n), -i) for i, n in enumerate(named) if key in n), default=(0, 0))

    if path.suffix.lower() == ".xlsx":
        sheets = [rows for rows in _sheets(path) if header_in(rows[:_LONGEST_TITLE])[0]]
        if len(sheets) > 1:
            raise PipelineError(f"{path} has several sheets with a '{key}' column. Keep one.")
        rows = sheets[0] if sheets else []
    else:
        text = _text(path)
        top = list(itertools.islice(io.StringIO(text, newline=""), _LONGEST_TITLE))
        # A lone column has no separator, so its names may hold any of them.
        separator = max(
            "\x1f" + _SEPARATORS, key=lambda s: header_in([line.split(s) for line in top])[0]
        )
        rows = list(_split(path, text, separator))
    named, above = header_in(rows[:_LONGEST_TITLE])
    if not named:
        raise PipelineError(f"{path} has no '{key}' column. Add a header row that names it.")
    header = [cell.strip() for cell in rows[-above]]
    names = [known.get(_spelling(cell)) for cell in header]
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise PipelineError(f"{path}, row {1 - above}: '{twice[0]}' heads two columns. Keep one.")

    lines = []
    for number, row in enumerate(rows[1 - above :], start=2 - above):
        cells = {
            n: text for n, cell in zip(names, row, strict=False) if n and (text := cell.strip())
        }
        # In a sheet, a note beside the table cannot have shifted the other cells.
        shifted = path.suffix.lower() != ".xlsx" and "".join(row[len(header) :]).strip()
        fault = "it has more cells than the header; quote any that holds the separator"
        if cells:
            lines.append(Line(f"{path.name}, row {number}", cells, fault if shifted else None))
    return Table(
        lines,
        set(filter(None, names)),
        [cell for cell, name in zip(header, names, strict=True) if cell and not name],
    )


def _spelling(header: str) -> str:
    return re.sub(r"[\s_\-\"'\ufeff]", "", header).lower()


def _check_size(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise PipelineError(
            f"{path} is past the limit of {limits.TABLE_BYTES >> 20} MiB for labels."
        )


def _text(path: Path) -> str:
    from bs4 import UnicodeDammit

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def _split(path: Path, text: str, separator: str) -> Iterator[Cells]:
    stream = io.StringIO(text, newline="")
    reader, row = csv.reader(stream, delimiter=separator, skipinitialspace=True), 0
    try:
        for row, cells in enumerate(reader, start=1):
            # An open quote swallows the rest of the file, with its last line break.
            if cells and stream.tell() == len(text) and "\n" in cells[-1] and text.count('"') % 2:
                raise PipelineError(f"{path}, row {row}: a quote is never closed. Close it.")
            yield cells
    except csv.Error as error:
        raise PipelineError(f"{path}, row {row + 1}: {error}. Look for an open quote.") from error


def _sheets(path: Path) -> list[list[Cells]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(
                io.BytesIO(path.read_bytes()), read_only=True, data_only=True
            )
            return [_cells(sheet, archive.read(sheet._worksheet_path)) for sheet in book.worksheets]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise PipelineError(f"{path} is not a workbook ({error}). Save it again.") from error


def _cells(sheet: Any, xml: bytes) -> list[Cells]:
    from openpyxl.utils import column_index_from_string

    sheet.reset_dimensions()
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows(max_col=limits.SHEET_COLUMNS)]
    # A cell merged downwards is meant for each of its rows. Streaming does not report merges.
    for letters, top, bottom in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', xml):
        column = column_index_from_string(letters.decode()) - 1
        spanned = [
            row for row in rows[int(top) - 1 : int(bottom)] if column < len(row) and any(row)
        ]
        for row in spanned:
            row[column] = spanned[0][column]
    return rows


def _shown(cell: Any) -> str:
    """A cell as it was typed, as far as the spreadsheet kept that."""
    value = cell.value
    if isinstance(value, datetime.date):
        return f"(turned into a date: {value:%Y-%m-%d})"
    if isinstance(value, datetime.time) and "s" not in cell.number_format:
        return f"{value.hour}:{value.minute:02}"
    return "" if value is None else str(value)
