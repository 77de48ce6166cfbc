"""The result of counting a video: subjects, which hold sets, which hold repetitions.

Every output is a view of these records. A field appears in JSON unless it has `repr=False`.
Positions are seconds of the whole file, as a player shows them. Durations and tempos are real time.
"""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from data.records import Crop, Problem, TimeRange
from data.support.words import counted, percent_sure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Record:
    _PROPERTIES: ClassVar[tuple[str, ...]] = ()  # These appear in JSON beside the fields.

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints, as plain lists, dicts and numbers."""
        names = [*(one.name for one in fields(self) if one.repr), *self._PROPERTIES]
        return {name: _plain(getattr(self, name)) for name in names}


@dataclass(frozen=True)
class Alternative(Record):
    """Another count that the video supports, and when it would be the right one."""

    count: int
    reason: str
    # The stretch that it counts differently, and the repetitions [n, 2] that it finds there.
    span: TimeRange | None = field(default=None, repr=False, compare=False)
    repetitions: NDArray[np.float64] | None = field(default=None, repr=False, compare=False)


class Density(NamedTuple):
    """The repetitions that a head found in each span of time. They add up to its estimate."""

    values: NDArray[np.float64]  # [spans]
    edges: NDArray[np.float64]  # [spans + 1]


class Curve(NamedTuple):
    """A movement over time. In a prediction it is 0 at rest, and 1 at its set's median turn."""

    times: NDArray[np.float64]
    values: NDArray[np.float64]


class Signature(NamedTuple):
    """What an action looks like to the encoder. `heads.exemplars` makes and compares these."""

    movement: NDArray[np.float32]  # [directions, channels]
    scene: NDArray[np.float32]  # [cells * channels]


@dataclass(frozen=True, eq=False)
class Observation:
    """A stretch of one action as the network alone counts it. Times are the head's seconds."""

    signature: Signature
    span: TimeRange
    spans: NDArray[np.float64]  # [cycles, 2]
    alternatives: list[NDArray[np.float64]]
    is_counted: bool  # If not, `spans` are the cycles of a faint rhythm.
    action: int | None = None  # The same number marks the same action.
    slowdown: float = 1  # the head's seconds for each second of the file

    @property
    def count(self) -> int:
        return len(self.spans) if self.is_counted else 0

    @property
    def period(self) -> float:
        return float(np.median(np.diff(self.spans)))


@dataclass(frozen=True)
class ExemplarMatch(Record):
    """A stretch that was counted by the rule of a checked video of the same action."""

    exemplar: str  # that video's id
    name: str | None  # what its label calls the action
    similarity: float
    start: float
    end: float
    untaught: int  # the stretch's count without the exemplar
    count: int


@dataclass(frozen=True)
class Repetition(Record):
    """docs/measures.md defines the measures. One that was not or cannot be taken is None."""

    start: float
    end: float
    duration: float
    set: int  # counted from 1
    turn: float | None = None  # the time at which it is furthest from its starting pose
    out: float | None = None  # seconds spent moving to there
    back: float | None = None  # seconds spent moving from there
    pause: float | None = None  # seconds until the next repetition of its set
    range: float | None = None  # its extent, where the median of its set is 1


@dataclass(frozen=True, kw_only=True)
class SetSummary(Record):
    """The figures of a set. A prediction and a live event both have them."""

    tempo: float | None  # repetitions a minute, pauses left out
    confidence: float | None = None
    rest: float | None = None  # seconds until the next set, if one follows
    action: str | None = None  # A, B and so on: the same letter for sets that look alike
    name: str | None = None  # what a label calls it
    duration_cv: float | None = None  # the standard deviation of the durations, over their mean
    duration_trend: float | None = None  # the relative change from first to last, by a fitted line
    range_trend: float | None = None
    halts: int | None = None
    mean_rate: float | None = None  # repetitions a minute, pauses included


@dataclass(frozen=True, kw_only=True)
class Set(SetSummary):
    """Repetitions of one action with no rest between them."""

    _PROPERTIES = "start", "end", "count"

    repetitions: list[Repetition] = field(repr=False)
    curve: Curve | None = field(default=None, repr=False, compare=False)

    @property
    def start(self) -> float:
        return self.repetitions[0].start

    @property
    def end(self) -> float:
        return self.repetitions[-1].end

    @property
    def count(self) -> int:
        return len(self.repetitions)


@dataclass(frozen=True, kw_only=True)
class Subject(Record):
    """A person, an animal or a thing that repeats at its own rhythm."""

    _PROPERTIES: ClassVar[tuple[str, ...]] = "count", "repetitions"

    region: Crop | None = None  # A store does not know the size of its pictures.
    estimate: float  # the count before rounding
    tempo: float | None  # that of the action with the most repetitions
    confidence: float | None = None  # the probability that the count is within one
    doubt: str | None = None  # why the count is doubtful, if it is
    alternatives: list[Alternative] = field(default_factory=list)  # the likeliest first
    followed: list[ExemplarMatch] = field(default_factory=list)
    sets: list[Set]
    unmarked: int = field(default=0, repr=False)  # a checked count whose label has no cycles
    density: Density | None = field(default=None, repr=False, compare=False)

    @property
    def count(self) -> int:
        return sum(one.count for one in self.sets) + self.unmarked

    @property
    def repetitions(self) -> list[Repetition]:
        return [repetition for one in self.sets for repetition in one.repetitions]

    @property
    def curve(self) -> Curve | None:
        """The movement curves of its sets, with NaN after each."""
        parts = [np.hstack([s.curve, [[s.end], [np.nan]]]) for s in self.sets if s.curve]
        return Curve(*np.hstack(parts)) if parts else None


@dataclass(frozen=True, kw_only=True, repr=False)
class Prediction(Subject):
    """One video's count. The fields of `Subject` describe its main subject."""

    _PROPERTIES = (*Subject._PROPERTIES, "subjects")

    id: str
    hinted: bool = False  # It was counted with a first cycle.
    proposed: bool = False  # That cycle was proposed by the built-in counter.
    corrected: bool = False  # It shows a checked label, and no head has counted it.
    labelled: int | None = None  # the checked count that its source or store has
    span: TimeRange = field(repr=False)  # the part of the file that was counted
    others: list[Subject] = field(default_factory=list, repr=False)
    # The main subject's stretches. With a checked label, they make exemplars.
    observations: list[Observation] = field(default_factory=list, repr=False, compare=False)

    @classmethod
    def of(cls, subjects: list[Subject], **facts: Any) -> Self:
        """The first subject is the main one. `facts` are the fields that a subject lacks."""
        return cls(**_subject_fields(subjects[0]), others=subjects[1:], **facts)

    def with_subjects(self, subjects: list[Subject]) -> Self:
        return replace(self, **_subject_fields(subjects[0]), others=subjects[1:])

    @property
    def subjects(self) -> list[Subject]:
        """The main subject, then the others. There are none where nothing repeats."""
        return [Subject(**_subject_fields(self)), *self.others] if self.count else []

    @property
    def is_doubtful(self) -> bool:
        """Whether the count of any subject is doubtful."""
        return any(subject.doubt for subject in (self, *self.others))

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, "count": self.count} | super().to_dict()

    def plot(self, axes: "Axes | None" = None) -> "Figure":
        """Draw the repetitions over time with Matplotlib, and return the figure."""
        from data.plots import plot

        return plot(self, axes)

    def __repr__(self) -> str:
        return f"<Prediction {self.id}: {headline(self)}>"

    def _repr_html_(self) -> str:
        from data.plots import notebook_html

        return notebook_html(self)


@dataclass(frozen=True)
class Agreement(Record):
    """Predicted against labelled counts. Differences are predicted minus labelled repetitions."""

    videos: int
    bias: float  # the mean difference
    limits: tuple[float, float] | None  # Bland and Altman's 95% limits of agreement
    icc: float | None  # ICC(2,1)
    mean_absolute_error: float
    exact: float  # a share of the videos
    within_one: float


@dataclass(frozen=True)
class Predictions(Record):
    predictions: list[Prediction]
    failed: list[Problem]
    device: str | None = None  # where they were counted
    agreement: Agreement | None = None  # if some have a checked count


def headline(counts: Subject | Set) -> str:
    parts = [counted(counts.count, "repetition")]
    if counts.tempo:
        parts.append(f"tempo {counts.tempo:g} a minute")
    if counts.confidence is not None:
        parts.append(f"confidence {percent_sure(counts.confidence) / 100:.2f}")
    return ", ".join(parts)


def _subject_fields(subject: Subject) -> dict[str, Any]:
    return {one.name: getattr(subject, one.name) for one in fields(Subject)}


def _plain(value: object) -> object:
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, Problem):
        return {"id": value.id, "reason": value.reason}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value
