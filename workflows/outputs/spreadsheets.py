"""Tables of results as .csv, .tsv or .xlsx files. Text never becomes a formula."""

import csv
import re
import zipfile
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from data.errors import UsageError
from data.sources.reading import AnyPath
from data.sources.table_checksums import add_checksum
from data.sources.workbooks import is_workbook
from data.support import outputs
from data.support.console import printable

_ENCODING = "utf-8-sig"  # Excel takes only this for UTF-8.
_SUFFIXES = ".csv", ".tsv", ".xlsx", ".txt", ""
_WIDEST_COLUMN = 60  # characters
_LONGEST_HEADER = 1 << 16  # characters
# A spreadsheet shows such a number just as it was typed, which it would not do for 007 or 1.10.
_NUMBER = re.compile(r"(?!-0$)-?(0|[1-9][0-9]{0,5})(\.[0-9]{0,3}[1-9])?")


def require_table_name(name: AnyPath, option: str) -> None:
    if Path(name).suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{option} writes a table, so name it .csv, .tsv or .xlsx, not {name}.")


def write_table(path: Path, rows: Sequence[Sequence[object]], checksum: str = "") -> None:
    """The first row is the header, and the suffix of `path` sets the format.

    With `checksum`, a last column is added, whose header is that prefix and the table's checksum.
    """
    with outputs.writing(path) as temporary:
        if is_workbook(path):
            _write_workbook(temporary, rows)
        else:
            if checksum:
                rows = [[*rows[0], checksum], *([*row, None] for row in rows[1:])]
            temporary.write_bytes(outputs.as_csv(rows, _separator(path)).encode(_ENCODING))
        if checksum:
            add_checksum(temporary, checksum)


def _write_workbook(path: Path, rows: Sequence[Sequence[object]]) -> None:
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.worksheets[0]
    for column, values in enumerate(zip(*rows, strict=True), start=1):
        is_numeric = all(_NUMBER.fullmatch(value) for value in values[1:] if type(value) is str)
        for number, value in enumerate(values, start=1):
            if isinstance(value, str):
                value = float(value) if is_numeric and number > 1 else printable(value)
            cell = sheet.cell(number, column, value)
            if isinstance(value, str):
                cell.data_type = "s"  # Text that starts with = would be a formula.
        width = max(len(str(value)) for value in values) + 2
        sheet.column_dimensions[cell.column_letter].width = min(max(width, 12), _WIDEST_COLUMN)
    sheet.freeze_panes = "B2"
    book.save(path)


def header_of(path: Path) -> tuple[object, ...]:
    """Return a table's first row, or nothing if `write_table` cannot have written the file."""
    with suppress(OSError, ValueError, KeyError, StopIteration, csv.Error, zipfile.BadZipFile):
        if is_workbook(path):
            from openpyxl import load_workbook

            with closing(load_workbook(path, read_only=True)) as book:
                return () if book.sheetnames[1:] else next(book.worksheets[0].values)
        with path.open(encoding="utf-8", newline="") as file:
            # A spreadsheet's own plain CSV has no byte order mark, and so is not ours.
            if file.read(1) == "\ufeff":
                line = file.readline(_LONGEST_HEADER)
                return tuple(next(csv.reader([line], delimiter=_separator(path))))
    return ()


def _separator(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","
