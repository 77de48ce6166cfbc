"""The one way from spans that were marked on a video to its labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from data.errors import VideoError
from data.sources.names import VideoFinder, ids_of
from data.sources.positions import Position, Range, Seconds
from data.sources.rows import Dataset, Row
from data.sources.tables import spelling
from data.support.words import counted, first_few

# Spans drawn by hand may overlap by this share of the shorter one, or by one frame.
_SLOPPINESS = 0.1
# Among a video's layers, one of this name is meant to be counted.
_REPETITIONS = re.compile(r"reps?|repetitions?|cycles?", re.I)


@dataclass(frozen=True)
class Mark:
    """A repetition: a span, or a point if its ends are equal. Without one, it lists a video."""

    video: str  # as the file of labels names it
    origin: str
    span: Range | None = None
    label: str | None = None
    layer: str | None = None  # The annotator, tier or subject. Layers are never added up.
    count: int | None = None  # A number that was given for the whole video.
    alias: str = ""  # Another name that its file may have.
    fault: str | None = None


def dataset_of(path: Path, marks: Iterable[Mark], finder: VideoFinder) -> Dataset:
    """One row for each video of a labelling tool's export."""
    by_name = defaultdict(list)
    for mark in marks:
        by_name[mark.video].append(mark)
    endings = ids_of(by_name, finder.root)
    rows: dict[Path, Row] = {}
    by_file: defaultdict[Path, list[Mark]] = defaultdict(list)
    for name, its in by_name.items():
        found = finder.by_ending(its[0].alias, its[0].alias) if its[0].alias else []
        found = found or (finder.by_ending(name, endings[name]) if name else [])
        id, file = found[0] if found else (endings[name], finder.root / endings[name])
        row = Row(id or its[0].origin, file, its[0].origin)
        if not name or len(found) > 1:
            fits = f"it fits {first_few([id for id, _ in found])}; give --videos the right folder"
            row = replace(row, fault=fits if name else its[0].fault or "it names no video")
        if rows.setdefault(file, row) is not row:
            # Under another name, it was marked anew.
            again = f"again at {its[0].origin}"
            its = [
                replace(m, layer=f"{m.layer or ''} {again}".strip()) if m.span else m for m in its
            ]
        by_file[file] += its
    labelled = [with_marks(row, by_file[row.path]) for row in rows.values()]
    fields = {"count", "cycles"} if any(row.count is not None for row in labelled) else set()
    fields |= {"action"} if any(row.action for row in labelled) else set()
    return Dataset(path.name, labelled, fields=frozenset(fields))


def with_marks(row: Row, marks: Sequence[Mark]) -> Row:
    """Give a video's row the labels that its marks amount to, or the reason why they do not."""
    if row.fault:
        return row
    layers = defaultdict(list)
    for mark in _spelled_alike(marks):
        if mark.span or mark.layer or mark.count is not None:
            layers[mark.layer or ""].append(mark)
    meant = [layer for layer in layers if _REPETITIONS.fullmatch(layer)]
    for mark in marks:
        if mark.fault and (not meant or mark.layer in (None, *meant)):
            return replace(row, origin=mark.origin, fault=mark.fault)
    try:
        readings = {layer: _read_layer(row, layers[layer]) for layer in meant or layers}
    except VideoError as error:
        return replace(row, fault=str(error))
    if len(set(readings.values())) > 1:
        counts = [f"{layer or 'no name'} ({r.count or 0})" for layer, r in readings.items()]
        return replace(row, fault=f"it is marked differently by {first_few(counts)}; keep one")
    return next(iter(readings.values()), row)


def _spelled_alike(marks: Sequence[Mark]) -> Iterator[Mark]:
    """`Push-up` and `push up` are one label, spelled as it first was."""
    first: dict[str, str] = {}
    for mark in marks:
        label = mark.label and first.setdefault(spelling(mark.label), mark.label)
        yield mark if label == mark.label else replace(mark, label=label)


def _read_layer(row: Row, marks: list[Mark]) -> Row:
    spans = [mark.span for mark in marks if mark.span]
    labels = Counter(mark.label for mark in marks if mark.span and mark.label)
    if len(labels) > 1:
        kinds = first_few([f"{label} ({number})" for label, number in labels.items()])
        raise VideoError(f"it has marks of several kinds: {kinds}; keep the one to count")
    points = sum(first == last for first, last in spans)
    if 0 < points < len(spans):
        both = f"{counted(points, 'point')} and {counted(len(spans) - points, 'span')}"
        raise VideoError(f"it has {both}; mark every repetition in the same way")
    counts = {mark.count for mark in marks if mark.count is not None}
    if spans:
        counts.add(len(spans))
    if len(counts) > 1:
        stated = " and ".join(map(str, sorted(counts)))
        raise VideoError(f"its count and its marks disagree: {stated}")
    cycles = () if points else _tidied(spans)
    return replace(
        row, count=min(counts, default=None), cycles=cycles, action=min(labels, default=None)
    )


def _tidied(spans: list[Range]) -> tuple[Range, ...]:
    """In order, each ending where the next begins if it runs only a little into that."""
    if len({type(position) for span in spans for position in span}) > 1:
        return tuple(spans)  # Frames and times cannot be compared without the video.
    spans = sorted(spans, key=lambda span: _value(span[0]))
    for i in range(len(spans) - 1):
        first, end, start, last = map(_value, (*spans[i], *spans[i + 1]))
        slack = _SLOPPINESS * min(end - first, last - start)
        if first < start < end <= start + max(slack, 0 if isinstance(spans[i][0], Seconds) else 1):
            spans[i] = spans[i][0], spans[i + 1][0]
    return tuple(spans)


def _value(position: Position) -> float:
    return position.value if isinstance(position, Seconds) else position
