"""The records of videos, labels and features. All positions are frames of the whole file."""

import re
import unicodedata
from typing import Annotated

import msgspec

from data import limits
from data.timeline import Timeline

FrameRange = tuple[int, int]
TimeRange = tuple[float, float]  # in seconds
Crop = tuple[int, int, int, int]  # x, y, width and height, in pixels of the upright picture
ContentKey = tuple[str, int, int, Crop | None]  # a file's content, a segment of it, and a region

IMPORTED = "imported"


def group_key(group: str) -> str:
    """Groups are the same if they differ only in case, spacing or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", group).casefold())
    visible = "".join(c for c in folded if unicodedata.category(c) != "Cf")
    # A space between digits stays, so that `1 11` is not `11 1`.
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(visible.split()))


class LabelledSet(msgspec.Struct, frozen=True, omit_defaults=True):
    """A set of repetitions in a label. It holds the cycles whose middles lie in its range."""

    start: int
    end: int
    name: str | None = None


class Labels(msgspec.Struct, frozen=True, omit_defaults=True):
    count: int | None = None
    # One for each repetition. In a benchmark, they may be empty, or disagree with `count`.
    cycles: tuple[FrameRange, ...] = ()
    first_cycle: FrameRange | None = None
    action: str | None = None
    group: str | None = None
    draft: bool = False  # Its count and cycles are a prediction that nobody has checked.
    # The first cycle that the built-in counter proposed. The range is empty if it found none.
    proposed_cycle: FrameRange | None = None
    sets: tuple[LabelledSet, ...] = ()  # In order, and not overlapping. Empty where none is stated.

    @property
    def truth(self) -> int | None:
        """The count that may be trained on and scored."""
        return None if self.draft else self.count

    @property
    def is_proposed(self) -> bool:
        """Whether its first cycle is a proposal, and not a label."""
        return self.first_cycle is not None and self.first_cycle == self.proposed_cycle

    def with_proposal(self, cycle: FrameRange | None) -> "Labels":
        """Use a proposal as the first cycle, unless a label gives one."""
        if self.first_cycle and not self.is_proposed:
            return self
        usable = cycle if cycle and cycle[0] < cycle[1] else None
        return msgspec.structs.replace(self, first_cycle=usable, proposed_cycle=cycle)


class Listed(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A row of a dataset, whether or not its video could be read."""

    id: str
    source: str = ""  # The name of the manifest or folder that lists it.
    split: str | None = None
    deferred: bool = False  # It was not read because another split was asked for.


class Video(Listed, frozen=True, omit_defaults=True, kw_only=True):
    """A file, or a part of one: the segment `start:end`, and perhaps a region of the picture."""

    content: str  # SHA-256 of the file
    timeline: Timeline
    start: int
    end: int
    crop: Crop | None = None
    labels: Labels = Labels()
    filmed_fps: float | None = None  # The rate at which it was filmed, if not the file's own.

    @property
    def content_key(self) -> ContentKey:
        """Identifies the frames that it shows, regardless of its id."""
        return self.content, self.start, self.end, self.crop

    @property
    def n_frames(self) -> int:
        """The length of the segment; `timeline.n_frames` is that of the file."""
        return self.end - self.start

    @property
    def fps(self) -> float:
        return self.timeline.fps

    @property
    def time_scale(self) -> float:
        """Real seconds for each second of the file. It is under 1 for slow motion."""
        file_fps = self.timeline.n_frames / self.timeline.duration
        return file_fps / self.filmed_fps if self.filmed_fps else 1.0

    @property
    def counting_scale(self) -> float:
        """`time_scale`, but a time-lapse recording is counted at 10 frames a second or more."""
        return min(self.time_scale, max(1, self.timeline.fps / 10))

    @property
    def span(self) -> TimeRange:
        """The segment, in seconds of the file."""
        start, end = self.timeline.time_of([self.start, self.end]).tolist()
        return start, end

    @property
    def duration(self) -> float:
        return float(self.timeline.time_of(self.end) - self.timeline.time_of(self.start))


class Problem(msgspec.Struct, frozen=True):
    """Why a video, or something else with an id, could not be used."""

    id: str
    reason: str

    def describe(self) -> str:
        return f"{self.id}: {self.reason}"


class FeatureSpec(msgspec.Struct, frozen=True):
    """How features were made. All of a store's share it. The defaults describe Video Swin."""

    encoder: str  # SHA-256 of its tensors, or IMPORTED
    preprocessing: str
    channels: int
    weights: str  # `kinetics400`, `imagenet` or a file's name. It is shown, and never compared.
    name: str = "swin"  # as --encoder takes it, or IMPORTED
    revision: str = ""  # the commit of the encoder's repository on a model hub
    picture: int = 224  # the side, in pixels, that frames are resized to
    frames_per_token: int = 2
    grid: Annotated[int, msgspec.Meta(ge=1, le=limits.GRID)] = 7
    # The most tokens a second in the `dense` view. None keeps every frame.
    dense_rate: Annotated[float, msgspec.Meta(gt=0)] | None = 15

    @classmethod
    def imported(cls, maker: str, grid: int, channels: int) -> "FeatureSpec":
        spec = cls(IMPORTED, maker, channels, IMPORTED, name=IMPORTED, grid=grid)
        return msgspec.structs.replace(spec, picture=0, frames_per_token=1, dense_rate=None)

    def describe(self) -> str:
        if self.encoder == IMPORTED:
            return f"imported features ({self.preprocessing})"
        weights = f"{self.weights} {self.encoder[:12]}".strip()
        return f"{self.name}, {weights}" if weights else self.name

    def difference(self, other: "FeatureSpec") -> str | None:
        """Name the first field that differs, with both values."""
        if self.encoder != other.encoder:
            what = "encoder weights" if self.name == other.name else "encoder"
            return f"{what}: {self.describe()} against {other.describe()}"
        for field in ("preprocessing", "channels", "picture", "grid", "dense_rate"):
            if getattr(self, field) != getattr(other, field):
                return f"{field}: {getattr(self, field)} against {getattr(other, field)}"
        return None
