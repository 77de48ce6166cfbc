"""Writing a store's labels as a manifest that reads back to the same records."""

import csv
import io
import itertools
import math
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import xxhash

from data import limits
from data.errors import PipelineError, UsageError
from data.records import Listed, Video, group_key
from data.sources.escaping import escape, escape_if_needed
from data.sources.manifest import ACCEPTED, CHECKSUM, ID_SUFFIX
from data.sources.names import as_posix
from data.sources.positions import format_ranges, format_sets, parse_fps
from data.sources.rows import PROPOSED, first_usable, fits, normalise_split
from data.support import outputs
from data.timeline import Timeline

_HEADER = [
    *("video", "split", "count", "cycles", "sets", "first_cycle", "start", "end", "crop"),
    *("action", "group", "draft", PROPOSED, "fps", ID_SUFFIX, ACCEPTED),
]
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
LONGEST_CELL = 32_767  # in a workbook
_POSITION = r"\d+(?:(?:\.\d+)?s)?"
_ID = re.compile(
    rf"(?P<file>.+?)(?:@(?P<start>{_POSITION})-(?P<end>{_POSITION})?)?"
    r"(?:#(?P<crop>\d+,\d+,[1-9]\d*,[1-9]\d*))?(?:~\d+)*",
    re.S,
)
_CHECKSUM = re.compile(rb"(?<=%b)[0-9a-f]{16}" % CHECKSUM.encode())

_Cells = dict[str, str | int]


def write_manifest(path: Path, rows: Iterable[Listed]) -> None:
    """Write .csv, .tsv or .xlsx, by the suffix. Whatever is at `path` is replaced."""
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, ".xlsx"):
        raise UsageError(f"A manifest is a table, so name it .csv, .tsv or .xlsx, not {path}.")
    rows = list(rows)
    straddling = _in_two_splits(rows)
    cells = (_cells(row, row.id in straddling) for row in rows)
    table = [[row.get(column, "") for column in _HEADER] for row in cells]
    content = _as_workbook(table) if suffix == ".xlsx" else _as_text(table, _SEPARATORS[suffix])
    with outputs.writing(path) as temporary:
        temporary.write_bytes(content)


def is_manifest_of_ours(path: Path) -> bool:
    """Whether `write_manifest` wrote this file, and nobody has changed it since."""
    with suppress(OSError, zipfile.BadZipFile):
        if path.suffix.lower() == ".xlsx":
            with zipfile.ZipFile(path) as archive:
                return archive.comment == _seal(archive)
        if path.stat().st_size <= limits.TABLE_BYTES:
            content = path.read_bytes()
            match = _CHECKSUM.search(content)
            return bool(match and match[0] == _digest(_CHECKSUM.sub(b"", content, count=1)))
    return False


def _cells(row: Listed, in_two_splits: bool) -> _Cells:
    named = _parts(row)
    file = named["file"]
    # Outside brackets, a path is tidied and shortened.
    plain = as_posix(file) == file and ":" not in file
    cells: _Cells = {"video": escape_if_needed(file) if plain else escape(file)}
    if row.split is not None:
        cells["split"] = (escape_if_needed if normalise_split(row.split) == row.split else escape)(
            row.split
        )
    faults = ["splits"] if in_two_splits else []
    if isinstance(row, Video):
        cells |= _labels(row, has_range=bool(named["start"]))
        faults += _faults(row)
    else:
        cells |= {end: named[end] for end in ("start", "end") if named[end]}
        cells |= {"crop": f"[{named['crop']}]"} if named["crop"] else {}
    if cells["video"] != row.id or {"start", "crop"} & cells.keys():
        cells[ID_SUFFIX] = escape(row.id[len(file) :])
    return cells | {ACCEPTED: " ".join(faults)}


def _parts(row: Listed) -> dict[str, str]:
    match = _ID.fullmatch(row.id)
    return match.groupdict("") if match else defaultdict(str)


def _labels(video: Video, has_range: bool) -> _Cells:
    labels, rate = video.labels, video.filmed_fps or _rate(video.timeline)
    cells: _Cells = {"cycles": format_ranges(labels.cycles), "fps": f"{rate} fps"}
    cells["sets"] = format_sets((one.start, one.end, one.name) for one in labels.sets)
    if labels.count is not None:
        cells["count"] = labels.count
    # Left blank, it follows a correction of the cycles. An empty one says that there is none.
    if labels.proposed_cycle:
        cells[PROPOSED] = format_ranges([labels.proposed_cycle])
    elif labels.first_cycle != first_usable(labels.cycles):
        cells["first_cycle"] = format_ranges([labels.first_cycle or (video.start, video.start)])
    if has_range or video.n_frames != video.timeline.n_frames:
        cells |= {"start": video.start, "end": video.end}
    if labels.draft:
        cells["draft"] = "yes"
    if video.crop:
        cells["crop"] = f"[{','.join(map(str, video.crop))}]"
    texts = {"action": labels.action, "group": labels.group}
    return cells | {
        name: escape_if_needed(text) for name, text in texts.items() if text is not None
    }


def _rate(timeline: Timeline) -> str:
    """The shortest rate that gives frames and imported features this very timeline."""
    frames, duration = timeline.n_frames, timeline.duration
    rate = frames / duration
    ratio = Fraction(rate).limit_denominator(1001)
    texts = [f"{rate:.{digits}g}" for digits in range(6, 10)]
    texts.append(f"{ratio.numerator}/{ratio.denominator}" if ratio else texts[0])
    if duration != round(duration, 6):  # A video file's is rounded, and its rate is not read.
        texts += map(repr, (rate, math.nextafter(rate, 0), math.nextafter(rate, math.inf)))
    return next((text for text in texts if frames / parse_fps(text) == duration), texts[0])


def _faults(video: Video) -> Iterator[str]:
    """What a benchmark's labels may hold, and a manifest's only by naming it."""
    count, cycles = video.labels.count, video.labels.cycles
    if cycles and count not in (None, len(cycles)):
        yield "count"
    unmarked = first_usable(cycles) and not video.labels.first_cycle
    if unmarked or any(first == last for first, last in cycles):
        yield "empty"
    if any(other[0] < one[1] for one, other in itertools.pairwise(cycles)):
        yield "overlap"
    if not fits(len(cycles) if count is None else count, cycles, video.n_frames):
        yield "short"


def _in_two_splits(rows: list[Listed]) -> set[str]:
    together = defaultdict(list)
    for row in rows:
        together["video", posixpath.normpath(_parts(row)["file"])].append(row)
        if isinstance(row, Video) and row.labels.group:
            together["group", group_key(row.labels.group)].append(row)
    torn = (alike for alike in together.values() if len({r.split for r in alike if r.split}) > 1)
    return {row.id for alike in torn for row in alike}


def _as_text(table: list[list[str | int]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [[*_HEADER, CHECKSUM], *([*row, ""] for row in table)]
    )
    content = text.getvalue().encode("utf-8-sig")  # Excel takes only this for UTF-8.
    return content.replace(CHECKSUM.encode(), CHECKSUM.encode() + _digest(content), 1)


def _as_workbook(table: list[list[str | int]]) -> bytes:
    import openpyxl

    book, content = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    sheet.append(_HEADER)
    for number, row in enumerate(table, start=2):
        if max(len(str(value)) for value in row) > LONGEST_CELL:
            raise PipelineError(f"{row[0]} has more cycles than a cell holds. Write a .csv file.")
        for column, value in enumerate(row, start=1):
            cell = sheet.cell(number, column, None if value == "" else value)
            if isinstance(value, str):
                cell.number_format = "@"  # What is typed here stays text.
    sheet.freeze_panes = "B2"
    book.save(content)
    # No spreadsheet keeps the archive's comment when it saves.
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = _seal(archive)
    return content.getvalue()


def _seal(archive: zipfile.ZipFile) -> bytes:
    members = [(member.filename, member.CRC) for member in archive.infolist()]
    return CHECKSUM.encode() + _digest(repr(members).encode())


def _digest(content: bytes) -> bytes:
    return xxhash.xxh64_hexdigest(content).encode()
