"""Text that a spreadsheet and the manifest reader both leave as it is: `[007]`, `[=a%0Ab]`."""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote

# What a spreadsheet takes for a truth value or a date, and R or pandas for a blank.
_NOT_TEXT = re.compile(
    r"(na|n/a|nan|null|none|inf|true|false|wahr|falsch|vrai|faux|verdadero|falso)"
    r"|(jan|ene|gen|f[eé][bv]|m[aä][riyg]|a[pbv]r|ju[nli]|a[uog]|se[pt]|o[ckut]t|nov|d[eéi][cz])"
    r"[^\W\d]*[\s./-]*\d[\d\s.,/:-]*",
    re.I,
)
_FILE_NAME = re.compile(r"\w.*\.[a-z]\w{2,3}", re.I)


def exact(text: str) -> str:
    # A semicolon ends the cell where that is the separator, and a formula could follow it.
    escaped = (
        c if c.isprintable() and c not in "%;" else quote(c, errors="surrogatepass") for c in text
    )
    return f"[{''.join(escaped)}]"


def protected(text: str) -> str:
    """The text itself, where nothing would change it."""
    is_text = text[:1].isalpha() or _FILE_NAME.fullmatch(text)
    intact = text.isprintable() and text == text.strip() and ";" not in text
    return text if is_text and intact and not _NOT_TEXT.fullmatch(text) else exact(text)


def read_exact(cell: str) -> str | None:
    """Undo `exact`. None if the cell is not in brackets."""
    return unquote(cell[1:-1]) if cell.startswith("[") and cell.endswith("]") else None


def or_exact(parse: Callable[[str], str]) -> Callable[[str], str]:
    return lambda cell: parse(cell) if (text := read_exact(cell)) is None else text
