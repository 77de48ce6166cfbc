"""Sets and subjects as JSON and Python show them. Times are seconds of the whole file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import msgspec

from data.records import Crop, Video
from data.store.formats.base import Features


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


class Footage(Protocol):
    """The videos behind some features, where they are at hand."""

    @property
    def files(self) -> Mapping[str, Path]:
        """By id."""

    def area(self, video: Video) -> Crop:
        """The part of the picture that its features show."""

    def closer(self, video: Video, region: Crop) -> Features:
        """The `dense` view of one region."""
