"""One reading of a manifest's file, whose cells can be changed by the names of their columns."""

import functools
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from data.errors import PipelineError
from data.sources import exports, tables
from data.sources.editing.text import TextCells
from data.sources.manifest import ID_SUFFIX, columns_of, manifest_table
from data.sources.rows import Dataset
from data.sources.tables import LabelFile, spelling
from data.support import files

if TYPE_CHECKING:
    from data.sources.editing.workbook import WorkbookCells


class BusyError(PipelineError):
    """The file cannot be changed now, whatever the change."""


def is_plain_manifest(dataset: Dataset) -> bool:
    """Whether it was read from a table with one row a video, and any cycles in one cell."""
    path = dataset.location
    if path.suffix.lower() not in tables.SUFFIXES or not path.is_file():
        return False
    file = LabelFile(path)
    table = exports.marks_in(file) is None and manifest_table(file)
    return bool(table and ("cycles" in columns_of(table) or "cycles" not in dataset.fields))


class Sheet:
    def __init__(self, path: Path, content: bytes) -> None:
        """`content` is the file from before anything else was read of it."""
        self._path, self._content, self._file = path, content, LabelFile(path)
        if not (table := manifest_table(self._file)):
            raise PipelineError(f"{path} has no 'video' column. Add a header row that names it.")
        self._table, headers = table, [spelling(header) for header in table.header]
        self._places = {name: headers.index(spelling(h)) for name, h in columns_of(table).items()}
        # In a workbook, notes may stand beside the table.
        self._width = table.width if self._is_workbook else len(headers)
        self.takes_exact_text = ID_SUFFIX in self._places

    def set(self, number: int, values: Mapping[str, str]) -> None:
        self._cells.set(number, self._by_place(values))

    def add_row(self, values: Mapping[str, str]) -> None:
        self._cells.add_row(self._by_place(values))

    def save(self) -> None:
        """Replace the file whole, unless it is no longer the one that was read."""
        content, target = self._cells.content(), self._path.resolve()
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

    @property
    def _is_workbook(self) -> bool:
        return self._path.suffix.lower() == ".xlsx"

    @functools.cached_property
    def _cells(self) -> "TextCells | WorkbookCells":
        table, file = self._table, self._file
        if not self._is_workbook:
            return TextCells(self._content, file.text, file.encoding, table.separator, table.number)
        from data.sources.editing.workbook import WorkbookCells

        return WorkbookCells(self._content, table.sheet, table.number)

    def _by_place(self, values: Mapping[str, str]) -> dict[int, str]:
        separator = "," if self._path.suffix.lower() == ".csv" else "\t"
        for name, value in values.items():
            if value and name not in self._places:
                self._cells.add_column(self._width, name, separator)
                self._places[name], self._width = self._width, self._width + 1
        return {self._places[name]: value for name, value in values.items() if name in self._places}
