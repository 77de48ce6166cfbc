"""Label Studio: its JSON, JSON-MIN and CSV exports, of timeline labels or of labels on audio."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import msgspec

from data.errors import VideoError
from data.sources.annotations import Annotation
from data.sources.folders import names_a_video
from data.sources.positions import Range, Seconds, parse_count, parse_fps, parse_seconds
from data.sources.tables import LabelFile, spelling
from data.sources.video_names import from_address

# The server puts eight random digits before the name of a file that is uploaded to it.
_UPLOAD = re.compile(r"(?:^|.*/)upload/(?:\d+/)?((?:[0-9a-f]{8}-)?([^/]+))")
_COUNTS = ("count", "reps", "repetitions")
_RATES = ("fps", "framerate")
_DEFAULT_RATE = 24  # It counts frames at this rate, unless its Video tag has a frameRate.


class _Frames(msgspec.Struct):
    start: int | None = None
    end: int | None = None


class _Value(msgspec.Struct):
    ranges: list[_Frames] = []
    timelinelabels: list[str] = []
    start: Any = None
    end: Any = None
    labels: list[str] = []
    number: float | None = None


class _Result(msgspec.Struct):
    from_name: str = ""
    value: dict[str, Any] = {}


class _Submission(msgspec.Struct):
    result: list[_Result] = []
    id: Any = None
    was_cancelled: bool | None = None
    skipped: bool | None = None
    ground_truth: bool | None = None


class _Task(msgspec.Struct):
    """Its `predictions` and `drafts` are unchecked, and are not read."""

    data: dict[str, Any]
    id: Any = None
    annotations: list[_Submission] = []


def read_tasks(name: str, document: Any) -> list[Annotation] | None:
    records = document if isinstance(document, list) else [document]
    if not all(isinstance(record, dict) for record in records):
        return None
    if all(isinstance(record.get("data"), dict) for record in records):
        tasks = msgspec.convert(records, list[_Task])
    elif all("annotation_id" in record for record in records):
        tasks = list(map(_unflattened, records))
    else:
        return None
    origins = (f"{name}, task {task.id or i}" for i, task in enumerate(tasks, start=1))
    return _read(list(zip(origins, tasks, strict=True)))


def read_table(file: LabelFile) -> list[Annotation] | None:
    if not (table := file.table(["annotation_id", "annotator", "lead_time"])):
        return None
    tasks = []
    for line in table.lines({header: header for header in table.header}):
        record: dict[str, Any] = dict(line.cells)
        for header, cell in line.cells.items():
            if cell.startswith("[{"):
                record[header] = msgspec.json.decode(cell)
        tasks.append((line.origin, _unflattened(record)))
    # An export of other things, to which someone added columns, is a manifest.
    results = any(annotation.result for _, task in tasks for annotation in task.annotations)
    return _read(tasks) if results else None


def _unflattened(record: dict[str, Any]) -> _Task:
    """JSON-MIN and CSV have a record for each annotation, with results beside the task's data."""
    results = [
        _Result(name, value)
        for name, values in record.items()
        if isinstance(values, list) and name != "history"
        for value in values
        if isinstance(value, dict)
    ]
    id = record.get("annotation_id")
    return _Task(record, record.get("id"), [_Submission(results, id)] if id or results else [])


def _read(tasks: list[tuple[str, _Task]]) -> list[Annotation]:
    entries = [entry for origin, task in tasks for entry in _read_task(origin, task)]
    uploads = {m.video: match for m in entries if (match := _UPLOAD.fullmatch(m.video))}
    uses = Counter(match[2] for match in uploads.values())
    names = {video: match[2 if uses[match[2]] == 1 else 1] for video, match in uploads.items()}
    return [
        replace(entry, video=names[entry.video], alias=uploads[entry.video][1])
        if entry.video in names
        else entry
        for entry in entries
    ]


def _read_task(origin: str, task: _Task) -> Iterator[Annotation]:
    names = {key: _path(value) for key, value in task.data.items() if isinstance(value, str)}
    videos = set(filter(names_a_video, names.values()))
    video = names["video"] if names.get("video") in videos else min(videos, default="")
    yield Annotation(video, origin)
    done = [a for a in task.annotations if not (a.was_cancelled or a.skipped)]
    try:
        if len(videos) > 1 and names.get("video") not in videos:
            raise VideoError("its task shows several videos; call the labelled one 'video'")
        rates = [value for key, value in task.data.items() if spelling(key) in _RATES and value]
        rate = parse_fps(str(rates[0])) if rates else None
        for i, annotation in enumerate([a for a in done if a.ground_truth] or done, start=1):
            layer = f"annotation {annotation.id or i} of task {task.id}"
            blank = Annotation(video, origin, layer=layer, row_fields={"tool_fps": _DEFAULT_RATE})
            yield blank
            for result in annotation.result:
                yield from _read_result(result, blank, rate)
    except (VideoError, msgspec.ValidationError) as error:
        yield Annotation(video, origin, fault=str(error))


def _read_result(result: _Result, blank: Annotation, rate: float | None) -> Iterator[Annotation]:
    value = msgspec.convert(result.value, _Value, strict=False)
    if value.number is not None and spelling(result.from_name) in _COUNTS:
        yield replace(blank, count=parse_count(str(value.number)))
    # A choice or a comment on a region repeats that region's ends, without labels.
    if not {"labels", "timelinelabels"} & result.value.keys():
        return
    label = " + ".join(value.timelinelabels or value.labels) or None
    for frames in value.ranges:
        yield replace(blank, span=_span(frames, rate), label=label)
    if value.start is not None and "text" not in result.value:
        span = parse_seconds(str(value.start)), parse_seconds(str(value.end))
        yield replace(blank, span=span, label=label)


def _span(frames: _Frames, rate: float | None) -> Range:
    """Frames count from 1, and a range includes its last. One of a single frame is a click."""
    if frames.start is None or frames.end is None:
        raise VideoError("one of its ranges lacks an end")
    first = max(frames.start - 1, 0)
    last = first if frames.end == frames.start else frames.end
    return (Seconds(first / rate), Seconds(last / rate)) if rate else (first, last)


def _path(address: str) -> str:
    if match := re.search(r"/data/local-files/?\?d=([^&]+)", address):
        return from_address(f"local:/{unquote(match[1])}")
    if match := re.search(r"[?&]fileuri=([^&]+)", address):  # A link into cloud storage.
        with suppress(ValueError):
            address = base64.urlsafe_b64decode(unquote(match[1])).decode()
    return from_address(f"local:{address}" if address.startswith("/data/upload/") else address)
