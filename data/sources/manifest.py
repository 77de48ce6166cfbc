"""Manifests: tables with a row for each video or segment, or for each repetition."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from data.errors import VideoError
from data.records import group_key
from data.sources import repetition_tables
from data.sources.escaping import is_escaped, unescape, unescape_path
from data.sources.positions import (
    Range,
    parse_count,
    parse_crop,
    parse_fps,
    parse_position,
    parse_range,
    parse_ranges,
    parse_seconds,
    parse_sets,
    parse_yes_or_no,
)
from data.sources.rows import PROPOSED, Dataset, Row, normalise_split
from data.sources.tables import LabelFile, Line, Table, spelling
from data.sources.video_names import as_posix, find_file, ids_of
from data.sources.workbooks import with_plain_date
from data.support.console import log

# The columns that our writer adds. Only a manifest that has them reads `[=a]` as `=a`.
ID_SUFFIX, ACCEPTED, CHECKSUM = "id_suffix", "accepted_faults", "checksum_"

_Parsers = dict[str, Callable[[str], Any]]
PARSERS: _Parsers = {
    "split": normalise_split,
    "count": parse_count,
    "cycles": parse_ranges,
    "sets": parse_sets,
    "first_cycle": parse_range,
    PROPOSED: parse_range,
    "start": parse_position,
    "end": parse_position,
    "crop": parse_crop,
    "action": str,
    "group": str,
    "draft": parse_yes_or_no,
    "fps": parse_fps,
}
_ESCAPED_PARSERS: _Parsers = {
    "split": lambda cell: unescape(cell, normalise_split),
    "action": unescape,
    "group": unescape,
    ID_SUFFIX: unescape,
    ACCEPTED: lambda text: frozenset(re.findall(r"\w+", text.lower())),
}
_BOUND = re.compile(r"l(\d+)")


def manifest_table(file: LabelFile) -> Table | None:
    known = ["reps", *PARSERS]
    return file.table(["video"], known) or file.table(["name", "L1", "L2"], known)


def read_manifest(file: LabelFile, folder: Path) -> Dataset | None:
    """Return None if the file has no such table. Its paths are relative to `folder`."""
    if not (table := manifest_table(file)):
        return None
    name, columns = file.path.name, columns_of(table)
    has_escapes = ID_SUFFIX in columns
    others = table.others(columns.values()).items()
    extra = {header: i for header, i in others if not (has_escapes and header.startswith(CHECKSUM))}
    if extra:
        log.info("%s: read as your own columns, and not as labels: %s.", name, ", ".join(extra))
    lines = table.lines(columns, extra)
    rows = _rows(lines, folder, columns)
    fields = frozenset(PARSERS.keys() & columns.keys()) - {"start", "end", "crop", "draft"}
    if "L1" in columns or repetition_tables.lists_repetitions(name, columns, lines, rows):
        fields |= {"cycles"}
        rows = (
            rows if "L1" in columns else repetition_tables.one_row_per_video(columns, lines, rows)
        )
    # If a video or a group is in two splits, all its rows fail, since any could be the mistake.
    for i, fault in enumerate(split_faults(rows, lambda row: os.path.normpath(row.path))):
        if fault and not rows[i].fault and "splits" not in rows[i].accepted_faults:
            rows[i] = replace(rows[i], fault=fault)
    is_editable = "cycles" in columns or "cycles" not in fields
    fields |= {"count"} if "cycles" in fields else set()
    return Dataset(name, rows, fields=fields, is_editable=is_editable)


def bound_columns(table: Table) -> dict[str, str]:
    """RepCount's L1, L2, ...: the start and the end of each cycle in turn."""
    numbers = (match[1] for header in table.header if (match := _BOUND.fullmatch(spelling(header))))
    return {f"L{int(number)}": f"L{number}" for number in numbers}


def cycles_from_bounds(cells: dict[str, str]) -> tuple[Range, ...]:
    bounds = {
        int(name[1:]): text for name, text in cells.items() if name[0] == "L" and text != "NA"
    }
    cycles = []
    for first in sorted({number - 1 + number % 2 for number in bounds}):
        try:
            cycles.append((parse_position(bounds[first]), parse_position(bounds[first + 1])))
        except KeyError:
            raise VideoError(f"of L{first} and L{first + 1}, one is blank") from None
        except VideoError as error:
            raise VideoError(f"L{first} or L{first + 1}: {error}") from None
    return tuple(cycles)


def columns_of(table: Table) -> dict[str, str]:
    """The header of each column to read. An alias is read only if the usual name is absent."""
    columns = {name: table.first(name) for name in PARSERS}
    columns["video"] = table.first("video", "name")
    columns["count"] = table.first("count", "reps", "repetitions")
    if table.first(ID_SUFFIX) and table.first(ACCEPTED):
        columns |= {ID_SUFFIX: ID_SUFFIX, ACCEPTED: ACCEPTED}
    if not columns["cycles"] and table.first("L1") and table.first("L2"):
        columns |= bound_columns(table) | {"action": table.first("action", "type")}
    elif not columns["cycles"]:
        columns |= repetition_tables.columns_in(table)
    return {name: header for name, header in columns.items() if header}


def _rows(lines: list[Line], folder: Path, columns: Mapping[str, str]) -> list[Row]:
    parsers = dict(PARSERS)
    if repetition_tables.in_seconds(columns):
        parsers |= {"start": parse_seconds, "end": parse_seconds}
    if has_escapes := ID_SUFFIX in columns:
        parsers |= _ESCAPED_PARSERS
    cells = [line.cells.get("video", "") for line in lines]
    escaped = {cell: unescape_path(cell) for cell in cells if has_escapes and is_escaped(cell)}
    names = [escaped.get(cell) or as_posix(cell) for cell in cells]
    ids = ids_of(names, folder) | {name: name for name in escaped.values()}
    fields = (_fields(line, parsers, bounds="L1" in columns) for line in lines)
    return [
        Row(
            id := ids[name] or line.origin,
            find_file(folder, name),
            line.origin,
            file_id=id,
            **values,
        )
        for name, line, values in zip(names, lines, fields, strict=True)
    ]


def _fields(line: Line, parsers: _Parsers, bounds: bool) -> dict[str, Any]:
    read = unescape if ID_SUFFIX in parsers else str
    extra = {read(header): with_plain_date(read(text)) for header, text in line.extra.items()}
    fields: dict[str, Any] = {"extra": extra}
    fault = line.fault or (None if "video" in line.cells else "it names no video")
    for column, text in line.cells.items():
        try:
            if column in parsers and text != "NA":  # This is how R writes a blank.
                fields[column] = parsers[column](text)
        except VideoError as error:
            fault = fault or f"{column}: {error}"
    try:
        if bounds:
            fields["cycles"] = cycles_from_bounds(line.cells)
    except VideoError as error:
        fault = fault or str(error)
    return fields | {"fault": fault} if fault else fields


def split_faults(rows: list[Row], file_of: Callable[[Row], str]) -> list[str | None]:
    """For each row, a message if its video or its group is in more than one split."""
    keys = [{"the video": file_of(row), "its group": group_key(row.group or "")} for row in rows]
    places: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for row, values in zip(rows, keys, strict=True):
        for what, name in values.items():
            if name and row.split:
                line = row.origin.rpartition(", ")[2]
                places[what, name].setdefault(row.split, f"{row.split} ({line})")
    faults = {
        key: f"{key[0]} is in more than one split: {' and '.join(splits.values())}"
        for key, splits in places.items()
        if len(splits) > 1
    }
    return [next((faults[key] for key in values.items() if key in faults), None) for values in keys]
