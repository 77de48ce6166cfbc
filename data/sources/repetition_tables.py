"""Tables with one row for each repetition, and telling them from tables of segments."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from data.errors import PipelineError, VideoError
from data.sources.annotations import Annotation, with_annotations
from data.sources.positions import parse_whole
from data.sources.rows import Row
from data.sources.tables import Line, Table
from data.support.console import log

_WORDS = ("rep", "repetition", "cycle")
_NUMBERS = [
    f"{w}{e}" for w in _WORDS for e in ("", "_number", "_no", "_num", "_index", "_idx", "#")
]
_IDS = [f"{word}_id" for word in _WORDS]
_SECONDS = ("time", "s", "(s)", "sec", "seconds")
_VIDEO_FIELDS = ("split", "group", "fps", "first_cycle", "sets")

_VideoRows = list[tuple[Line, Row]]


def columns_in(table: Table) -> dict[str, str | None]:
    """The columns that show a row to be a repetition, such as `rep` or `rep_start`."""
    named = {"number": table.first(*_NUMBERS), "rep_id": table.first(*_IDS)}
    if table.first("start") and table.first("end"):
        return named
    if table.first("start", "end", "count", "reps", "repetitions"):
        return {}
    words = [*_WORDS, ""] if any(named.values()) else _WORDS
    for word, unit in itertools.product(words, ("", "frame", *_SECONDS)):
        ends = {end: table.first(f"{word}_{end}_{unit}") for end in ("start", "end")}
        if all(ends.values()):
            return named | ends
    return {}


def in_seconds(columns: Mapping[str, str]) -> bool:
    """Whether the start and end columns are in seconds, as `start_time` is."""
    return columns.get("end", "").rpartition("_")[2] in _SECONDS


def lists_repetitions(
    name: str, columns: Mapping[str, str], lines: list[Line], rows: list[Row]
) -> bool:
    if "cycles" in columns or not {"start", "end"} <= columns.keys():
        return False
    is_explicit = columns["start"] != "start" or any(
        "number" in line.cells or "rep_id" in line.cells for line in lines
    )
    if not is_explicit and columns.get("count") == "count":
        return False
    videos = _by_video(lines, rows)
    counts = [[row.count for _, row in video] for video in videos]
    if all(count is None for video in counts for count in video):
        if not is_explicit and len(videos) < len(rows):
            log.warning(
                "%s: each row is read as a segment. If each is one repetition, add a column "
                "'rep' that numbers them.",
                name,
            )
        return is_explicit
    # With a count, a row is a segment, unless the counts could as well number repetitions.
    numbered = all(video == list(range(1, len(video) + 1)) for video in counts)
    totals = is_explicit and all(set(video) - {None} == {len(video)} for video in counts)
    if len(videos) < len(rows) and (totals or (numbered and columns["count"] != "count")):
        raise PipelineError(
            f"{name}: a row could be a segment with its count, or one repetition. For segments, "
            "keep only the columns 'count', 'start' and 'end' of these; for repetitions, only "
            "'rep', 'start' and 'end'."
        )
    return False


def one_row_per_video(columns: Mapping[str, str], lines: list[Line], rows: list[Row]) -> list[Row]:
    """Join the rows of each video's repetitions into one row."""
    result, last = [], 0
    for video in _by_video(lines, rows):
        fields: dict[str, Any] = {"start": None, "end": None, "fault": None}
        for field in _VIDEO_FIELDS:
            values = {getattr(row, field) for _, row in video} - {None, ()}
            if len(values) > 1:
                fields["fault"] = f"its repetitions differ in {field}"
            fields[field] = min(values, key=str, default=getattr(Row, field))
        fields["draft"] = any(row.draft for _, row in video)
        fields["extra"] = {}
        for header in video[0][1].extra:  # A value that varies describes one repetition.
            values = {row.extra[header] for _, row in video} - {""}
            fields["extra"][header] = values.pop() if len(values) == 1 else ""
        whole = with_annotations(replace(video[0][1], **fields), list(_annotations(video)))
        try:
            last = _check_numbers(video, last)
        except VideoError as error:
            whole = replace(whole, fault=whole.fault or f"{columns['number']}: {error}")
        result.append(whole)
    return result


def _by_video(lines: list[Line], rows: list[Row]) -> list[_VideoRows]:
    videos, key = defaultdict(list), None
    for line, row in zip(lines, rows, strict=True):
        # A row without a name fails the video above it, whose count could otherwise be too low.
        key = (row.id, row.crop) if "video" in line.cells else key
        videos[key].append((line, row))
    return list(videos.values())


def _annotations(video: _VideoRows) -> Iterator[Annotation]:
    for line, row in video:
        entry = Annotation(row.id, row.origin, label=row.action, fault=row.fault)
        if row.start is not None and row.end is not None:
            yield replace(entry, span=(row.start, row.end))
        elif row.start is not None or row.end is not None or line.cells.get("number", "0") != "0":
            yield replace(entry, fault=row.fault or "a repetition needs a start and an end")
        else:
            yield entry


def _check_numbers(video: _VideoRows, last: int) -> int:
    """Check that a video's repetitions are numbered without gaps, and return the highest number.

    They start at 0 or 1, or follow `last`. Any other numbers are probably counts of segments.
    """
    numbers = {parse_whole(line.cells["number"]) for line, _ in video if "number" in line.cells}
    if not numbers:
        return last
    if min(numbers) not in (0, 1, last + 1) or max(numbers) - min(numbers) >= len(numbers):
        raise VideoError(
            "its numbers do not run 1, 2, 3; add the missing repetitions, or call the column "
            "'count' if it holds each segment's count"
        )
    return max(numbers)
