"""Formatting numbers and lists of names for messages."""

from collections.abc import Sequence

_NAMES_SHOWN = 3


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 video`, `2 videos`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(names: Sequence[str]) -> str:
    """`a, b, c and 4 more`."""
    shown, rest = ", ".join(names[:_NAMES_SHOWN]), len(names) - _NAMES_SHOWN
    return f"{shown} and {rest} more" if rest > 0 else shown


def percent_sure(confidence: float) -> int:
    """Round down. Otherwise a count could show 100%, or a doubtful one the threshold of 70%."""
    return min(int(round(100 * confidence, 6)), 99)


def megabytes(size: float) -> str:
    return f"{max(size, 0) / 1e6:,.1f} MB"


def duration(seconds: float) -> str:
    """`40 s`, `12 min`, `3.5 h`."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
