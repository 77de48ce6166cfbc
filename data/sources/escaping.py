"""Escaping text in brackets, so that no spreadsheet changes it: `[007]`, `[=a%0Ab]`."""

import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, unquote

# What a spreadsheet takes for a truth value or a date, and R or pandas for a blank.
_NOT_TEXT = re.compile(
    r"(na|n/a|nan|null|none|inf|true|false|wahr|falsch|vrai|faux|verdadero|falso)"
    r"|(jan|ene|gen|f[eé][bv]|m[aä][riyg]|a[pbv]r|ju[nli]|a[uog]|se[pt]|o[ckut]t|nov|d[eéi][cz])"
    r"[^\W\d]*[\s./-]*\d[\d\s.,/:-]*",
    re.I,
)
_FILE_NAME = re.compile(r"\w.*\.[a-z]\w{2,3}", re.I)


def escape(text: str) -> str:
    # A semicolon ends the cell where that is the separator, and a formula could follow it.
    escaped = (
        c if c.isprintable() and c not in "%;" else quote(c, errors="surrogatepass") for c in text
    )
    return f"[{''.join(escaped)}]"


def escape_if_needed(text: str) -> str:
    is_text = text[:1].isalpha() or _FILE_NAME.fullmatch(text)
    intact = text.isprintable() and text == text.strip() and ";" not in text
    return text if is_text and intact and not _NOT_TEXT.fullmatch(text) else escape(text)


def unescape_path(cell: str) -> str:
    """Undo `escape`. Python holds a name's bytes that are not UTF-8 as surrogates."""
    with suppress(UnicodeError):
        path = unquote(cell[1:-1], errors="surrogatepass")
        path.encode(errors="surrogateescape")  # No file's name has any other surrogate.
        return path
    return unescape(cell)


def is_escaped(cell: str) -> bool:
    return cell.startswith("[") and cell.endswith("]")


def unescape(cell: str, otherwise: Callable[[str], str] = str) -> str:
    """Undo `escape`. A cell that is not in brackets is read by `otherwise`."""
    return unquote(cell[1:-1]) if is_escaped(cell) else otherwise(cell)
