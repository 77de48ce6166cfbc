"""The errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Collection, Iterable

_NAMES_LISTED = 6


class PipelineError(Exception):
    """Input was refused. The message names the file, the cause and the remedy."""


class UsageError(PipelineError):
    """An option or a setting is unknown, ill-typed, or contradicts another."""


class VideoError(PipelineError):
    """One video or its labels cannot be used; the others can."""


class MiscountError(VideoError):
    """A video's number of decoded frames differs from that in its timeline."""


class ReadOnlyError(PipelineError):
    """A store may be read, but not written."""


class DamagedError(PipelineError):
    """A store or a run does not hold what was written to it."""


def require_readable(what: object, version: int, newest: int) -> None:
    """Refuse a store or a run that a later release wrote."""
    if version > newest:
        raise PipelineError(
            f"{what} has format version {version}, newer than the {newest} that this release "
            "reads. Upgrade the package."
        )


def nearest_hint(name: str, valid: Iterable[str]) -> str:
    """Name the valid name that is nearest to a wrong one. If none is near, list a short choice."""
    names = sorted(valid)
    if 0 < len(names) <= _NAMES_LISTED and not difflib.get_close_matches(name, names):
        return f"Choose from {', '.join(map(repr, names))}."
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0)
    return f"The nearest valid name is '{nearest[0]}'." if nearest else "There are none."


def require_choice(name: str, valid: Collection[str]) -> None:
    if name not in valid:
        raise UsageError(f"'{name}' is unknown. {nearest_hint(name, valid)}")
