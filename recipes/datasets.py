"""The labelled real clips: the datasets that they come from, and the fold of each clip."""

import csv
import functools
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from data.errors import PipelineError
from data.records import group_key
from data.sources.positions import to_frame
from data.sources.reading import read_source
from data.sources.rows import Row
from data.support.console import log
from data.timeline import Timeline
from extract.video.probe import probe
from heads.inputs.targets import Floats
from heads.runs.records import fingerprint

LABELS = Path(__file__).with_name("labels")
FOLDS = 3


@dataclass(frozen=True)
class Source:
    name: str
    labels: str | Path  # a manifest or a benchmark's folder: in DATASETS, or an absolute path
    is_poses: bool = False
    is_trimmed: bool = False  # Each clip holds its repetitions and nothing else.
    # Footage is made from its clips, and the slower encoders are run on them. Both are costly.
    is_augmented: bool = True
    has_test_split: bool = False  # The groups of its split `test` are never trained on.


ROPE = Source("Speed rope", "speed-rope.csv")
NOTHING = Source("Nothing repeats", "nothing-repeats.csv")
WILD = Source("Wild", LABELS / "wild.csv", is_augmented=False, has_test_split=True)
REPCOUNT_POSES = Source("RepCount-A poses", "repcount", is_poses=True, is_augmented=False)
# A new source goes last, so that the clips before it keep their footage.
SOURCES = (
    Source("UCFRep", "ucfrep-sample.csv"),
    Source("QUVA", "quva"),
    Source("RepCount-A", "repcount"),
    Source("Countix", "countix-sample.csv", is_trimmed=True),
    ROPE,
    Source("Workouts", "workouts.csv"),
    NOTHING,
    REPCOUNT_POSES,
    Source("Countix-Fitness poses", "countix-fitness-pose.csv", is_poses=True, is_augmented=False),
    WILD,
)


@dataclass(frozen=True)
class Clip:
    source: Source
    row: Row
    is_trained_on: bool = True  # False for test clips, and for the rest of their groups

    @property
    def count(self) -> int:
        return self.row.count or 0

    @property
    def is_test(self) -> bool:
        return self.source.has_test_split and self.row.split == "test"

    @property
    def group(self) -> str:
        return group_key(group_of(self.row))

    @property
    def fold(self) -> int:
        return zlib.crc32(self.group.encode()) % FOLDS

    def ranges(self) -> Floats:
        """[n, 3]: the start and end, in seconds, and the cycles of each evenly paced range."""
        text = _ranges_in(WILD.labels).get(self.row.id, "") if self.source is WILD else ""
        return np.array(re.findall(r"([\d.]+)-([\d.]+):([\d.]+)", text), float).reshape(-1, 3)

    def timeline(self) -> Timeline:
        return _timeline(self.row.path)

    def frames(self) -> range:
        """The labelled frames of a video's file."""
        row, timeline = self.row, self.timeline()
        start, end = (
            to_frame(at, timeline) for at in (row.start or 0, row.end or timeline.n_frames)
        )
        return range(start, min(end, timeline.n_frames))

    def cycles(self) -> Floats:
        """The labelled cycles in seconds, [n, 2]."""
        if self.source.is_poses:
            return np.reshape(np.array(self.row.cycles, float), (-1, 2)) / (self.row.fps or np.nan)
        timeline = self.timeline()
        frames = [to_frame(position, timeline) for cycle in self.row.cycles for position in cycle]
        return timeline.time_of(np.array(frames, int)).reshape(-1, 2)


def real_clips(datasets: Path) -> list[Clip]:
    """Read every source that is present. A clip's fold depends on its group's name alone."""
    clips = [Clip(source, row) for source in SOURCES for row in _rows(source, datasets)]
    tested = {clip.group for clip in clips if clip.is_test}
    return [replace(clip, is_trained_on=clip.group not in tested) for clip in clips]


def group_of(row: Row) -> str:
    """The group that a file's name shows, or else the group in its labels, or else its name."""
    ucf_group, quva_action, student = r"(v_\w+_g\d+)_c\d+", r"\d{3}_(\w+)", r"(stu\d+)_\d+"
    named = re.fullmatch(f"{ucf_group}|{quva_action}|{student}", row.path.stem)
    if named:
        return next(filter(None, named.groups()))
    return row.group or row.path.stem


def training_fingerprint(clips: Sequence[Clip]) -> str:
    """It changes when a training clip is added, removed, relabelled or moved to another fold."""
    trained_on = [clip for clip in clips if clip.is_trained_on]
    return fingerprint(
        [(c.row.id, c.fold, c.count, repr(c.row.cycles), c.ranges().tolist()) for c in trained_on]
    )


def _rows(source: Source, datasets: Path) -> list[Row]:
    """The rows that have a count and a file. Our own labels name their videos from DATASETS."""
    labels = datasets / source.labels
    if not labels.exists():
        log.warning("%s is left out, because there is no %s.", source.name, labels)
        return []
    rows = read_source(labels, datasets if labels.is_relative_to(LABELS) else None).rows
    if source is REPCOUNT_POSES:
        rows = list(_repcount_poses(rows, datasets))
    rows = [row for row in rows if row.path.exists()]
    for row in (row for row in rows if row.fault):
        raise PipelineError(row.explain(row.fault))
    return [row for row in rows if row.count is not None and not row.draft]


def _repcount_poses(rows: Sequence[Row], datasets: Path) -> Iterator[Row]:
    with (datasets / "repcount-lengths.csv").open() as lengths:
        rates = {row["name"]: float(row["fps"]) for row in csv.DictReader(lengths)}
    for row in rows:
        path = datasets / "repcount-pose" / f"{row.path.stem}.npy"
        yield replace(row, path=path, fps=rates.get(row.path.name))


@functools.cache
def _ranges_in(manifest: Path) -> dict[str, str]:
    with manifest.open() as rows:
        return {row["video"]: row.get("ranges", "") for row in csv.DictReader(rows)}


@functools.cache
def _timeline(path: Path) -> Timeline:
    timeline = probe(path, thorough=True)
    if not isinstance(timeline, Timeline):
        raise PipelineError(f"{path} has no frame rate. The recipe takes video files.")
    return timeline
