"""What `live` reports. Times are seconds of the stream, from its first frame."""

from typing import Any

import msgspec


class _Event(msgspec.Struct, frozen=True, tag_field="event"):
    @property
    def event(self) -> str:
        return str(self.__struct_config__.tag)

    def to_dict(self) -> dict[str, Any]:
        """Return what `live --json` prints."""
        return dict(msgspec.to_builtins(self))


class RepetitionEvent(_Event, frozen=True, tag="repetition"):
    count: int  # the total so far
    start: float
    end: float
    at: float  # the time by which it was announced
    duration: float
    # The measures are those of a prediction, from what is known by the time `at`.
    turn: float | None = None
    out: float | None = None
    back: float | None = None
    pause: float | None = None
    range: float | None = None


class SetEvent(_Event, frozen=True, tag="set"):
    """A set is over."""

    set: int  # counted from 1
    count: int  # of this set alone
    start: float
    end: float
    at: float
    tempo: float | None  # repetitions a minute, pauses left out
    duration_cv: float | None = None
    duration_trend: float | None = None
    range_trend: float | None = None
    halts: int | None = None
    mean_rate: float | None = None


class EndEvent(_Event, frozen=True, tag="end"):
    count: int
    sets: int
    at: float
    frames: int  # that arrived
    dropped: int  # of those
    reason: str  # ended, stalled, broken or stopped


Event = RepetitionEvent | SetEvent | EndEvent
