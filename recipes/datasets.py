"""The labelled real clips, and the fold that each falls in."""

import csv
import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from data.sources.positions import to_frame
from data.sources.reading import read_source
from data.sources.rows import Row
from data.timeline import Timeline
from extract.video.probe import probe

FOLDS = 3
_TURNS = 0, 0, 1, 1, 2  # The last fold has a fifth of the clips.
SEALED_FOLD = FOLDS - 1  # Its results chose nothing in the design.

NOTHING, ROPE, COUNTIX = "Nothing repeats", "Speed rope", "Countix"
VIDEOS = {
    "UCFRep": "ucfrep-sample.csv",
    "QUVA": "quva",
    "RepCount-A": "repcount",
    COUNTIX: "countix-sample.csv",
    ROPE: "speed-rope.csv",
    "Workouts": "workouts.csv",
    NOTHING: "nothing-repeats.csv",
}
REPCOUNT_POSES, FITNESS_POSES = "RepCount-A poses", "Countix-Fitness poses"


class Clip(NamedTuple):
    dataset: str
    row: Row
    fold: int

    def timeline(self) -> Timeline:
        return _timeline(self.row.path)

    def frames(self) -> range:
        """Those of a video's file that are labelled."""
        row, timeline = self.row, self.timeline()
        start, end = (
            to_frame(at, timeline) for at in (row.start or 0, row.end or timeline.n_frames)
        )
        return range(start, min(end, timeline.n_frames))


def real_clips(datasets: Path) -> list[Clip]:
    """Videos, then poses. A group goes to the fold whose turn it is at its first clip."""
    listed = [
        (name, row)
        for name, source in VIDEOS.items()
        for row in read_source(datasets / source).rows
        if row.path.exists()
    ]
    listed += [(REPCOUNT_POSES, row) for row in _repcount_poses(datasets)]
    fitness = read_source(datasets / "countix-fitness-pose.csv").rows
    listed += [(FITNESS_POSES, row) for row in fitness]
    folds: dict[str, int] = {}
    return [
        Clip(name, row, folds.setdefault(group_of(row), _TURNS[turn % len(_TURNS)]))
        for turn, (name, row) in enumerate(listed)
    ]


@functools.cache
def _timeline(path: Path) -> Timeline:
    return probe(path, thorough=True)


def _repcount_poses(datasets: Path) -> Iterator[Row]:
    with (datasets / "repcount-lengths.csv").open() as lengths:
        rates = {row["name"]: float(row["fps"]) for row in csv.DictReader(lengths)}
    for row in read_source(datasets / "repcount").rows:
        path = datasets / "repcount-pose" / f"{row.path.stem}.npy"
        if path.exists():
            yield replace(row, path=path, fps=rates[row.path.name])


def group_of(row: Row) -> str:
    """The labels' own group, or else what in a file's name may stand for one source."""
    ucf_group, quva_action, student = r"(v_\w+_g\d+)_c\d+", r"\d{3}_(\w+)", r"(stu\d+)_\d+"
    named = re.fullmatch(f"{ucf_group}|{quva_action}|{student}", row.path.stem)
    if named:
        return next(filter(None, named.groups()))
    return row.group or row.path.stem
