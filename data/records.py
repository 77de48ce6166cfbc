"""A store's description of a video. All positions are frames of the whole file."""

import msgspec

from data.timeline import Timeline

Span = tuple[int, int]

IMPORTED = "imported"


class Labels(msgspec.Struct, frozen=True, omit_defaults=True):
    count: int | None = None
    cycles: tuple[Span, ...] = ()  # A benchmark's may be empty spans, or disagree with `count`.
    first_cycle: Span | None = None
    action: str | None = None
    group: str | None = None


class Listed(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A row of a dataset, whether or not its video could be read."""

    id: str
    source: str = ""  # The name of the manifest or folder that lists it.
    listing: str = ""  # Tells apart sources of one name, and stays as the source is edited.
    split: str | None = None


class Video(Listed, frozen=True, omit_defaults=True, kw_only=True):
    """A file, or the segment `start:end` of one."""

    content: str  # SHA-256 of the file
    timeline: Timeline
    start: int
    end: int
    labels: Labels = Labels()

    @property
    def n_frames(self) -> int:
        """The length of the segment; `timeline.n_frames` is that of the file."""
        return self.end - self.start

    @property
    def fps(self) -> float:
        return self.timeline.fps

    @property
    def duration(self) -> float:
        return float(self.timeline.time_of(self.end) - self.timeline.time_of(self.start))


class Problem(msgspec.Struct, frozen=True):
    id: str
    reason: str


class Kind(msgspec.Struct, frozen=True):
    """What makes features comparable. One store holds one kind."""

    encoder: str  # SHA-256 of its tensors, or IMPORTED
    preprocessing: str
    channels: int
    weights: str  # `kinetics400`, `imagenet` or a file's name: a reminder, never compared

    def difference(self, other: "Kind") -> str | None:
        """Name the first field that differs, with both values."""
        if self.encoder != other.encoder:
            ours, theirs = (f"{kind.weights} {kind.encoder[:12]}".strip() for kind in (self, other))
            return f"encoder weights: {ours} against {theirs}"
        for field in ("preprocessing", "channels"):
            if getattr(self, field) != getattr(other, field):
                return f"{field}: {getattr(self, field)} against {getattr(other, field)}"
        return None
