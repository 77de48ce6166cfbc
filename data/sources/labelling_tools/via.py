"""The VGG Image Annotator, version 3: its project file and its two CSV exports."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from data.errors import PipelineError, VideoError
from data.sources.annotations import Annotation
from data.sources.positions import parse_seconds
from data.sources.tables import LabelFile, Line
from data.sources.video_names import from_address

_COLUMNS = (
    "file_list",
    "metadata",
    "temporal_coordinates",
    "temporal_segment_start",
    "temporal_segment_end",
)
_AT_AN_ADDRESS = (2, 3)  # Files that were picked in the browser, or embedded, have only a name.
_UNNAMED = ("", "_DEFAULT", "default")


class _Attribute(msgspec.Struct):
    aname: str = ""
    options: dict[str, str] = {}


class _File(msgspec.Struct):
    fname: str = ""
    src: Any = ""
    loc: int = 1


class _View(msgspec.Struct):
    fid_list: list[str | int]


class _Metadata(msgspec.Struct):
    vid: str | int
    z: list[float] = []
    av: dict[str, Any] = {}


class _Project(msgspec.Struct):
    file: dict[str, _File]
    view: dict[str, _View]
    metadata: dict[str, _Metadata]
    attribute: dict[str, _Attribute] = {}


def read_project(name: str, document: Any) -> list[Annotation] | None:
    if not (isinstance(document, dict) and {"file", "view", "metadata"} <= document.keys()):
        return None
    project = msgspec.convert(document, _Project, strict=False)
    names = {
        id: str(file.src) if file.loc in _AT_AN_ADDRESS and file.src else file.fname
        for id, file in project.file.items()
    }
    views = {id: [names.get(str(f), "") for f in v.fid_list] for id, v in project.view.items()}
    return [
        *(_annotation(name, files, [], None) for files in views.values()),
        *(
            _annotation(f"{name}, {id}", views[str(m.vid)], m.z, _label(m.av, project.attribute))
            for id, m in project.metadata.items()
            if str(m.vid) in views  # A removed video leaves its segments behind.
        ),
    ]


def read_table(file: LabelFile) -> list[Annotation] | None:
    if not (table := file.table(_COLUMNS[:2], _COLUMNS)):
        return None
    # Only the full export has this line. Without it, an option is known by its id.
    attributes = {}
    if match := re.search(r"^# ATTRIBUTE = (\{.*\})", file.text, re.M):
        with suppress(msgspec.DecodeError):
            attributes = msgspec.json.decode(match[1], type=dict[str, _Attribute])
    return [_read_line(line, attributes) for line in table.lines({c: c for c in _COLUMNS})]


def _read_line(line: Line, attributes: dict[str, _Attribute]) -> Annotation:
    cells = line.cells
    try:
        files = msgspec.json.decode(cells.get("file_list", "[]"), type=list[str])
        values = msgspec.json.decode(cells.get("metadata", "{}"), type=dict[str, Any])
        times = msgspec.json.decode(cells.get("temporal_coordinates", "[]"), type=list[float])
    except msgspec.DecodeError as error:
        # Nothing says which video has lost a repetition.
        raise PipelineError(
            f"{line.origin} is not as VIA writes it ({error}). Export it again."
        ) from error
    if "temporal_segment_start" in cells or "temporal_segment_end" in cells:
        # The export of segments also holds the marks that lack one time or both.
        ends = [text for column in _COLUMNS[3:] if (text := cells.get(column, "")) != "undefined"]
        return _annotation(line.origin, files, ends, _label(values, attributes))
    return _annotation(line.origin, files, times, _label(values, attributes))


def _annotation(origin: str, files: list[str], times: list[Any], label: str | None) -> Annotation:
    video = from_address(files[0]) if files else ""
    if len(times) < 2:  # It describes the whole file, or a region of one frame.
        return Annotation(video, origin)
    try:
        if len(files) > 1 or len(times) > 2:
            raise VideoError("it is not one segment of one video")
        return Annotation(
            video, origin, (parse_seconds(str(times[0])), parse_seconds(str(times[1]))), label
        )
    except VideoError as error:
        return Annotation(video, origin, fault=str(error))


def _label(values: dict[str, Any], attributes: dict[str, _Attribute]) -> str | None:
    """The attribute called action, or else the first that is set: a segment's timeline."""
    named = {}
    for id, value in values.items():
        attribute = attributes.get(id, _Attribute(id))
        if str(value) not in _UNNAMED:
            named[attribute.aname.lower()] = attribute.options.get(str(value), str(value))
    return named.get("action") or next(iter(named.values()), None)
