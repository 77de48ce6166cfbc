"""Markdown and LaTeX tables. Cells and notes are escaped, so that they stay text."""

import re
from collections.abc import Iterable, Sequence

from data.support.console import printable

Rows = Iterable[Sequence[object]]

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&$@#!]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_STARTS_BLOCK = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])")
_LATEX = str.maketrans(
    {character: rf"\{character}" for character in "&%$#_{}"}
    # After a row's `\\`, `[` and `*` would be read as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def as_markdown(header: Sequence[str], rows: Rows, notes: Iterable[str] = ()) -> str:
    cells = [[_markdown(cell) for cell in row] for row in (header, ["---"] * len(header), *rows)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in cells)
    paragraphs = (_STARTS_BLOCK.sub(r"\1\\\2", _markdown(note).lstrip()) for note in notes)
    return "\n\n".join([table, *paragraphs])


def as_latex(header: Sequence[str], rows: Rows, notes: Iterable[str] = ()) -> str:
    """A `tabular` that needs no package. The notes are comments."""
    first, *rest = (" & ".join(map(_latex, row)) + r" \\" for row in (header, *rows))
    body = [r"\hline", first, r"\hline", *rest, r"\hline"]
    table = [rf"\begin{{tabular}}{{{'l' * len(header)}}}", *body, r"\end{tabular}"]
    return "\n".join([*table, *(f"% {_latex(note)}" for note in notes)])


def _markdown(cell: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(str(cell)))


def _latex(cell: object) -> str:
    return re.sub("-(?=-)", "-{}", printable(str(cell)).translate(_LATEX))
