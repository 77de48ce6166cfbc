"""Choosing the manifest that takes a source's corrections, and making it where there is none."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from data.errors import PipelineError, UsageError
from data.sources import tables
from data.sources.editing.cells import Cells, as_written, cells_of
from data.sources.editing.manifest import LayoutError, OpenManifest
from data.sources.editing.sheet import Sheet, is_plain_manifest
from data.sources.escaping import escape_if_needed
from data.sources.manifest import ACCEPTED, ID_SUFFIX
from data.sources.positions import Seconds, format_ranges
from data.sources.reading import AnyPath, read_source
from data.sources.rows import REPAIRABLE, Dataset, Row
from data.support import outputs
from data.support.console import log

Duration = Callable[[Path], float]

_HEADER = ["video", "split", "count", "cycles", "action", "group", "draft", ID_SUFFIX, ACCEPTED]


def manifest_for(
    source: AnyPath,
    out: AnyPath | None,
    duration: Duration,
    videos: Path | None = None,
    first_cycles: Path | None = None,
    fps: float | None = None,
) -> OpenManifest:
    """A plain manifest is edited in place. Any other source is only read."""
    origin, path = (Path(name).expanduser().absolute() for name in (source, out or source))
    if (
        origin.suffix.lower() in tables.SUFFIXES
        and origin.is_file()
        and path.resolve() == origin.resolve()
    ):
        with suppress(LayoutError):
            return OpenManifest(origin, videos, first_cycles, fps)
    dataset = read_source(source, videos, first_cycles).with_fps(fps)
    origin, plain = dataset.location, is_plain_manifest(dataset)
    if not out:
        path = Path(f"{origin.name if origin.is_dir() else origin.stem}.labels.csv").absolute()
    if path.suffix.lower() not in tables.SUFFIXES:
        raise UsageError(f"A manifest is a table, so name it .csv, .tsv or .xlsx, not {path.name}.")
    if path.exists():
        _add_new_videos(path, dataset, duration)
    elif plain and not videos and path.with_stem(origin.stem) == origin:
        with outputs.writing(path) as temporary:  # Beside it, a copy reads the same.
            shutil.copyfile(origin, temporary)
    else:
        with outputs.writing(path) as temporary:
            _start(temporary)
            _add_rows(temporary, dataset.rows, dataset, duration)
    return OpenManifest(path, None, first_cycles if plain else None, fps)


def _start(path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook()
        book.worksheets[0].append(_HEADER)
        book.save(path)
    else:
        separator = "," if path.suffix.lower() == ".csv" else "\t"
        path.write_bytes(f"{separator.join(_HEADER)}\r\n".encode("utf-8-sig"))


def _add_new_videos(path: Path, dataset: Dataset, duration: Duration) -> None:
    earlier = read_source(path)
    listed = {os.path.realpath(row.path) for row in earlier.rows}
    new = [row for row in dataset.rows if os.path.realpath(row.path) not in listed]
    if len(new) == len(dataset.rows) or not is_plain_manifest(earlier):
        raise PipelineError(
            f"{path} exists, and is no manifest of these videos with a row for each. "
            "Give --out another path."
        )
    log.info("Going on with %s, whose labels stand.", path.name)
    if new:
        _add_rows(path, new, dataset, duration)


def _add_rows(path: Path, rows: list[Row], dataset: Dataset, duration: Duration) -> None:
    sheet = Sheet(path, path.read_bytes())
    for row in rows:
        if row.fault:
            log.warning("%s: its labels are left out. %s", row.id, row.explain(row.fault))
            row = replace(row, count=None, cycles=(), sets=())
        faults = {*REPAIRABLE, "splits"} if dataset.benchmark else row.accepted_faults
        cells = _cells(_in_the_file(row, duration)) | {ACCEPTED: " ".join(sorted(faults))}
        name = {"video": _name(row.path, path.parent, sheet.takes_exact_text)}
        sheet.add_row(name | as_written(cells, sheet.takes_exact_text))
    sheet.save()


def _name(video: Path, folder: Path, exact: bool) -> str:
    name = (video.relative_to(folder) if video.is_relative_to(folder) else video).as_posix()
    if exact and not (name[0] == "/" and name.isprintable()):
        return escape_if_needed(name)
    return name if outputs.inert(name) == name else f"./{name}"


def _cells(row: Row) -> Cells:
    first_cycle = format_ranges([row.first_cycle] if row.first_cycle else [])
    others: dict[str, Any] = {"split": row.split, "group": row.group, "first_cycle": first_cycle}
    others |= {"start": row.start, "end": row.end, "fps": row.fps and f"{row.fps} fps"}
    return cells_of(row) | {name: str(value) for name, value in others.items() if value is not None}


def _in_the_file(row: Row, duration: Duration) -> Row:
    """Where a file holds only an excerpt, count its labels' seconds from the excerpt's start."""
    excerpt = row.excerpt
    if not (excerpt and row.path.exists()):
        return row
    try:
        if not (excerpt.certain or excerpt.is_all_of(duration(row.path))):
            return row
    except PipelineError:  # The page says what is wrong with the video.
        return row

    def moved(position: Any) -> Any:
        is_time = isinstance(position, Seconds)
        return Seconds(max(position.value - excerpt.start, 0)) if is_time else position

    first = row.first_cycle and (moved(row.first_cycle[0]), moved(row.first_cycle[1]))
    return replace(row, start=moved(row.start), end=moved(row.end), first_cycle=first)
