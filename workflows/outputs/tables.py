"""Predictions as tables: one row for each repetition, or a manifest of drafts."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from data.errors import PipelineError, UsageError
from data.records import FrameRange, Labels, Video
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Row, first_usable, with_final_ids
from data.sources.writing import is_manifest_of_ours, write_manifest
from data.store.store import Store
from data.support import outputs
from heads.scenes.records import Repetition

if TYPE_CHECKING:
    from heads.prediction import Prediction

_HEADER = "video", "subject", "set", "action", "repetition", "start", "end", "duration"
_ENCODING = "utf-8-sig"  # Excel takes only this for UTF-8.
_MANIFESTS = ".csv", ".tsv", ".xlsx"


def claim_csv(name: AnyPath) -> Path:
    return outputs.claim(name, _is_csv_of_ours, "--csv")


def claim_manifest(name: AnyPath) -> Path:
    if Path(name).suffix.lower() not in _MANIFESTS:
        raise UsageError(f"A manifest is a table, so name it .csv, .tsv or .xlsx, not {name}.")
    return outputs.claim(name, _holds_only_our_drafts, "--manifest")


def write_csv(path: Path, predictions: Sequence["Prediction"]) -> None:
    rows = [_HEADER, *(row for prediction in predictions for row in _csv_rows(prediction))]
    with outputs.writing(claim_csv(path)) as temporary:
        temporary.write_bytes(outputs.as_csv(rows).encode(_ENCODING))


def write_drafts(
    path: Path, predictions: Sequence["Prediction"], store: Store, files: Mapping[str, Path]
) -> None:
    """One row for each video or, where it has several subjects, for each one's region.

    A video that is in `files` is named by its path from the manifest, and any other by its id.
    """
    drafts = []
    for prediction in predictions:
        video, subjects = store.info(prediction.id), prediction.subjects
        parts = [(subject.region, subject.repetitions) for subject in subjects if subject.region]
        for crop, repetitions in parts if parts[1:] else [(video.crop, prediction.repetitions)]:
            drafts.append(replace(video, crop=crop, labels=_draft(video, repetitions)))
    if files:
        rows = with_final_ids([_row(video, files[video.id], path.parent) for video in drafts])
        drafts = [replace(video, id=row.id) for video, row in zip(drafts, rows, strict=True)]
    write_manifest(claim_manifest(path), drafts)


def _csv_rows(prediction: "Prediction") -> Iterator[Sequence[object]]:
    for number, subject in enumerate(prediction.subjects, start=1):
        done = [0] * len(subject.sets)
        for one in subject.repetitions:
            done[one.set - 1] += 1
            place = number, one.set, subject.sets[one.set - 1].action, done[one.set - 1]
            yield prediction.id, *place, one.start, one.end, one.duration


def _draft(video: Video, repetitions: list[Repetition]) -> Labels:
    frames = video.timeline.frame_of([(one.start, one.end) for one in repetitions])
    cycles: list[FrameRange] = [
        *map(tuple, frames.round().clip(video.start, video.end).astype(int).tolist())
    ]
    action, group = video.labels.action, video.labels.group
    return Labels(len(cycles), tuple(cycles), first_usable(cycles), action, group, draft=True)


def _row(video: Video, file: Path, folder: Path) -> Row:
    name = Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()
    if video.n_frames == video.timeline.n_frames:
        return Row(name, file, crop=video.crop)
    return Row(name, file, start=video.start, end=video.end, crop=video.crop)


def _is_csv_of_ours(path: Path) -> bool:
    header = outputs.as_csv([_HEADER]).encode(_ENCODING)
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(len(header)) == header
    return False


def _holds_only_our_drafts(path: Path) -> bool:
    """A store's labels are written the same way, and a prediction must not take their place."""
    with suppress(PipelineError):
        return is_manifest_of_ours(path) and all(row.draft for row in read_source(path).rows)
    return False
