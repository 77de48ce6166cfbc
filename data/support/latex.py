"""LaTeX tables that fit one column of a paper and need no package. Cells stay text."""

import re
import unicodedata
from collections.abc import Sequence

from data.support.console import printable

_ESCAPES = (
    {character: rf"\{character}" for character in "&%$#_{}"}
    # After the end of a row, `[` and `*` would be read as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
# Beyond ASCII, LaTeX's default font has these letters, and plain ones with one of these accents.
_LETTERS = "ßæÆøØœŒłŁı"
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_LAST_LATIN_LETTER = "ž"

_SIGNS = str.maketrans({"±": r"$\pm$", "-": "$-$", "+": "$+$", "%": r"\%"})
_SECOND_LINE = re.compile(r" (?=[±(])")
_LONGEST_UNBROKEN = 8  # characters of a name
_GAP = 0.5  # between columns, in em


def as_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """The first column holds names, which wrap. The others hold figures.

    A figure's deviation or interval goes on a second line. The names get the width that is left.
    """
    names = [_name(str(row[0])) for row in (header, *rows)]
    figures = [[_lines(str(cell)) for cell in row[1:]] for row in (header, *rows)]
    widths = [
        max(_width(line) for cell in cells for line in cell) for cells in zip(*figures, strict=True)
    ]
    taken = sum(widths) + _GAP * len(widths)
    columns = [rf"p{{\dimexpr\linewidth-{taken:.2f}em}}", *(f"p{{{w:.2f}em}}" for w in widths)]
    first, *rest = (
        " & ".join([rf"\raggedright {name}", *map(_figure, cells)]) + r" \tabularnewline"
        for name, cells in zip(names, figures, strict=True)
    )
    return "\n".join(
        [
            rf"{{\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2 - 0.01:.2f}em}}\noindent",
            rf"\begin{{tabular}}{{@{{}}{''.join(columns)}@{{}}}}",
            *(r"\hline", first, r"\hline", *rest, r"\hline"),
            r"\end{tabular}\par}",
        ]
    )


def as_comments(text: str) -> str:
    return "\n".join(f"% {printable(line)}".rstrip() for line in text.split("\n"))


def _lines(figure: str) -> list[str]:
    return _SECOND_LINE.split(figure.replace(" to ", ", "), maxsplit=1)


def _figure(lines: Sequence[str]) -> str:
    if lines == ["-"]:
        return "--"
    return r"\newline ".join(line.replace("± ", "±").translate(_SIGNS) for line in lines)


def _width(line: str) -> float:
    """A line's width in em, in Computer Modern, with a margin. Times is narrower."""
    narrow, wide = len(re.findall(r"[.,() ]", line)), len(re.findall(r"[-+±%A-Z]", line))
    return 0.15 + 0.5 * len(line) - 0.17 * narrow + 0.29 * wide


def _name(text: str) -> str:
    """Escape a name, and let each long word break after its punctuation, or else anywhere."""
    text = "".join(map(_in_font, unicodedata.normalize("NFC", printable(text))))
    return " ".join(
        _escaped(w) if len(w) <= _LONGEST_UNBROKEN else _broken(w) for w in text.split()
    )


def _broken(word: str) -> str:
    parts = []
    for part in re.findall(r"[^\W_]+[\W_]?|[\W_]", word):
        step = _LONGEST_UNBROKEN // 2 if len(part) > _LONGEST_UNBROKEN + 1 else len(part)
        parts.append(r"\-".join(_escaped(part[at : at + step]) for at in range(0, len(part), step)))
    return r"\allowbreak{}".join(parts)


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_ESCAPES)))


def _in_font(character: str) -> str:
    """pdfLaTeX stops at a character that its font lacks, so that is written as its code."""
    is_accented = _ACCENTED.fullmatch(unicodedata.normalize("NFD", character))
    if character.isascii() or character in _LETTERS:
        return character
    return (
        character if is_accented and character <= _LAST_LATIN_LETTER else f"U+{ord(character):04X} "
    )
