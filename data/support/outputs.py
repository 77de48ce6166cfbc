"""Files that a user names for a result. Only an earlier result is ever overwritten."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from data.errors import PipelineError
from data.support import files
from data.support.console import printable

_FORMULA = re.compile(r"'*\s*[=+@-]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+([.,][0-9]+)?")


def claim(name: str | os.PathLike[str], is_ours: Callable[[Path], bool], option: str) -> Path:
    """Return the path, unless another file is there. Call it before the work, to fail early."""
    path = Path(name).expanduser()
    if os.path.lexists(path) and not (path.is_file() and is_ours(path)):
        raise PipelineError(f"{path} exists, and is left as it is. Give {option} another path.")
    return path


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that then takes the place of `path`."""
    try:
        with files.replacing(path) as temporary:
            yield temporary
    except OSError as error:
        raise PipelineError(
            f"{path} cannot be written: {error.strerror or error}. Name another file."
        ) from error


def quote_formula(text: str) -> str:
    """Keep a spreadsheet from taking text for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def as_csv(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    """A table of results, one line a row, that is safe in a spreadsheet and in a terminal."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [_safe_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _safe_cell(text: str) -> str:
    return text if _NEGATIVE_NUMBER.fullmatch(text) else quote_formula(printable(text))
