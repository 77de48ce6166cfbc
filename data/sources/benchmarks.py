"""The public benchmarks, recognised from their folders as their authors ship them."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from data import defaults
from data.errors import PipelineError, VideoError
from data.sources import tables
from data.sources.manifest import bound_columns, cycles_from_bounds
from data.sources.positions import Seconds, parse_number, parse_whole
from data.sources.rows import SPLITS, Dataset, Excerpt, Row, normalise_split
from data.sources.video_names import VideoFinder
from data.support.console import log

_CYCLE_FIELDS = frozenset({"split", "count", "cycles"})
# RepCount-A spells its ten classes in sixteen ways.
_SPELLINGS = {
    "benchpressing": "bench_pressing",
    "frontraise": "front_raise",
    "jumpjacks": "jump_jack",
    "pullups": "pull_up",
    "pushups": "push_up",
    "squant": "squat",
}


def read_benchmark(folder: Path, videos: Path | None, suffixes: Collection[str]) -> Dataset | None:
    """Return None if the folder does not hold a known benchmark."""
    finder, labels = VideoFinder(folder, videos, suffixes), defaults.LABELS
    tables_found = sorted([*folder.glob("[!.]*.*"), *folder.glob("annotation*/[!.]*.*")])
    tables_found = [
        path for path in tables_found if path.suffix.lower() in {*tables.SUFFIXES, ".xls"}
    ]

    def by_split(pattern: str, with_bounds: bool = False) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for path in tables_found:
            match = re.fullmatch(rf"{pattern}(train|valid|val|test)\.csv", path.name, re.I)
            if not match or (with_bounds and not _has_bound_columns(path)):
                continue
            if (other := found.setdefault(normalise_split(match[1]), path)) != path:
                raise PipelineError(f"{other} and {path} both give one split. Move one away.")
        return found

    splits: Collection[str] = SPLITS
    # PoseRAC ships RepCount-A with its train.csv as video_train.csv.
    if found := by_split("video_", with_bounds=True) | by_split("", with_bounds=True):
        rows, fields = _repcount(found, finder, open_set=False), _CYCLE_FIELDS | {"action"}
    elif found := by_split("new_"):
        rows, fields = _repcount(found, finder, open_set=True), _CYCLE_FIELDS | {"action"}
        labels = "open-set"
    elif found := by_split("countix(?:_?av)?_"):
        rows, fields = _countix(found, finder), frozenset({"split", "count", "action", "group"})
    elif files := sorted(folder.glob("annotations/*/[!.]*.mat")):
        rows, fields = _ucfrep(files, finder), _CYCLE_FIELDS | {"action", "group"}
        splits = ("train", "val")
    elif files := sorted(folder.glob("annotations/[!.]*.npy")):
        rows, fields, splits = _quva(files, finder), _CYCLE_FIELDS | {"first_cycle"}, ("test",)
    else:
        return None
    dataset = Dataset(folder.name, list(rows), benchmark=True, labels=labels, fields=fields)
    given = {row.split for row in dataset.rows}
    for split in splits:
        if split not in given:
            _report_missing_split(
                folder,
                split,
                [*tables_found, *folder.glob("annotations/*/"), *folder.glob("video*/*/")],
            )
    return dataset


def _report_missing_split(folder: Path, split: str, nearby: Iterable[Path]) -> None:
    """Warn that a split has no labels. If other files of that split are there, refuse."""
    for path in nearby:
        if split in map(normalise_split, re.findall("[a-z]+", path.name.lower())):
            raise PipelineError(
                f"{folder} has no labels for its {split} split, though it holds "
                f"{path.relative_to(folder)}. Put back that split's labels under the name and in "
                "the form that the benchmark gives them, or move that file or folder away."
            )
    log.warning("%s lacks the benchmark's %s split.", folder.name, split)


def _has_bound_columns(table: Path) -> bool:
    """Whether it has the columns L1 and L2, which tell RepCount-A's train.csv from others."""
    with table.open("rb") as stream:
        return bool(re.search(rb"\bL1\W+L2\b", stream.read(4096)))


def _repcount(files: dict[str, Path], finder: VideoFinder, open_set: bool) -> Iterator[Row]:
    for split, labels in files.items():
        if not (table := tables.LabelFile(labels).table(["name"], ["type", "count"])):
            raise PipelineError(f"{labels} has no 'name' column. Copy it again.")
        for line in table.lines({c: c for c in ("name", "type", "count")} | bound_columns(table)):
            cells, file = line.cells, line.cells.get("name", "")
            name, path = finder.in_layout(f"video/{'valid' if split == 'val' else split}/{file}")
            if open_set and not path.is_relative_to(finder.source):
                # The video keeps the id that it has in the regular protocol.
                name = f"video/{path.parent.name}/{file}" if path.exists() else file
            action = cells.get("type")
            try:
                cycles = cycles_from_bounds(cells)
                count = parse_whole(cells["count"]) if "count" in cells else None
            except VideoError as error:
                yield Row(name, path, line.origin, split, fault=str(error))
                continue
            yield Row(
                name,
                path,
                line.origin,
                split,
                count,
                cycles=cycles,
                action=_SPELLINGS.get(action or "", action),
            )


def _countix(files: dict[str, Path], finder: VideoFinder) -> Iterator[Row]:
    times = ["kinetics_start", "kinetics_end", "repetition_start", "repetition_end"]
    for split, table in files.items():
        for line in tables.read_table(table, ["video_id", "class", "count", *times], "video_id"):
            video = line.cells.get("video_id", "")
            try:
                first, last, start, end = (parse_number(line.cells.get(t, "")) for t in times)
                count = parse_whole(line.cells.get("count", ""))
            except VideoError as error:
                yield Row(video, finder.root / video, line.origin, split, fault=str(error))
                continue
            cut = f"{video}_{first:06.0f}_{last:06.0f}"
            name, path = finder.in_layout(f"{cut}.mp4", video)
            yield Row(
                name,
                path,
                line.origin,
                split,
                count,
                start=Seconds(start),
                end=Seconds(end),
                action=line.cells.get("class"),
                group=video,
                excerpt=Excerpt(first, last, certain=path.stem == cut),
            )


def _ucfrep(files: list[Path], finder: VideoFinder) -> Iterator[Row]:
    from scipy.io import loadmat

    for file in files:
        try:
            label = loadmat(file, simplify_cells=True)["label"]
            # One-based, and uint8 where the values fit.
            bounds = [int(bound) - 1 for bound in label["temporal_bound"]]
            start, end = int(label["start_frame"]) - 1, int(label["end_frame"])
            _, action, group, _ = file.stem.split("_")
        except Exception as error:  # SciPy's reader has no error of its own for damaged bytes.
            raise PipelineError(
                f"{file} is not a UCFRep label ({error}). Copy it again."
            ) from error
        folder = action.replace("HandStandPushups", "HandstandPushups")
        yield Row(
            *finder.in_layout(f"UCF-101/{folder}/{file.stem}.avi"),
            origin=file.name,
            split=normalise_split(file.parent.name),
            count=len(bounds) - 1,
            cycles=tuple(itertools.pairwise(bounds)),
            start=start,
            end=end,
            action=folder,
            group=f"{folder}_{group}",
        )


def _quva(files: list[Path], finder: VideoFinder) -> Iterator[Row]:
    import numpy as np

    for file in files:
        try:
            ends = [int(end) for end in np.load(file)]
        except (ValueError, TypeError, EOFError) as error:
            raise PipelineError(f"{file} is not a QUVA label ({error}). Copy it again.") from error
        cycles = tuple(zip([0, *ends], ends, strict=False))
        yield Row(
            *finder.in_layout(f"videos/{file.stem}.mp4"),
            origin=file.name,
            split="test",
            count=len(cycles),
            cycles=cycles,
            first_cycle=cycles[1] if len(cycles) > 1 else None,  # The first has no stored start.
        )
