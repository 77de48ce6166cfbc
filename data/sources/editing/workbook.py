"""The cells of an .xlsx sheet, changed in its XML so that the rest of the workbook stays.

Saving through openpyxl would drop charts, pictures and the stored value of every formula.
"""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

from lxml import etree
from openpyxl import load_workbook
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

from data.errors import PipelineError
from data.sources.writing import LONGEST_CELL


class WorkbookCells:
    """Rows are numbered from 1, and columns from 0."""

    def __init__(self, content: bytes, sheet: str, header: int) -> None:
        self._content, self._header = content, header
        self._member = load_workbook(io.BytesIO(content), read_only=True)[sheet]._worksheet_path
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            parser = etree.XMLParser(resolve_entities=False)
            self._root = etree.fromstring(archive.read(self._member), parser)
        self._space = self._root.tag.removesuffix("worksheet")
        self._rows: dict[int, Any] = {}
        number = 0
        for row in self._root.iter(f"{self._space}row"):
            self._rows[number := int(row.get("r", number + 1))] = row
        merges = self._root.iter(f"{self._space}mergeCell")
        self._merged: list[Any] = [range_boundaries(merge.get("ref")) for merge in merges]
        # The stated size may be outgrown, and a sheet need not state one.
        etree.strip_elements(self._root, f"{self._space}dimension")

    def set(self, number: int, values: Mapping[int, str]) -> None:
        row = self._rows[number]
        row.attrib.pop("spans", None)
        cells, column = {}, -1
        for cell in row.iter(f"{self._space}c"):
            column = coordinate_to_tuple(cell.get("r"))[1] - 1 if cell.get("r") else column + 1
            cell.set("r", _name(number, column))
            cells[column] = cell
        for column, value in values.items():
            if column not in cells:
                cells[column] = row.makeelement(f"{self._space}c", r=_name(number, column))
                row.insert(sorted(cells).index(column), cells[column])
            self._require_plain(cells[column], number, column + 1)
            self._fill(cells[column], value)

    def add_column(self, column: int, header: str, usual_separator: str) -> None:
        self.set(self._header, {column: header})

    def add_row(self, values: Mapping[int, str]) -> None:
        number, table = max(self._rows) + 1, self._rows[self._header].getparent()
        self._rows[number] = etree.SubElement(table, f"{self._space}row", r=str(number))
        self.set(number, values)

    def content(self) -> bytes:
        sheet = etree.tostring(self._root, encoding="UTF-8", xml_declaration=True, standalone=True)
        content = io.BytesIO()
        with (
            zipfile.ZipFile(io.BytesIO(self._content)) as old,
            zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
        ):
            for name in old.namelist():
                new.writestr(name, sheet if name == self._member else old.read(name))
        return content.getvalue()

    def _require_plain(self, cell: Any, number: int, column: int) -> None:
        if cell.find(f"{self._space}f") is not None:
            raise PipelineError(f"Cell {cell.get('r')} holds a formula. Replace it by its value.")
        for left, top, right, bottom in self._merged:
            if left <= column <= right and top <= number <= bottom:
                raise PipelineError(f"Cell {cell.get('r')} is merged with others. Unmerge it.")

    def _fill(self, cell: Any, value: str) -> None:
        if len(value) > LONGEST_CELL:
            raise PipelineError("These cycles are more than a cell holds. Use a .csv manifest.")
        del cell[:]
        cell.attrib.pop("t", None)
        if value.isascii() and value.isdecimal() and str(int(value)) == value:
            etree.SubElement(cell, f"{self._space}v").text = value
        elif value:
            cell.set("t", "inlineStr")
            inline = etree.SubElement(cell, f"{self._space}is")
            etree.SubElement(inline, f"{self._space}t").text = value


def _name(number: int, column: int) -> str:
    return f"{get_column_letter(column + 1)}{number}"
