"""Markdown tables. Cells and notes are escaped, so that they stay text."""

import re
from collections.abc import Iterable, Sequence

from data.support.console import printable

Rows = Iterable[Sequence[object]]

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$@#!]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_STARTS_BLOCK = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])")


def as_markdown(header: Sequence[str], rows: Rows, notes: Iterable[str] = ()) -> str:
    cells = [[_markdown(cell) for cell in row] for row in (header, ["---"] * len(header), *rows)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in cells)
    paragraphs = (_STARTS_BLOCK.sub(r"\1\\\2", _markdown(note).lstrip()) for note in notes)
    return "\n\n".join([table, *paragraphs])


def _markdown(cell: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(str(cell)))
