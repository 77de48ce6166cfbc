"""What `live` reports. Times are seconds of the stream, from its first frame."""

from dataclasses import dataclass, field

from data.prediction import Record, Repetition, SetSummary


@dataclass(frozen=True, kw_only=True)
class _Event(Record):
    event: str
    count: int
    at: float  # the time by which it was announced


@dataclass(frozen=True, kw_only=True)
class RepetitionEvent(Repetition, _Event):
    """A repetition has ended. `count` is the total so far."""

    event: str = "repetition"
    # It is not reported, because a change of action moves the last few to the next set.
    set: int = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class SetEvent(SetSummary, _Event):
    """A set has ended. `count` is that of this set alone."""

    event: str = "set"
    set: int  # counted from 1
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class GapEvent(_Event):
    """Frames have come again after a lost connection. `count` is the total so far."""

    event: str = "gap"
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class EndEvent(_Event):
    """The stream has ended. `count` is the total."""

    event: str = "end"
    sets: int
    frames: int  # that arrived
    dropped: int  # of those
    reason: str  # ended, stalled, broken or stopped


Event = RepetitionEvent | SetEvent | GapEvent | EndEvent
