"""What `live` reports. Times are seconds of the stream, from its first frame."""

from dataclasses import dataclass, field

from data.prediction import Record, Repetition, SetSummary
from data.records import Crop


@dataclass(frozen=True, kw_only=True)
class _Event(Record):
    event: str
    count: int
    at: float  # the time by which it was announced


@dataclass(frozen=True, kw_only=True)
class _SubjectEvent(_Event):
    subject: int  # counted from 1
    region: Crop | None  # None while the whole picture is one subject


@dataclass(frozen=True, kw_only=True)
class RepetitionEvent(Repetition, _SubjectEvent):
    """A repetition has ended. `count` is its subject's total so far."""

    event: str = "repetition"
    # It is not reported, because a change of action moves the last few to the next set.
    set: int = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class SetEvent(SetSummary, _SubjectEvent):
    """A set has ended. `count` is that of this set alone."""

    event: str = "set"
    set: int  # counted from 1
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class GapEvent(_Event):
    """Frames have come again after a lost connection. `count` is subject 1's total so far."""

    event: str = "gap"
    start: float
    end: float


@dataclass(frozen=True, kw_only=True)
class EndEvent(_Event):
    """The stream has ended. `count` and `sets` are the totals of subject 1."""

    event: str = "end"
    sets: int
    counts: list[int]  # the total of each subject
    frames: int  # that arrived
    dropped: int  # of those
    reason: str  # ended, stalled, broken or stopped


Event = RepetitionEvent | SetEvent | GapEvent | EndEvent
