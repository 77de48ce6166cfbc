"""A dataset's rows as they were written, before their files are opened."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from data import defaults
from data.records import Crop
from data.sources.folders import lacks_frame_rate
from data.sources.positions import NamedRange, Position, Range

SPLITS = ("train", "val", "test")
PROPOSED = "proposed_cycle"  # No source owns this field: a proposal belongs to the video.


@dataclass(frozen=True)
class Excerpt:
    """A part of a longer video, in seconds. Labels count from the longer one's start."""

    start: float
    end: float
    certain: bool  # The file is known to hold only this part, as from its name.
    required: bool = False  # The labels cannot be placed on a longer file.

    def is_whole_file(self, duration: float) -> bool:
        """Whether a file of this duration holds only the excerpt, and not the longer video."""
        as_long = abs(duration - (self.end - self.start)) <= 0.5
        return self.certain or (as_long and duration < self.end - 0.5)


@dataclass(frozen=True)
class Row:
    """A video or a segment as its source lists it. Positions may still be frames or times."""

    id: str
    path: Path
    origin: str = ""  # Where it is written, for messages: "labels.csv, row 7".
    split: str | None = None
    count: int | None = None
    cycles: tuple[Range, ...] = ()
    first_cycle: Range | None = None
    proposed_cycle: Range | None = None
    start: Position | None = None
    end: Position | None = None
    crop: Crop | None = None
    action: str | None = None
    group: str | None = None
    draft: bool = False
    fps: float | None = None  # The rate at which it was filmed.
    # Its `fps` is from --fps, which may have been meant only for the source's folders of frames.
    shares_fps: bool = False
    tool_fps: float | None = None  # A labelling tool may have counted its frames at this rate.
    # The manifest's further columns, in their order. They are never stored.
    extra: Mapping[str, str] = field(default_factory=dict, compare=False)
    excerpt: Excerpt | None = None
    first_cycle_is_from_file: bool = False  # Its first cycle is from `Dataset.first_cycles`.
    sets: tuple[NamedRange, ...] = ()
    fault: str | None = None  # Why the row could not be read.
    file_id: str = ""  # The id without its range, crop or suffix.
    id_suffix: str | None = None  # What follows `file_id`, if its id must not be derived anew.
    # The faults that do not fail this row: any of `placement.REPAIRABLE`, and "splits".
    accepted_faults: frozenset[str] = frozenset()

    @property
    def part(self) -> tuple[Path, Position | None, Position | None, Crop | None]:
        """The file, segment and crop. Rows that agree on these show the same frames."""
        return self.path, self.start, self.end, self.crop

    @property
    def is_checked(self) -> bool:
        return (self.count is not None or bool(self.cycles)) and not self.draft

    def explain(self, reason: object) -> str:
        return f"{self.origin}: {reason}" if self.origin else str(reason)


@dataclass(frozen=True)
class Dataset:
    name: str
    rows: list[Row] = field(default_factory=list)
    benchmark: bool = False  # A benchmark's faults are repaired and reported; a user's fail.
    labels: str = defaults.LABELS
    # The labels that it has columns for. Only those can be erased by a blank.
    fields: frozenset[str] = frozenset()
    first_cycles: Path | None = None  # The --first-cycles file, if one was given.
    location: Path = Path()
    is_editable: bool = False  # It is a table with a row for each video, and cycles in one cell.
    options: tuple[str, ...] = ()  # The command-line options that read it again.

    def with_fps(self, fps: float | None) -> "Dataset":
        """Give a frame rate to the rows that state none."""
        if not fps:
            return self
        shared = any(lacks_frame_rate(row.path) for row in self.rows if not (row.fps or row.fault))
        rows = [row if row.fps else replace(row, fps=fps, shares_fps=shared) for row in self.rows]
        return replace(self, rows=rows, options=(*self.options, "--fps", str(fps)))


def unlabelled(row: Row) -> Row:
    """A copy of the row without its count, cycles, sets, draft flag, fault and origin."""
    return replace(row, count=None, cycles=(), sets=(), draft=False, fault=None, origin="")


def normalise_split(text: str) -> str:
    names = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
    return names.get(text.lower(), text.lower())


def with_final_ids(rows: Sequence[Row]) -> list[Row]:
    """Append the segment and the crop to each id, and ~2, ~3 and so on to a repeated id."""
    reserved = {row.id + row.id_suffix for row in rows if row.id_suffix is not None}
    seen: Counter[str] = Counter()
    named: dict[str, Row] = {}
    for row in rows:
        file = row.id.encode(errors="surrogateescape").decode(errors="backslashreplace")
        name = base = file + (_suffix(row) if row.id_suffix is None else row.id_suffix)
        while name in named or (name in reserved and (row.id_suffix is None or name != base)):
            seen[base] += 1
            name = f"{base}~{seen[base] + 1}"
        named[name] = (
            row if (row.id, row.file_id) == (name, file) else replace(row, id=name, file_id=file)
        )
    return list(named.values())


def _suffix(row: Row) -> str:
    whole = row.start is None and row.end is None
    segment = "" if whole else f"@{row.start or 0}-{'' if row.end is None else row.end}"
    return f"{segment}#{','.join(map(str, row.crop))}" if row.crop else segment
