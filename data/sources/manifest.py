"""Manifests, and the side files that add first cycles to any dataset."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from data import limits
from data.errors import PipelineError, VideoError
from data.sources.positions import (
    Range,
    lies_within,
    parse_number,
    parse_position,
    parse_range,
    parse_ranges,
    parse_whole,
)
from data.sources.rows import FIELDS, SPLITS, Dataset, Row, normalise_split
from data.sources.tables import Line, read_table
from data.support.console import log


def _parse_count(text: str) -> int:
    if (count := parse_whole(text)) > limits.COUNT:
        raise VideoError(f"{count} is past the limit of {limits.COUNT:,}")
    return count


def _parse_fps(text: str) -> float:
    frames, _, seconds = text.lower().removesuffix("fps").strip().partition("/")
    with suppress(VideoError, ZeroDivisionError):
        if fps := parse_number(frames) / parse_number(seconds or "1"):
            return fps
    raise VideoError(f"'{text}' is not a rate like 29.97 or 30000/1001")


_PARSERS: dict[str, Callable[[str], Any]] = {
    "split": normalise_split,
    "count": _parse_count,
    "cycles": parse_ranges,
    "first_cycle": parse_range,
    "start": parse_position,
    "end": parse_position,
    "action": str,
    "group": str,
    "fps": _parse_fps,
}


def read_manifest(path: Path, videos: Path | None = None) -> Dataset:
    table = read_table(path, ["video", *_PARSERS], "video")
    if table.ignored:
        log.info("%s: columns that are not used: %s.", path.name, ", ".join(table.ignored))
    folder = (videos or path.parent).absolute()
    written = [_as_posix(line.cells.get("video", "")) for line in table.lines]
    ids = _ids(written, folder)
    rows = [
        Row(ids[name] or line.origin, _find(folder, name), line.origin, **_fields(line))
        for name, line in zip(written, table.lines, strict=True)
    ]
    if unusual := {row.split for row in rows if row.split} - set(SPLITS):
        log.warning("%s: splits other than train, val and test: %s.", path.name, sorted(unusual))
    rows = _keep_in_one_split(rows, "the video", lambda row: os.path.normpath(row.path))
    rows = _keep_in_one_split(rows, "its group", lambda row: row.group)
    return Dataset(path.name, rows, fields=FIELDS & table.columns)


def with_first_cycles(rows: list[Row], path: Path) -> list[Row]:
    """Mark the first cycles that a side file gives, by a row's id, path, file name or stem."""
    called = defaultdict(list)
    for i, row in enumerate(rows):
        for name in {row.id, row.file_id, row.path.name, row.path.stem, row.group}:
            called[name].append(i)
    marked: dict[int, Range] = {}
    for line in read_table(path, ["video", "first_cycle"], "video").lines:
        fields = _fields(line)
        if "fault" in fields:
            raise PipelineError(f"{line.origin}: {fields['fault']}.")
        if not (cycle := fields.get("first_cycle")):
            continue
        name = _as_posix(line.cells.get("video", ""))
        found = called[name]
        if len(found) > 1:
            found = [i for i in found if lies_within(cycle, rows[i].start, rows[i].end)]
        if len({(rows[i].path, rows[i].start, rows[i].end) for i in found}) != 1:
            fits = ", ".join(rows[i].id for i in called[name][:5]) or "no video of the dataset"
            raise PipelineError(f"{line.origin}: '{name}' fits {fits}. Write one video's id.")
        if any(marked.setdefault(i, cycle) != cycle for i in found):
            raise PipelineError(f"{line.origin}: '{name}' has a first cycle already. Keep one.")
    if not marked:
        raise PipelineError(f"{path} marks nothing. It needs the columns video and first_cycle.")
    return [
        replace(row, first_cycle=marked[i], marked_aside=True) if i in marked else row
        for i, row in enumerate(rows)
    ]


def _fields(line: Line) -> dict[str, Any]:
    fields, fault = {}, line.fault or (None if "video" in line.cells else "it names no video")
    for column, text in line.cells.items():
        try:
            if column != "video" and text != "NA":  # R writes a blank so.
                fields[column] = _PARSERS[column](text)
        except VideoError as error:
            fault = fault or f"{column}: {error}"
    return fields | {"fault": fault} if fault else fields


def _as_posix(name: str) -> str:
    return posixpath.normpath(name.strip('"').replace("\\", "/")) if name else ""


def _find(folder: Path, name: str) -> Path:
    # A Mac writes accents apart from their letters, and a spreadsheet writes them joined.
    forms = () if name.isascii() else ("NFC", "NFD")
    others = (folder / unicodedata.normalize(form, name) for form in forms)  # type: ignore[arg-type]
    path = folder / name
    return path if not forms or os.path.exists(path) else next(filter(os.path.exists, others), path)  # noqa: PTH110


def _ids(names: list[str], folder: Path) -> dict[str, str]:
    """Map written paths to ids. Of one outside the folder, only what tells it apart is kept."""
    prefix = f"{posixpath.normpath(folder.as_posix())}/"
    ids = {name: name.removeprefix(prefix) for name in names}
    absolute = (n for n in ids.values() if n[:1] == "/" or (":" in n and PureWindowsPath(n).drive))
    outside = {name: PurePosixPath(name).parts for name in absolute}
    inside = set(ids.values()) - outside.keys()
    for depth in range(1, max(map(len, outside.values()), default=0) + 1):
        ids |= {name: "/".join(parts[-depth:]).lstrip("/") for name, parts in outside.items()}
        if len({ids[name] for name in outside} - inside) == len(outside):
            break
    return ids


def _keep_in_one_split(rows: list[Row], what: str, key: Callable[[Row], object]) -> list[Row]:
    """Fail every row on either side, since nothing says which of them is the mistake."""
    keys = [key(row) for row in rows]
    splits: defaultdict[object, dict[str, str]] = defaultdict(dict)
    for name, row in zip(keys, rows, strict=True):
        if name and row.split:
            splits[name].setdefault(row.split, row.origin.rpartition(", ")[2])
    checked = []
    for name, row in zip(keys, rows, strict=True):
        if len(splits[name]) > 1 and not row.fault:
            places = " and ".join(f"{split} ({line})" for split, line in splits[name].items())
            row = replace(row, fault=f"{what} is in more than one split: {places}")
        checked.append(row)
    return checked
