"""The one writer of manifests. What it writes reads back as the same rows."""

import csv
import io
import itertools
import math
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from data.errors import PipelineError, UsageError
from data.records import Listed, Video
from data.sources.escaping import escape, escape_if_needed, is_escaped
from data.sources.manifest import ACCEPTED, CHECKSUM, ID_SUFFIX, PARSERS, split_faults
from data.sources.placement import first_usable, has_frames_for
from data.sources.positions import format_ranges, format_sets
from data.sources.rows import PROPOSED, Row, normalise_split
from data.sources.table_checksums import add_checksum, is_unchanged
from data.sources.tables import SEPARATOR_OF, SUFFIXES
from data.sources.video_names import as_posix
from data.support import outputs
from data.timeline import Timeline

LabelText = dict[str, str]  # The labels that a review edits, by column, in a canonical form.

_HEADER = [
    *("video", "split", "count", "cycles", "sets", "first_cycle", "start", "end", "crop"),
    *("action", "group", "draft", PROPOSED, "fps", ID_SUFFIX, ACCEPTED),
]
_LONGEST_CELL = 32_767  # in a workbook
_POSITION = r"\d+(?:(?:\.\d+)?s)?"
_ID = re.compile(
    rf"(?P<file>.+?)(?:@(?P<start>{_POSITION})-(?P<end>{_POSITION})?)?"
    r"(?:#(?P<crop>\d+,\d+,[1-9]\d*,[1-9]\d*))?(?:~\d+)*",
    re.S,
)


def write_manifest(
    path: Path, records: Iterable[Listed], files: Mapping[str, Path] | None = None
) -> None:
    """Write .csv, .tsv or .xlsx, by the suffix. Whatever is at `path` is replaced.

    A record whose id is in `files` is named by that file's path, and any other by its id.
    Records may share an id, as the crops of one video do.
    """
    rows = []
    for record in records:
        file = files.get(record.id) if files else None
        row = _row_of(record)
        rows.append(named_by_path(replace(row, path=file), path.parent) if file else row)
    write_rows(path, _accepting_shared_splits(rows))


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    check_manifest_name(path)
    cells = [row_cells(row) for row in rows]
    header = list(dict.fromkeys(itertools.chain(_HEADER, *cells)))
    table = [header, *([row.get(column, "") for column in header] for row in cells)]
    separator = SEPARATOR_OF.get(path.suffix.lower())
    with outputs.writing(path) as temporary:
        temporary.write_bytes(_as_text(table, separator) if separator else _as_workbook(table))
        add_checksum(temporary, CHECKSUM)


def check_manifest_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"A manifest is a table, so name it .csv, .tsv or .xlsx, not {path}.")


def is_manifest_of_ours(path: Path) -> bool:
    """Whether any release wrote this file, and nobody has changed it since."""
    return is_unchanged(path, CHECKSUM)


def named_by_path(row: Row, folder: Path) -> Row:
    """Name a row by its file's path from a folder, or by its whole path if they share no folder."""
    file, folder = row.path.parent.resolve() / row.path.name, folder.resolve()
    related = len(folder.parts) == 1 or file.parts[:2] == folder.parts[:2]
    name = Path(os.path.relpath(file, folder) if related else file).as_posix()
    return replace(row, id=name, file_id=name, id_suffix=None)


def label_text(row: Row) -> LabelText:
    return {
        "count": "" if row.count is None else str(row.count),
        "cycles": format_ranges(row.cycles),
        "sets": format_sets(row.sets),
        "crop": f"[{','.join(map(str, row.crop))}]" if row.crop else "",
        "draft": "yes" if row.draft else "",
        "action": row.action or "",
    }


def with_label_text(row: Row, text: Mapping[str, str]) -> Row:
    """Undo `label_text`. A blank gives the field's default."""
    return replace(row, **{n: PARSERS[n](t) if t else getattr(Row, n) for n, t in text.items()})


def safe_text(cells: Mapping[str, str], escapes: bool) -> dict[str, str]:
    """Make users' text safe in a spreadsheet. With `escapes`, `[=a]` is read back as `=a`."""
    texts = {name: text for name in ("action", "group") if (text := cells.get(name))}
    for name, text in {} if escapes else texts.items():
        if outputs.quote_formula(text) != text or not text.isprintable() or text == "NA":
            raise PipelineError(
                f"'{text}' would be read as a formula or a blank. Start the {name} with a word."
            )
    return {**cells, **{name: escape_if_needed(text) for name, text in texts.items() if escapes}}


def row_cells(row: Row, escapes: bool = True) -> dict[str, str]:
    """All of a row's cells, by their columns."""
    cells = safe_text(label_text(row) | {"group": row.group or ""}, escapes)
    cells["video"] = _video_cell(row, escapes)
    if row.split:
        as_read = normalise_split(row.split) == row.split
        cells["split"] = escape_if_needed(row.split) if as_read else escape(row.split)
    for name in ("first_cycle", PROPOSED):
        cells[name] = format_ranges([cycle] if (cycle := getattr(row, name)) else [])
    cells |= {end: str(at) for end in ("start", "end") if (at := getattr(row, end)) is not None}
    cells["fps"] = f"{str(row.fps).removesuffix('.0')} fps" if row.fps else ""
    if row.id_suffix is not None and (cells["video"] != row.id or "start" in cells or row.crop):
        cells[ID_SUFFIX] = escape(row.id_suffix)
    cells[ACCEPTED] = " ".join(sorted(row.accepted_faults))
    return {
        _escape_formula(header): _escape_formula(text) for header, text in row.extra.items()
    } | cells


def _video_cell(row: Row, escapes: bool) -> str:
    name = row.file_id
    if not escapes:
        return name if outputs.quote_formula(name) == name else f"./{name}"
    # Outside brackets, a path is tidied, and an absolute one is shortened in the id.
    if as_posix(name) != name or ":" in name:
        return escape(name)
    is_path = row.id_suffix is None and name.startswith(("/", "../"))
    return _escape_formula(name) if is_path else escape_if_needed(name)


def _escape_formula(text: str) -> str:
    """Escape only what could be a formula, or be read as an escape."""
    plain = outputs.quote_formula(text) == text and text.isprintable() and ";" not in text
    return text if plain and not is_escaped(text) else escape(text)


def _row_of(record: Listed) -> Row:
    match = _ID.fullmatch(record.id)
    parts = match.groupdict("") if match else {"file": ""}
    file = parts.pop("file")
    row = Row(record.id, Path(), split=record.split, file_id=file, id_suffix=record.id[len(file) :])
    if not isinstance(record, Video):
        return with_label_text(row, parts)
    labels, whole = record.labels, record.n_frames == record.timeline.n_frames
    if parts.get("start") or not whole:
        row = replace(row, start=record.start, end=record.end)
    # The first cycle is left blank if it follows from the cycles, so that it changes with them.
    # An empty range means that there is none.
    if not labels.proposed_cycle and labels.first_cycle != first_usable(labels.cycles):
        row = replace(row, first_cycle=labels.first_cycle or (record.start, record.start))
    return replace(
        row,
        count=labels.count,
        cycles=labels.cycles,
        sets=tuple((one.start, one.end, one.name) for one in labels.sets),
        proposed_cycle=labels.proposed_cycle,
        crop=record.crop,
        action=labels.action,
        group=labels.group,
        draft=labels.draft,
        fps=record.filmed_fps or _exact_rate(record.timeline),
        accepted_faults=frozenset(_faults(record)),
    )


def _exact_rate(timeline: Timeline) -> float:
    """The rate with the fewest digits from which exactly this timeline is rebuilt."""
    frames, duration = timeline.n_frames, timeline.duration
    rate = frames / duration
    rates = [float(f"{rate:.{digits}g}") for digits in range(6, 10)]
    if duration != round(duration, 6):  # A video file's is rounded, and needs no exact rate.
        rates += rate, math.nextafter(rate, 0), math.nextafter(rate, math.inf)
    return next((one for one in rates if frames / one == duration), rates[0])


def _faults(video: Video) -> Iterator[str]:
    """The faults in a video's labels, which its manifest row must list in order to be read."""
    count, cycles = video.labels.count, video.labels.cycles
    if cycles and count not in (None, len(cycles)):
        yield "count"
    unmarked = first_usable(cycles) and not video.labels.first_cycle
    if unmarked or any(first == last for first, last in cycles):
        yield "empty"
    if any(other[0] < one[1] for one, other in itertools.pairwise(cycles)):
        yield "overlap"
    if not has_frames_for(len(cycles) if count is None else count, cycles, video.n_frames):
        yield "short"


def _accepting_shared_splits(rows: list[Row]) -> list[Row]:
    """A store may hold a video or a group in two splits, and its manifest must still be read."""
    faults = split_faults(rows, lambda row: posixpath.normpath(row.file_id))
    return [
        replace(row, accepted_faults=row.accepted_faults | {"splits"}) if fault else row
        for row, fault in zip(rows, faults, strict=True)
    ]


def _as_text(table: list[list[str]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [[*table[0], CHECKSUM], *([*row, ""] for row in table[1:])]
    )
    return text.getvalue().encode("utf-8-sig")  # Excel takes only this for UTF-8.


def _as_workbook(table: list[list[str]]) -> bytes:
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    for number, row in enumerate(table, start=1):
        if max(map(len, row)) > _LONGEST_CELL:
            raise PipelineError(f"{row[0]} has more cycles than a cell holds. Write a .csv file.")
        for column, text in enumerate(row, start=1):
            cell = sheet.cell(number, column, int(text) if text.isdecimal() else text or None)
            if not text.isdecimal():
                cell.number_format = "@"  # What is typed here stays text.
    sheet.freeze_panes = "B2"
    book.save(content)
    return content.getvalue()
