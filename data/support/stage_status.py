"""What a stage reports before it runs: whether it is up to date, and what it would take."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from data.support.words import duration, megabytes


class Freshness(msgspec.Struct, frozen=True):
    """Whether a stage's result still follows from its inputs."""

    state: Literal["fresh", "stale", "missing"]
    reason: str


FRESH = Freshness("fresh", "up to date")


class LabelsOnly(Freshness, frozen=True):
    """Only the labels are stale. Later stages are checked against the new labels."""


class Needs(msgspec.Struct, frozen=True):
    work: str  # in words
    seconds: float | None = None  # None if there is no estimate
    bytes: int | None = None  # of disk, at most
    timed_here: bool = False  # If False, `seconds` is scaled from a timing on another machine.
    missing: list[str] = []  # what the user must provide first

    def describe(self) -> tuple[str, str, str]:
        """The cells of a table's row: the work, its time and its disk space."""
        time = "?" if self.seconds is None else duration(self.seconds)
        guessed = "" if self.timed_here or not self.seconds else "*"
        return self.work, time + guessed, "?" if self.bytes is None else megabytes(self.bytes)


def total_of(parts: Sequence[Needs]) -> Needs:
    """Add up the estimates. If any is missing, the total is a lower bound."""
    is_whole = all(None not in (part.seconds, part.bytes) for part in parts)
    return Needs(
        "" if is_whole else "at least",
        sum(part.seconds or 0 for part in parts),
        sum(part.bytes or 0 for part in parts),
        all(part.timed_here or not part.seconds for part in parts),
        list(dict.fromkeys(line for part in parts for line in part.missing)),
    )
