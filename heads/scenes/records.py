"""Sets and subjects as JSON and Python show them. Times are seconds of the whole file."""

import msgspec

from data.records import Crop


class Repetition(msgspec.Struct, frozen=True):
    start: float
    end: float
    duration: float
    set: int  # counted from 1


class Set(msgspec.Struct, frozen=True):
    """Repetitions of one action with no rest between them."""

    start: float
    end: float
    count: int
    tempo: float | None  # repetitions a minute, pauses left out
    confidence: float | None
    rest: float | None  # seconds until the next set, if one follows
    action: str | None  # A, B and so on, the same for sets that look alike. Only `dense` can tell.


class Subject(msgspec.Struct, frozen=True):
    """A region of the picture that repeats at its own rhythm."""

    region: Crop | None  # A store does not know its pictures' size.
    count: int
    sets: list[Set]
    tempo: float | None  # that of the action with the most repetitions
    confidence: float | None
    repetitions: list[Repetition]
