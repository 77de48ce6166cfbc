"""Tables of results as .csv, .tsv or .xlsx files. What a cell holds stays text."""

import csv
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from data.errors import UsageError
from data.sources.reading import AnyPath
from data.support import outputs
from data.support.console import printable

_ENCODING = "utf-8-sig"  # Excel takes only this for UTF-8.
_SUFFIXES = ".csv", ".tsv", ".xlsx", ".txt", ""
_LONGEST_HEADER = 1 << 16  # characters


def require_table_name(name: AnyPath, option: str) -> None:
    if Path(name).suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{option} writes a table, so name it .csv, .tsv or .xlsx, not {name}.")


def write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """The first row is the header. The format follows the suffix."""
    with outputs.writing(path) as temporary:
        if not _is_workbook(path):
            temporary.write_bytes(outputs.as_csv(rows, _separator(path)).encode(_ENCODING))
            return
        from openpyxl import Workbook

        book = Workbook()
        sheet = book.worksheets[0]
        for number, row in enumerate(rows, start=1):
            for column, value in enumerate(row, start=1):
                cell = sheet.cell(number, column, printable(value) if type(value) is str else value)
                if isinstance(value, str):
                    cell.data_type = "s"  # Text that starts with = would be a formula.
        sheet.freeze_panes = "B2"
        book.save(temporary)


def header_of(path: Path) -> tuple[object, ...]:
    """The first row of a table that `write_table` may have written. Of other files, nothing."""
    with suppress(OSError, ValueError, KeyError, StopIteration, csv.Error, zipfile.BadZipFile):
        if _is_workbook(path):
            from openpyxl import load_workbook

            with closing(load_workbook(path, read_only=True)) as book:
                return () if book.sheetnames[1:] else next(book.worksheets[0].values)
        with path.open(encoding="utf-8", newline="") as file:
            # A spreadsheet's own plain CSV has no byte order mark, and so is not ours.
            if file.read(1) == "\ufeff":
                line = file.readline(_LONGEST_HEADER)
                return tuple(next(csv.reader([line], delimiter=_separator(path))))
    return ()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def _separator(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","
