"""The public benchmarks, recognised from their folders as their authors ship them."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from data import defaults
from data.errors import PipelineError, VideoError
from data.sources.folders import find_videos
from data.sources.positions import Seconds, parse_number, parse_whole
from data.sources.rows import FIELDS, Dataset, Excerpt, Row, normalise_split
from data.sources.tables import read_table

_MOST_BOUNDS = 1000
# RepCount-A spells its ten classes in sixteen ways.
_SPELLINGS = {
    "benchpressing": "bench_pressing",
    "frontraise": "front_raise",
    "jumpjacks": "jump_jack",
    "pullups": "pull_up",
    "pushups": "push_up",
    "squant": "squat",
}


class _Shelf:
    """Finds a benchmark's videos: where its layout has them, or else anywhere by name."""

    def __init__(self, source: Path, videos: Path | None, suffixes: Collection[str]) -> None:
        self.source, self.root, self.suffixes = source, videos or source, suffixes

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in find_videos(self.root, self.suffixes).videos:
            if path.parent.name != "annotations":
                found.setdefault(path.stem, []).append(path)
        return found

    def locate(self, expected: str, *other_stems: str) -> tuple[str, Path]:
        """Return a video's id and path. For a missing one, these say where it belongs."""
        path = self.root / expected
        stem = next((s for s in (path.stem, *other_stems) if s in self._by_name), None)
        if stem is None:
            return expected, path
        namesakes = self._by_name[stem]
        path = max(
            namesakes, key=lambda p: (p.parent.name == path.parent.name, p.name == path.name)
        )
        inside = path.is_relative_to(self.source)
        return path.relative_to(self.source).as_posix() if inside else expected, path


def read_benchmark(folder: Path, videos: Path | None, suffixes: Collection[str]) -> Dataset | None:
    """Return None if the folder is no benchmark's."""
    shelf, labels = _Shelf(folder, videos, suffixes), defaults.LABELS

    def tables(pattern: str) -> dict[str, Path]:
        found = [*folder.glob("*.csv"), *folder.glob("annotation*/*.csv")]
        named = ((re.fullmatch(pattern, path.name, re.I), path) for path in sorted(found))
        return {match[1].lower(): path for match, path in named if match}

    regular = tables(r"(train|valid|test)\.csv")
    if regular := {split: path for split, path in regular.items() if _has_bounds(path)}:
        rows = _repcount(regular, shelf, open_set=False)
    elif found := tables(r"new_(train|valid|test)\.csv"):
        rows, labels = _repcount(found, shelf, open_set=True), "open-set"
    elif found := tables(r"countix(?:_?av)?_(train|val|test)\.csv"):
        rows = _countix(found, shelf)
    elif files := sorted(folder.glob("annotations/*/[!.]*.mat")):
        rows = _ucfrep(files, shelf)
    elif files := sorted(folder.glob("annotations/[!.]*.npy")):
        rows = _quva(files, shelf)
    else:
        return None
    return Dataset(folder.name, list(rows), benchmark=True, labels=labels, fields=FIELDS)


def _has_bounds(table: Path) -> bool:
    """Tell RepCount-A's train.csv from anyone else's."""
    with table.open("rb") as stream:
        return bool(re.search(rb"\bL1\W+L2\b", stream.read(4096)))


def _repcount(tables: dict[str, Path], shelf: _Shelf, open_set: bool) -> Iterator[Row]:
    marks = [f"L{i}" for i in range(1, _MOST_BOUNDS)]
    for split, table in tables.items():
        for line in read_table(table, ["name", "type", "count", *marks], "name").lines:
            cells, file = line.cells, line.cells.get("name", "")
            name, path = shelf.locate(f"video/{split}/{file}")
            if open_set and not path.is_relative_to(shelf.source):
                # The video keeps the id that it has in the regular protocol.
                name = f"video/{path.parent.name}/{file}" if path.exists() else file
            action = cells.get("type")
            try:
                bounds = [parse_whole(text) for mark, text in cells.items() if mark[0] == "L"]
                count = parse_whole(cells["count"]) if "count" in cells else None
            except VideoError as error:
                yield Row(name, path, line.origin, normalise_split(split), fault=str(error))
                continue
            yield Row(
                name,
                path,
                line.origin,
                normalise_split(split),
                count,
                cycles=tuple(zip(bounds[::2], bounds[1::2], strict=False)),
                action=_SPELLINGS.get(action or "", action),
            )


def _countix(tables: dict[str, Path], shelf: _Shelf) -> Iterator[Row]:
    times = ["kinetics_start", "kinetics_end", "repetition_start", "repetition_end"]
    for split, table in tables.items():
        for line in read_table(table, ["video_id", "class", "count", *times], "video_id").lines:
            video = line.cells.get("video_id", "")
            try:
                first, last, start, end = (parse_number(line.cells.get(t, "")) for t in times)
                count = parse_whole(line.cells.get("count", ""))
            except VideoError as error:
                yield Row(video, shelf.root / video, line.origin, split, fault=str(error))
                continue
            cut = f"{video}_{first:06.0f}_{last:06.0f}"
            name, path = shelf.locate(f"{cut}.mp4", video)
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


def _ucfrep(files: list[Path], shelf: _Shelf) -> Iterator[Row]:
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
            *shelf.locate(f"UCF-101/{folder}/{file.stem}.avi"),
            origin=file.name,
            split=normalise_split(file.parent.name),
            count=len(bounds) - 1,
            cycles=tuple(itertools.pairwise(bounds)),
            start=start,
            end=end,
            action=folder,
            group=f"{folder}_{group}",
        )


def _quva(files: list[Path], shelf: _Shelf) -> Iterator[Row]:
    import numpy as np

    for file in files:
        try:
            ends = [int(end) for end in np.load(file)]
        except (ValueError, TypeError, EOFError) as error:
            raise PipelineError(f"{file} is not a QUVA label ({error}). Copy it again.") from error
        cycles = tuple(zip([0, *ends], ends, strict=False))
        yield Row(
            *shelf.locate(f"videos/{file.stem}.mp4"),
            origin=file.name,
            split="test",
            count=len(cycles),
            cycles=cycles,
            first_cycle=cycles[1] if len(cycles) > 1 else None,  # The first has no stored start.
        )
