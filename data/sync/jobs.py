"""The entries that a store lacks, grouped into jobs for an encoder or an import."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data import limits
from data.errors import VideoError
from data.records import Crop, FeatureSpec, Video
from data.sources.content import Stamp
from data.store.formats.base import Features
from data.views import Cut, Motion, View

# Segments of one file share a decode, as long as their features fit in this many cells.
_CELLS_IN_A_JOB = 150_000


@dataclass(frozen=True)
class PlannedEntry:
    """An entry that is still to be encoded: one view of one video."""

    video: Video
    view: View
    cut: Cut
    grid: int
    # [tokens, 2, 3]: for each token, the affine map from the part that is encoded to the picture.
    # A job with these has no other entry.
    framings: NDArray[np.float64] | None = None

    @property
    def key(self) -> tuple[View, str]:
        return self.view, self.view.key(self.video)

    @property
    def tokens(self) -> int:
        """How many tokens the encoder makes for it. Optical flow needs no encoder."""
        return 0 if isinstance(self.view, Motion) else self.cut.tokens

    @property
    def cells(self) -> int:
        return self.tokens * self.grid**2

    def size(self, spec: FeatureSpec) -> int:
        """The bytes of its features, which are float16."""
        return 2 * spec.channels * self.cells

    def require_size(self, spec: FeatureSpec, remedy: str) -> None:
        if self.size(spec) > limits.ENTRY_BYTES:
            raise VideoError(
                f"its features would pass the limit of {limits.ENTRY_BYTES >> 30} GiB for one "
                f"view; {remedy}"
            )


@dataclass(frozen=True)
class Job:
    """Entries that come from one pass over one file, all with the same crop."""

    source: Any  # A path, or frames in memory (`extract.video.decode.Source`).
    stamp: Stamp | None  # Only a path has one.
    entries: list[PlannedEntry]

    @property
    def content(self) -> str:
        return self.entries[0].video.content

    @property
    def crop(self) -> Crop | None:
        return self.entries[0].video.crop

    @property
    def tokens(self) -> int:
        return sum(entry.tokens for entry in self.entries)


@dataclass
class JobResult:
    job: Job
    features: list[Features] = field(default_factory=list)  # one array for each entry
    made_by: dict[str, str] = field(default_factory=dict)
    error: VideoError | None = None
    devices: Sequence[str] = ()  # The devices that its encoder ran on.


# It yields each job's result in any order, and calls its second argument with the tokens done.
Encode = Callable[[list[Job], Callable[[int], None]], Generator[JobResult, None, None]]


def jobs_for(
    planned: Iterable[PlannedEntry], files: Mapping[str, tuple[Any, Stamp | None]]
) -> list[Job]:
    """`files` gives the source and stamp of each content."""
    passes = defaultdict(list)
    for entry in planned:
        passes[entry.video.content, entry.video.crop].append(entry)
    return [
        Job(*files[content], part)
        for (content, _), entries in passes.items()
        for part in _parts(entries)
    ]


def _parts(entries: Iterable[PlannedEntry]) -> Iterator[list[PlannedEntry]]:
    part: list[PlannedEntry] = []
    cells = 0
    for entry in sorted(entries, key=lambda entry: entry.video.content_key):
        # One segment's views stay together however long it is, or it would be encoded twice.
        is_another = part and part[-1].video.content_key != entry.video.content_key
        if is_another and cells + entry.cells > _CELLS_IN_A_JOB:
            yield part
            part, cells = [], 0
        part.append(entry)
        cells += entry.cells
    yield part
