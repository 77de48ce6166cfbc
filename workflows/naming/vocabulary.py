"""The built-in list of names, and the user's own."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from data.errors import UsageError
from data.sources.reading import AnyPath

Names = bool | AnyPath | Iterable[str]  # True stands for the built-in list.

BUILTIN_NAMES = Path(__file__).with_name("names.csv")
_MOST_NAMES = 1000


def builtin_rows() -> list[dict[str, str]]:
    return list(csv.DictReader(BUILTIN_NAMES.read_text("utf-8").splitlines()))


def read_names(names: AnyPath | Iterable[str]) -> list[str]:
    """Read a file with a name on each line, a text with commas between names, or a list."""
    if isinstance(names, str) and not re.fullmatch(r".*\.txt|[^,]*\.\w+", names, re.IGNORECASE):
        names = names.split(",")
    elif isinstance(names, str) or not isinstance(names, Iterable):
        try:
            names = Path(names).expanduser().read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot read the names in {names} as UTF-8: {error}.") from error
    distinct = {spelling(name): " ".join(name.split()) for name in names if spelling(name)}
    if not 0 < len(distinct) <= _MOST_NAMES:
        raise UsageError(f"The list has {len(distinct):,} names. Give 1 to {_MOST_NAMES:,}.")
    return list(distinct.values())


def spelling(name: str) -> str:
    """The same for `Push-ups`, `push up` and `pushup`."""
    return re.sub(r"(?<=..)[es]+$", "", re.sub(r"[\W_]", "", name.casefold()))
