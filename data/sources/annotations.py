"""Turning the spans that a labelling tool or a table marks on a video into its row."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from data.errors import VideoError
from data.sources.positions import Position, Range, Seconds
from data.sources.rows import Dataset, Row
from data.sources.tables import spelling
from data.sources.video_names import VideoFinder, ids_of
from data.support.words import counted, first_few

# Spans drawn by hand may overlap by this share of the shorter one, or by one frame.
_ALLOWED_OVERLAP = 0.1
# If a video has a layer with such a name, its other layers are ignored.
_REPETITIONS = re.compile(r"reps?|repetitions?|cycles?", re.I)


@dataclass(frozen=True)
class Annotation:
    """One repetition: a span, or a point if its ends are equal. With no span, it lists a video."""

    video: str  # as the file of labels names it
    origin: str
    span: Range | None = None
    label: str | None = None
    layer: str | None = None  # The annotator, tier or subject. Layers are never added up.
    count: int | None = None  # A number that was given for the whole video.
    alias: str = ""  # Another name that its file may have.
    fault: str | None = None
    row_fields: Mapping[str, Any] = field(default_factory=dict)  # Other values for its video's row.


def dataset_of(path: Path, annotations: Iterable[Annotation], finder: VideoFinder) -> Dataset:
    """One row for each video of a labelling tool's export."""
    by_name = defaultdict(list)
    for one in annotations:
        by_name[one.video].append(one)
    endings = ids_of(by_name, finder.root)
    rows: dict[Path, Row] = {}
    by_file: defaultdict[Path, list[Annotation]] = defaultdict(list)
    for name, named in by_name.items():
        first = named[0]
        found = finder.by_ending(first.alias, first.alias) if first.alias else []
        found = found or (finder.by_ending(name, endings[name]) if name else [])
        id, file = found[0] if found else (endings[name], finder.root / endings[name])
        row = Row(id or first.origin, file, first.origin)
        if not name or len(found) > 1:
            fits = f"it fits {first_few([id for id, _ in found])}; give --videos the right folder"
            row = replace(row, fault=fits if name else first.fault or "it names no video")
        if rows.setdefault(file, row) is not row:  # The file was labelled under two names.
            again = f"again at {first.origin}"
            named = [
                replace(a, layer=f"{a.layer or ''} {again}".strip()) if a.span else a for a in named
            ]
        by_file[file] += named
    labelled = [with_annotations(row, by_file[row.path]) for row in rows.values()]
    fields = {"count", "cycles"} if any(row.count is not None for row in labelled) else set()
    fields |= {name for name in ("action", "split") if any(getattr(r, name) for r in labelled)}
    return Dataset(path.name, labelled, fields=frozenset(fields))


def with_annotations(row: Row, annotations: Sequence[Annotation]) -> Row:
    """Set a row's count, cycles and action from its annotations, or else set its fault."""
    if row.fault:
        return row
    layers = defaultdict(list)
    for one in annotations:
        if one.span or one.layer or one.count is not None:
            layers[one.layer or ""].append(one)
    counted_layers = [layer for layer in layers if _REPETITIONS.fullmatch(layer)]
    for one in annotations:
        if one.fault and (not counted_layers or one.layer in (None, *counted_layers)):
            return replace(row, origin=one.origin, fault=one.fault)
    # `Push-up` and `push up` are one label, and the first spelling is kept.
    labels = {spelling(one.label): one.label for one in reversed(annotations) if one.label}
    try:
        layer_rows = {
            layer: _read_layer(row, layers[layer], labels) for layer in counted_layers or layers
        }
    except VideoError as error:
        return replace(row, fault=str(error))
    if len(set(layer_rows.values())) > 1:
        counts = [f"{layer or 'no name'} ({r.count or 0})" for layer, r in layer_rows.items()]
        return replace(row, fault=f"it is marked differently by {first_few(counts)}; keep one")
    return next(iter(layer_rows.values()), row)


def _read_layer(row: Row, layer: list[Annotation], spelled: Mapping[str, str]) -> Row:
    spans = [one.span for one in layer if one.span]
    labels = Counter(spelled[spelling(one.label)] for one in layer if one.span and one.label)
    if len(labels) > 1:
        kinds = first_few([f"{label} ({number})" for label, number in labels.items()])
        raise VideoError(f"it has marks of several kinds: {kinds}; keep the one to count")
    points = sum(first == last for first, last in spans)
    if 0 < points < len(spans):
        both = f"{counted(points, 'point')} and {counted(len(spans) - points, 'span')}"
        raise VideoError(f"it has {both}; mark every repetition in the same way")
    counts = {one.count for one in layer if one.count is not None}
    if spans:
        counts.add(len(spans))
    if len(counts) > 1:
        stated = " and ".join(map(str, sorted(counts)))
        raise VideoError(f"its count and its marks disagree: {stated}")
    cycles = () if points else _without_small_overlaps(spans)
    row = replace(row, count=min(counts, default=None), action=min(labels, default=None))
    return replace(row, cycles=cycles, **layer[0].row_fields)


def _without_small_overlaps(spans: list[Range]) -> tuple[Range, ...]:
    """Sort spans. One that slightly overlaps the next is shortened to end where that begins."""
    if len({type(position) for span in spans for position in span}) > 1:
        return tuple(spans)  # Frames and times cannot be compared without the video.
    spans = sorted(spans, key=lambda span: _value(span[0]))
    for i in range(len(spans) - 1):
        first, end, start, last = map(_value, (*spans[i], *spans[i + 1]))
        slack = _ALLOWED_OVERLAP * min(end - first, last - start)
        if first < start < end <= start + max(slack, 0 if isinstance(spans[i][0], Seconds) else 1):
            spans[i] = spans[i][0], spans[i + 1][0]
    return tuple(spans)


def _value(position: Position) -> float:
    return position.value if isinstance(position, Seconds) else position
