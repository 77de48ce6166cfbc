"""The table of `--csv`, with a row for each repetition, and the draft labels of `--manifest`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from data.errors import PipelineError
from data.prediction import Prediction
from data.records import Video
from data.sets import draft_labels
from data.sources.reading import AnyPath, read_source
from data.sources.writing import check_manifest_name, is_manifest_of_ours, write_manifest
from data.support import outputs
from workflows.outputs.spreadsheets import header_of, require_table_name, write_table

_MEASURES = "start", "end", "duration", "turn", "out", "back", "pause", "range"
_HEADER = "video", "subject", "set", "action", "repetition", *_MEASURES, "name"
_OLDEST_COLUMNS = 8  # Columns are only ever added at the end, so an older header is a prefix.


def claim_csv(name: AnyPath) -> Path:
    require_table_name(name, "--csv")
    return outputs.claim(name, _is_csv_of_ours, "--csv")


def claim_manifest(name: AnyPath) -> Path:
    check_manifest_name(Path(name))
    return outputs.claim(name, _holds_only_our_drafts, "--manifest")


def write_csv(path: Path, predictions: Sequence[Prediction]) -> None:
    rows = [_HEADER, *(row for prediction in predictions for row in _csv_rows(prediction))]
    write_table(claim_csv(path), rows)


def write_drafts(
    path: Path,
    predictions: Sequence[Prediction],
    videos: Mapping[str, Video],
    files: Mapping[str, Path],
) -> None:
    """One row for each video or, where it has several subjects, for each one's region.

    A video that is in `files` is named by its path from the manifest, and any other by its id.
    """
    drafts = []
    for prediction in predictions:
        video = videos[prediction.id]
        parts = [(subject.region, subject) for subject in prediction.subjects if subject.region]
        for crop, subject in parts if parts[1:] else [(video.crop, prediction)]:
            drafts.append(replace(video, crop=crop, labels=draft_labels(subject, video)))
    write_manifest(claim_manifest(path), drafts, files)


def _csv_rows(prediction: Prediction) -> Iterator[Sequence[object]]:
    for number, subject in enumerate(prediction.subjects, start=1):
        for one in subject.sets:
            for index, repetition in enumerate(one.repetitions, start=1):
                measures = (getattr(repetition, name) for name in _MEASURES)
                yield prediction.id, number, repetition.set, one.action, index, *measures, one.name


def _is_csv_of_ours(path: Path) -> bool:
    """A table to which the user has added a column is never overwritten."""
    header = header_of(path)
    return len(header) >= _OLDEST_COLUMNS and header == _HEADER[: len(header)]


def _holds_only_our_drafts(path: Path) -> bool:
    """A store's labels are written the same way, and drafts must not overwrite them."""
    with suppress(PipelineError):
        return is_manifest_of_ours(path) and all(row.draft for row in read_source(path).rows)
    return False
