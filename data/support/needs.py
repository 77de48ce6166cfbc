"""What a stage would take, told before it runs."""

from collections.abc import Sequence

import msgspec

from data.support.words import duration, megabytes


class Needs(msgspec.Struct, frozen=True):
    work: str  # in words
    seconds: float | None = None  # None where it cannot be told
    bytes: int | None = None  # of disk, at most
    timed_here: bool = False  # Else `seconds` follows from another machine's CPU.
    missing: list[str] = []  # what the user must provide first

    def describe(self) -> tuple[str, str, str]:
        """The work, its time and its disk."""
        time = "?" if self.seconds is None else duration(self.seconds)
        guessed = "" if self.timed_here or not self.seconds else "*"
        return self.work, time + guessed, "?" if self.bytes is None else megabytes(self.bytes)


def total_of(parts: Sequence[Needs]) -> Needs:
    """The sum of what can be told."""
    is_whole = all(None not in (part.seconds, part.bytes) for part in parts)
    return Needs(
        "" if is_whole else "at least",
        sum(part.seconds or 0 for part in parts),
        sum(part.bytes or 0 for part in parts),
        all(part.timed_here or not part.seconds for part in parts),
        list(dict.fromkeys(line for part in parts for line in part.missing)),
    )
