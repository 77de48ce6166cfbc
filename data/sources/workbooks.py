"""The cells of an .xlsx file, as they were typed.

openpyxl streams them. Readers that load a sheet whole allocate every cell up to the farthest one,
and drop the number format that tells a typed 0:10 from 0:10:00.
"""

import bisect
import datetime
import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from data import limits
from data.errors import PipelineError

CellRows = list[tuple[int, list[str]]]  # Rows of cells, with their numbers from 1.

_LAST_ROW = 1 << 20
_POINTER_BYTES = 8


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def read_sheets(path: Path) -> dict[str, CellRows]:
    import openpyxl

    try:
        # Its warnings are about what it would lose on saving.
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            check_size(path, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(
                io.BytesIO(path.read_bytes()), read_only=True, data_only=True
            )
            sheets, walked = {}, 0
            for sheet in book.worksheets:
                sheet.reset_dimensions()
                cell_rows: CellRows = []
                for number, row in enumerate(sheet.iter_rows(max_row=_LAST_ROW), start=1):
                    walked += 1 + len(row)
                    check_size(path, _POINTER_BYTES * walked)
                    if row and any(cells := [_cell_text(cell) for cell in row]):
                        cell_rows.append((number, cells))
                _fill_merged(cell_rows, archive.read(sheet._worksheet_path))
                sheets[sheet.title] = cell_rows
            return sheets
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise PipelineError(f"{path} is not a workbook ({error}). Save it again.") from error


def check_size(path: Path, size: int) -> None:
    if size > limits.TABLE_BYTES:
        raise PipelineError(
            f"{path} is past the limit of {limits.TABLE_BYTES >> 20} MiB for labels."
        )


def _fill_merged(cell_rows: CellRows, xml: bytes) -> None:
    """A cell merged downwards is meant for each of its rows. Streaming does not report merges."""
    from openpyxl.utils import column_index_from_string

    numbers = [number for number, _ in cell_rows]
    for letters, top, bottom in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', xml):
        column = column_index_from_string(letters.decode()) - 1
        spanned = cell_rows[
            bisect.bisect_left(numbers, int(top)) : bisect.bisect(numbers, int(bottom))
        ]
        if spanned and column < len(spanned[0][1]):
            for _, cells in spanned:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = spanned[0][1][column]


def with_plain_date(text: str) -> str:
    """Remove the note that `_cell_text` puts on a date. In a user's own column, it is no fault."""
    return re.sub(r"^\(turned into a date: (.*)\)$", r"\1", text)


def _cell_text(cell: Any) -> str:
    if (value := cell.value) is None:
        return ""
    if isinstance(value, datetime.date):
        return f"(turned into a date: {value:%Y-%m-%d})"
    if isinstance(value, datetime.time) and "s" not in cell.number_format:
        return f"{value.hour}:{value.minute:02}"
    return str(value)
