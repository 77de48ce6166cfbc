"""Tables as people save them: CSV with any common separator, or an .xlsx sheet."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from data import limits
from data.errors import PipelineError
from data.sources.workbooks import CellRows, check_size, is_workbook, read_sheets

if TYPE_CHECKING:
    from bs4 import UnicodeDammit

SEPARATOR_OF = {".csv": ",", ".tsv": "\t", ".txt": "\t"}  # by suffix, for writing
SUFFIXES = {*SEPARATOR_OF, ".xlsx"}
# This stands for the separator of a table with one column, whose cells may hold commas.
NO_SEPARATOR = "\x1f"
_SEPARATORS = f"{NO_SEPARATOR},;\t|"
_LONGEST_TITLE = 50  # The header must be among this many first rows.
_NOT_SPELLING = re.compile(r"[\s_\-\"'\ufeff]")


@dataclass(frozen=True)
class Line:
    origin: str  # "labels.csv, row 7"
    cells: dict[str, str]  # Blank cells are left out.
    fault: str | None = None
    extra: dict[str, str] = field(default_factory=dict)  # The other columns, by their headers.


class Table:
    """The rows below a header. Columns are asked for in any case, with or without spaces."""

    def __init__(
        self, path: Path, sheet: str, cell_rows: CellRows, header: int, separator: str, alone: bool
    ) -> None:
        self._path, self._body, self.number = path, cell_rows[header + 1 :], cell_rows[header][0]
        self.separator = separator
        self._name = path.name if alone else f"{path.name}, {sheet}"
        self.title = [cells for _, cells in cell_rows[:header]]
        self.header = [cell.strip() for cell in cell_rows[header][1]]
        self._spellings = [spelling(cell) for cell in self.header]

    def first(self, *headers: str) -> str | None:
        """The first of these that heads a column."""
        return next((header for header in headers if spelling(header) in self._spellings), None)

    def others(self, headers: Iterable[str]) -> dict[str, int]:
        """The index of every other column. A repeated header gets a number: `note (2)`."""
        known, places = {"", *map(spelling, headers)}, dict[str, int]()
        for i, header in enumerate(self.header):
            if self._spellings[i] not in known:
                names = itertools.chain([header], (f"{header} ({n})" for n in itertools.count(2)))
                places[next(name for name in names if name not in places)] = i
        return places

    def lines(
        self, columns: Mapping[str, str | None], extra: Mapping[str, int] | None = None
    ) -> list[Line]:
        """Read some columns. `columns` gives the header of each by the name to keep it under.

        `extra` gives the indices of further columns, which are read even where they are blank.
        """
        wanted = {spelling(header): name for name, header in columns.items() if header}
        places: dict[str, int] = {}
        for i, header in enumerate(self._spellings):
            if header in wanted and places.setdefault(wanted[header], i) != i:
                raise PipelineError(
                    f"{self._path}, row {self.number}: '{self.header[i]}' heads two columns. "
                    "Keep one."
                )
        # In a sheet, a note beside the table cannot have shifted the other cells.
        can_shift, width = not is_workbook(self._path), len(self.header)
        fault = "it has more cells than the header; quote any that holds the separator"
        lines = []
        for number, row in self._body:
            size = len(row)
            if cells := {
                n: text for n, i in places.items() if i < size and (text := row[i].strip())
            }:
                shifted = can_shift and size > width and "".join(row[width:]).strip()
                further = {n: row[i].strip() if i < size else "" for n, i in (extra or {}).items()}
                origin = f"{self._name}, row {number}"
                lines.append(Line(origin, cells, fault if shifted else None, further))
        return lines


class LabelFile:
    """A file of labels, read once however many readers look at it."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise PipelineError(f"{path}: no such file.")
        check_size(path, path.stat().st_size)
        self.path, self.content = path, path.read_bytes()

    @functools.cached_property
    def text(self) -> str:
        return "" if is_workbook(self.path) else self._decoded.unicode_markup or ""

    @property
    def encoding(self) -> str:
        return self._decoded.original_encoding or "utf-8"

    @functools.cached_property
    def _decoded(self) -> "UnicodeDammit":
        from bs4 import UnicodeDammit

        return UnicodeDammit(self.content, user_encodings=["utf-8", "cp1252"])

    def xml(self, kind: str) -> Element:
        """Parse it as XML. A DOCTYPE is refused, so no entity is expanded or fetched."""

        def refuse(*_: object) -> None:
            raise ValueError("it has a DOCTYPE")

        parser, tree = expat.ParserCreate(), TreeBuilder()
        parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = tree.data, refuse
        try:
            parser.Parse(self.content, True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise PipelineError(f"{self.path} is not {kind} ({error}).") from error
        return tree.close()

    def tables(self, required: Collection[str], optional: Collection[str] = ()) -> list[Table]:
        """The tables, one for each sheet, whose header names every required column."""
        needed, known = {*map(spelling, required)}, {*map(spelling, [*required, *optional])}

        def header_in(rows: Iterable[set[str]]) -> tuple[int, int]:
            """How many columns the best header names, and how many rows lie above it (negated)."""
            named = ((len(row & known), -i) for i, row in enumerate(rows) if needed <= row)
            return max(named, default=(0, 0))

        sheets, separator = self._sheets, ""
        if not is_workbook(self.path):
            named = {
                separator: header_in(top)[0]
                for separator, top in self._first_lines_by_separator.items()
            }
            separator = max(named, key=named.__getitem__)
            sheets = {"": self.split(separator)} if named[separator] else {}
        headers = {
            sheet: header_in({*map(spelling, cells)} for _, cells in cell_rows[:_LONGEST_TITLE])
            for sheet, cell_rows in sheets.items()
        }
        found = {sheet: -above for sheet, (named, above) in headers.items() if named}
        return [
            Table(self.path, sheet, sheets[sheet], header, separator, alone=len(found) == 1)
            for sheet, header in found.items()
        ]

    def table(self, required: Collection[str], optional: Collection[str] = ()) -> Table | None:
        """The only such table."""
        found = self.tables(required, optional)
        if len(found) > 1:
            key = next(iter(required))
            raise PipelineError(f"{self.path} has several sheets with a '{key}' column. Keep one.")
        return found[0] if found else None

    def candidate_rows(self) -> Iterator[CellRows]:
        """Yield its rows as split by each possible separator, for a table that has no header."""
        yield from self._sheets.values()
        yield from (self.split(separator) for separator in "\t;," if separator in self.text)

    def split(self, separator: str) -> CellRows:
        csv.field_size_limit(max(csv.field_size_limit(), limits.TABLE_BYTES))
        stream = io.StringIO(self.text, newline="")
        cell_rows = list(
            enumerate(csv.reader(stream, delimiter=separator, skipinitialspace=True), 1)
        )
        # An open quote swallows the rest of the file, with its last line break.
        if cell_rows and "\n" in "".join(cell_rows[-1][1][-1:]) and self.text.count('"') % 2:
            raise PipelineError(
                f"{self.path}, row {len(cell_rows)}: a quote is never closed. Close it."
            )
        return cell_rows

    @functools.cached_property
    def _first_lines_by_separator(self) -> dict[str, list[set[str]]]:
        top = list(itertools.islice(io.StringIO(self.text, newline=""), _LONGEST_TITLE))
        return {s: [{*map(spelling, {*line.split(s)})} for line in top] for s in _SEPARATORS}

    @functools.cached_property
    def _sheets(self) -> dict[str, CellRows]:
        return read_sheets(self.path) if is_workbook(self.path) else {}


def read_table(path: Path, columns: Collection[str], key: str) -> list[Line]:
    """Read the named columns, from below the header: the row that names `key`."""
    if not (table := LabelFile(path).table([key], columns)):
        raise PipelineError(f"{path} has no '{key}' column. Add a header row that names it.")
    return table.lines({column: column for column in columns})


def spelling(header: str) -> str:
    """Normalise a header or a label: ignore case, spaces, hyphens, underscores and quotes."""
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFKC", header)).casefold()
