"""BORIS: its aggregated and its tabular events, as versions 7 to 10 export them."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from data.errors import VideoError
from data.sources.annotations import Annotation
from data.sources.positions import Seconds, parse_number, parse_seconds
from data.sources.tables import LabelFile, Line, Table
from data.sources.video_names import from_address
from data.support.console import log

_OFFSET = "Time offset (s)"
_COLUMNS = {
    "observation": ["Observation id"],
    "media": ["Media file name", "Media file path", "Media file"],
    "playlist": ["Source"],
    "durations": ["Media duration (s)"],
    "offset": [_OFFSET],
    "subject": ["Subject"],
    "behavior": ["Behavior"],
    "status": ["Status", "Behavior type"],
    "start": ["Start (s)", "Time"],
    "stop": ["Stop (s)"],
}
_NO_MEDIA = {"", "NA", "LIVE", "Not found"}


def read_table(file: LabelFile) -> list[Annotation] | None:
    headers = [header for spellings in _COLUMNS.values() for header in spellings]
    tables = [
        table
        for table in file.tables(["Behavior"], headers)
        if table.first(*_COLUMNS["start"]) and table.first(*_COLUMNS["media"], "Media duration (s)")
    ]
    if any(not table.first(_OFFSET) and _OFFSET not in dict(_title(table)) for table in tables):
        log.warning(
            "%s does not state its time offset, so none is subtracted. BORIS before 8.22.16 adds "
            "the observation's offset to these times. If that is not 0, add a column '%s'.",
            file.path.name,
            _OFFSET,
        )
    return [entry for table in tables for entry in _read_events(table)] if tables else None


def _title(table: Table) -> list[tuple[str, str]]:
    """Version 7's tabular export describes its one observation above the header."""
    return [(cells[0].strip(), cells[1].strip()) for cells in table.title if len(cells) > 1]


def _read_events(table: Table) -> Iterator[Annotation]:
    title = _title(table)
    above = {name: dict(title).get(_COLUMNS[name][0], "") for name in ("observation", "offset")}
    lines = table.lines({name: table.first(*headers) for name, headers in _COLUMNS.items()})
    lines = [replace(line, cells=above | line.cells) for line in lines]
    listed = {name for key, name in title if key == "Player #1"}
    media: defaultdict[str, set[str]] = defaultdict(listed.copy)
    for line in lines:
        media[line.cells["observation"]] |= {line.cells.get("media", "")} - _NO_MEDIA
    aggregated = table.first("Stop (s)")
    for line in lines if aggregated else _paired(lines):
        cells = line.cells
        layer = " in ".join(filter(None, [cells.get("subject"), cells["observation"]]))
        files, name = (
            _playlist(cells) or sorted(media[cells["observation"]]),
            cells.get("media", ""),
        )
        name = next(iter(files), "") if name in _NO_MEDIA else name
        try:
            if line.fault:
                raise VideoError(line.fault)
            if not cells.get("start") or not cells.get("stop"):
                raise VideoError("it lacks a start or a stop")
            start, stop = (parse_seconds(cells[key]).value for key in ("start", "stop"))
            name, begins = _playing(cells, files or [""], start)
            if start < begins:
                raise VideoError(f"it starts at {start:g} s, before its video")
            span = Seconds(start - begins), Seconds(stop - begins)
            yield Annotation(from_address(name), line.origin, span, cells.get("behavior"), layer)
        except VideoError as error:
            yield Annotation(from_address(name), line.origin, fault=str(error))


def _paired(lines: list[Line]) -> Iterator[Line]:
    """Join each START of a tabular export to its STOP."""
    started: dict[tuple[str | None, ...], Line] = {}
    for line in lines:
        key = tuple(map(line.cells.get, ("observation", "subject", "behavior")))
        status, stop = line.cells.get("status", "").upper(), {"stop": line.cells.get("start", "")}
        if status == "POINT":
            yield replace(line, cells=line.cells | stop)
        elif status == "START" and key not in started:
            started[key] = line
        elif status == "STOP" and key in started:
            first = started.pop(key)
            yield replace(first, cells=first.cells | stop, fault=first.fault or line.fault)
        else:
            yield replace(line, fault=f"its START and STOP events do not pair up at '{status}'")
    yield from (replace(line, fault="this START has no STOP") for line in started.values())


def _playing(cells: dict[str, str], files: list[str], time: float) -> tuple[str, float]:
    """The file that the first player shows at a time of the observation, and when it begins."""
    written = cells["offset"] or "0"
    offset = parse_number(written.removeprefix("-")) * (-1 if written.startswith("-") else 1)
    lengths = cells.get("durations", "").partition("|")[0].split(";")
    if len(files) != len(lengths) or (len(files) > 1 and not _playlist(cells)):
        raise VideoError(
            "its observation plays several files in a row, and the export lacks their lengths; "
            "export it from a current BORIS"
        )
    begins = list(itertools.accumulate(map(parse_number, lengths[:-1]), initial=offset))
    playing = max(bisect.bisect([round(begin, 6) for begin in begins], time) - 1, 0)
    return files[playing], round(begins[playing], 6)


def _playlist(cells: dict[str, str]) -> list[str]:
    match = re.match(r"player #1:([^|]+)", cells.get("playlist", ""), re.I)
    return [name.strip() for name in match[1].split(";")] if match else []
