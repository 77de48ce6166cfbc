"""The manifest of `--manifest`, which holds predictions as draft labels."""

from collections.abc import Mapping, Sequence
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


def claim_manifest(name: AnyPath) -> Path:
    check_manifest_name(Path(name))
    return outputs.claim(name, _holds_only_our_drafts, "--manifest")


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


def _holds_only_our_drafts(path: Path) -> bool:
    """A store's labels are written the same way, and drafts must not overwrite them."""
    with suppress(PipelineError):
        return is_manifest_of_ours(path) and all(row.draft for row in read_source(path).rows)
    return False
