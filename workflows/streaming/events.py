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


class SetEvent(_Event, frozen=True, tag="set"):
    """A set is over."""

    set: int  # counted from 1
    count: int  # of this set alone
    start: float
    end: float
    at: float
    tempo: float | None  # repetitions a minute, pauses left out


class EndEvent(_Event, frozen=True, tag="end"):
    count: int
    sets: int
    at: float
    frames: int  # that arrived
    dropped: int  # of those
    reason: str  # ended, stalled, broken or stopped


Event = RepetitionEvent | SetEvent | EndEvent
