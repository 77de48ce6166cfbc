"""The errors that a user can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Collection, Iterable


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
    """Return the sentence that points from a mistyped name to the nearest valid one."""
    nearest = difflib.get_close_matches(name, list(valid), n=1, cutoff=0)
    return f"The nearest valid name is '{nearest[0]}'." if nearest else "There are none."


def require_choice(name: str, valid: Collection[str]) -> None:
    if name not in valid:
        raise UsageError(f"'{name}' is unknown. {nearest_hint(name, valid)}")
