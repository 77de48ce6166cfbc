"""ELAN: its .eaf documents, and its tab-delimited text with tiers in rows or in columns."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from data.errors import PipelineError, VideoError
from data.sources.annotations import Annotation
from data.sources.folders import names_a_video
from data.sources.positions import Seconds, parse_seconds
from data.sources.tables import LabelFile
from data.sources.video_names import as_posix, from_address
from data.sources.workbooks import CellRows

# Each of begin, end and duration is written in every format that was chosen, in this order.
_FORMATS = [
    re.compile(pattern)
    for pattern in (r"\d+:\d\d:\d\d[.,]\d+", r"\d+[.,]\d+", r"\d+", r"\d+:\d\d:\d\d[:;]\d\d")
]
_CLOCK, _SECONDS, _MILLISECONDS = range(3)
# Headers are in the user's language, but for this ending.
_TIME_HEADER = re.compile(r".+ - (hh:mm:ss\.ms|ss\.msec|msec|PAL|PAL-50|NTSC|hh:mm:ss:ff)")
_MEDIA_LINE = re.compile(r"#(.+) -- offset: (-?\d+)")


def read_document(file: LabelFile) -> list[Annotation]:
    name, root = file.path.name, file.xml("an ELAN document")
    try:
        media = [m.attrib for m in root.iterfind("HEADER/MEDIA_DESCRIPTOR")]
        video = next((m for m in media if names_a_video(from_address(m.get("MEDIA_URL", "")))), {})
        # The document's time 0 lies this far into the video.
        origin = int(video.get("TIME_ORIGIN", 0))
        times = {
            slot.get("TIME_SLOT_ID"): Seconds((int(time) + origin) / 1000)
            for slot in root.iterfind("TIME_ORDER/TIME_SLOT")
            if (time := slot.get("TIME_VALUE"))
        }
    except ValueError as error:
        raise PipelineError(f"{file.path} is not an ELAN document ({error}).") from error
    path = from_address(video.get("MEDIA_URL", file.path.stem))
    relative = from_address(video.get("RELATIVE_MEDIA_URL", "").removeprefix("file:/"))
    entries = [Annotation(path, name, alias=relative)]
    for tier in root.iterfind("TIER"):
        # Annotations that only refer to another have no times of their own.
        for annotation in tier.iterfind("ANNOTATION/ALIGNABLE_ANNOTATION"):
            first, last = (times.get(annotation.get(f"TIME_SLOT_REF{i}")) for i in (1, 2))
            entry = Annotation(
                path, f"{name}, {annotation.get('ANNOTATION_ID')}", layer=tier.get("TIER_ID")
            )
            if first and last:
                label = annotation.findtext("ANNOTATION_VALUE", "").strip()
                entries.append(replace(entry, span=(first, last), label=label))
            else:
                entries.append(replace(entry, fault="it is not aligned to a time"))
    return _without_numbering(entries)


def read_table(file: LabelFile) -> list[Annotation] | None:
    for cell_rows in file.candidate_rows():
        if entries := _read_rows(file, cell_rows):
            return _without_numbering(entries)
    return None


def _read_rows(file: LabelFile, cell_rows: CellRows) -> list[Annotation] | None:
    entries: list[Annotation] = []
    header: list[str] = []
    media: list[re.Match[str]] = []
    document, in_preamble, is_elan = file.path.stem, True, False
    for number, row in cell_rows:
        cells = [cell.strip() for cell in row]
        filled = [cell for cell in cells if cell]
        if match := _MEDIA_LINE.match(cells[0] if cells else ""):
            media, in_preamble, is_elan = [*(media if in_preamble else []), match], True, True
        elif len(filled) == 1 and filled[0].lower().endswith(".eaf"):
            document, media, in_preamble = _stem(filled[0]), [], True
        elif sum(bool(_TIME_HEADER.fullmatch(cell)) for cell in cells) > 1:
            header, is_elan = cells, True
        elif filled:
            in_preamble, origin = False, f"{file.path.name}, row {number}"
            # An export of several documents names each in its last columns.
            named = [cell for cell in cells[-2:] if cell.lower().endswith(".eaf")]
            videos = [m for m in media if names_a_video(from_address(m[1]))]
            video = _stem(named[0]) if named else document
            entry = Annotation(from_address(videos[0][1]) if videos else video, origin)
            try:
                if videos and int(videos[0][2]):
                    raise VideoError(
                        "its video has an offset, which the times may lack; use the .eaf"
                    )
                cells = cells[: len(cells) - len(named)]
                entries += (
                    _in_columns(entry, header, cells)
                    if header
                    else [_in_row(entry, cells, is_elan)]
                )
                is_elan = True
            except VideoError as error:
                if is_elan:
                    entries.append(replace(entry, fault=str(error)))
                elif number > 5:  # Past any title.
                    return None
    return entries


def _in_columns(entry: Annotation, header: list[str], cells: list[str]) -> Iterator[Annotation]:
    times = defaultdict(list)
    tiers = {}
    for name, cell in zip(header, [*cells, *[""] * len(header)], strict=False):
        if match := _TIME_HEADER.fullmatch(name):
            times[match[1]].append(cell)
        elif cell:
            tiers[name] = cell
    unit = next((u for u in ("ss.msec", "msec", "hh:mm:ss.ms") if len(times[u]) > 1), None)
    if not unit:
        raise VideoError("export its begin and end times in seconds or milliseconds")
    first, last = (_time(text, unit == "msec") for text in times[unit][:2])
    for tier, label in (tiers or {"": ""}).items():
        yield replace(entry, span=(first, last), label=label, layer=tier)


def _in_row(entry: Annotation, cells: list[str], is_elan: bool) -> Annotation:
    """Read tier, participant, begin, end, duration and value. Any but the ends may be absent."""
    formats = [next((i for i, f in enumerate(_FORMATS) if f.fullmatch(c)), None) for c in cells]
    for at in range(3):
        for width in range(1, len(_FORMATS) + 1):
            begin, end = formats[at : at + width], formats[at + width : at + 2 * width]
            chosen = sorted({f for f in begin if f is not None})
            if begin != end or begin != chosen or not chosen or chosen[0] > _MILLISECONDS:
                continue
            has_duration = formats[at + 2 * width : at + 3 * width] == begin
            times = [
                _time(cell, chosen[0] == _MILLISECONDS)
                for cell in cells[at : at + (3 if has_duration else 2) * width : width]
            ]
            adds_up = has_duration and abs(times[1].value - times[0].value - times[2].value) < 0.002
            # Bare numbers could be any table's, or a participant's name.
            if adds_up or chosen[0] == _CLOCK or (is_elan and (chosen[0] == _SECONDS or at == 2)):
                if at and names_a_video(cells[0]):
                    break
                label = "".join(cells[at + (3 if adds_up else 2) * width :][:1])
                return replace(
                    entry, span=(times[0], times[1]), label=label, layer=cells[0] if at else ""
                )
    raise VideoError("its times cannot be told; export begin, end and duration as hh:mm:ss.ms")


def _without_numbering(entries: list[Annotation]) -> list[Annotation]:
    """Annotations that read `squat 1`, `squat 2`, or only `1`, `2`, are of one kind."""
    labels = (re.sub(r"\s*\[a\d+\]$", "", entry.label or "") for entry in entries)  # ELAN's own ids
    entries = [replace(entry, label=label) for entry, label in zip(entries, labels, strict=True)]
    tiers = defaultdict(list)
    for entry in entries:
        if entry.label:
            tiers[entry.video, entry.layer].append(entry.label)
    numbered = {tier for tier, labels in tiers.items() if len(set(labels)) == len(labels)}
    return [
        replace(entry, label=(entry.label or "").rstrip("0123456789").rstrip("_-#").strip())
        if (entry.video, entry.layer) in numbered
        else entry
        for entry in entries
    ]


def _time(text: str, in_milliseconds: bool) -> Seconds:
    time = parse_seconds(text)
    return Seconds(time.value / 1000) if in_milliseconds else time


def _stem(document: str) -> str:
    return posixpath.splitext(posixpath.basename(as_posix(document)))[0]
