"""Collects counts and writes the output files. If a file fails, the counts are still returned."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from data.errors import PipelineError, UsageError
from data.prediction import Prediction, Predictions
from data.records import Problem, Video
from data.sources.reading import AnyPath
from data.sources.rows import Row
from data.support.console import log
from heads.inputs.features import VideoFeatures
from heads.runs.model import Model
from workflows.arrays import Signal
from workflows.inputs import Input
from workflows.outputs.agreement import agreement_of, count_pairs
from workflows.outputs.draft_manifest import claim_manifest, write_drafts
from workflows.outputs.repetition_table import claim_csv, write_csv
from workflows.outputs.summary import claim_summary, write_summary


@dataclass(frozen=True)
class Counted:
    """A prediction, with the features and the input that the outputs draw it from."""

    prediction: Prediction
    features: VideoFeatures
    input: Input | None  # None for a store's video


class Outputs:
    """Results arrive one by one, in any order, so that only one video's features are in memory."""

    OPTIONS = frozenset({"report", "overlay", "csv", "summary", "manifest"})

    def __init__(
        self,
        model: Model,
        listed: Sequence[Row | Video],
        sources: Sequence[AnyPath] = (),
        report: AnyPath | None = None,
        overlay: AnyPath | None = None,
        csv: AnyPath | None = None,
        summary: AnyPath | None = None,
        manifest: AnyPath | None = None,
    ) -> None:
        """Refuse, before the counting starts, any name that would overwrite a user's file."""
        self._listed, self._order = listed, {one.id: index for index, one in enumerate(listed)}
        rows = [one for one in listed if isinstance(one, Row)]
        self._files = {row.id: row.path for row in rows}
        self._predictions: list[Prediction] = []
        self._videos: dict[str, Video] = {}
        self._failed: list[Problem] = []
        self._page, self._overlays = None, {}
        if report:
            from workflows.outputs.report.page import Page

            self._page = Page(report, model, len(listed))
        if overlay is not None:
            from workflows.outputs.overlay import overlay_paths

            self._overlays = overlay_paths(rows, overlay)
        self._csv = claim_csv(csv) if csv else None
        self._summary = claim_summary(summary) if summary else None
        self._manifest = claim_manifest(manifest) if manifest else None
        paths = [self._page.path if self._page else None, self._csv, self._summary, self._manifest]
        _require_distinct([*filter(None, paths), *self._overlays.values()])
        for table in filter(None, [self._csv, self._summary]):
            _require_no_source(table, sources)

    def add(self, result: Counted | Problem) -> None:
        if isinstance(result, Problem):
            self._failed.append(result)
            return
        video = result.features.video
        prediction = replace(result.prediction, labelled=video.labels.truth)
        self._predictions.append(prediction)
        self._videos[video.id] = video
        source = result.input.source if result.input else None
        pictures = None if isinstance(source, Signal) else source
        try:
            if self._page:
                self._page.add(prediction, result.features, pictures, self._order[video.id])
            if target := self._overlays.get(video.id):
                from workflows.outputs.overlay import write_overlay

                if pictures is None:
                    raise PipelineError("a signal has no pictures")
                write_overlay(target, pictures, video, prediction.subjects)
        except (PipelineError, OSError, ValueError) as error:
            self._failed.append(Problem(video.id, f"it was counted, but not drawn: {error}"))

    def write(self) -> Predictions:
        """Write the tables and the page. If nothing was counted, only the summary is written."""
        predictions = sorted(self._predictions, key=lambda one: self._order[one.id])
        failed = sorted(self._failed, key=lambda one: self._order[one.id])
        result = Predictions(predictions, failed, agreement=agreement_of(count_pairs(predictions)))
        # A mistyped source must not overwrite an earlier summary.
        if self._summary and self._summary.exists() and all(map(_is_unread_source, self._listed)):
            log.warning("No source could be read, so %s is left as it is.", self._summary)
        else:
            write = partial(write_summary, listed=self._listed, result=result)
            _write(self._summary, "the summary", result, write)
        if not predictions:
            return result
        if page := self._page:
            _write(page.path, "the report", result, lambda _: page.write(result))
        _write(self._csv, "the table", result, lambda path: write_csv(path, predictions))
        _write(
            self._manifest,
            "the manifest",
            result,
            lambda path: write_drafts(path, predictions, self._videos, self._files),
        )
        return result


def _is_unread_source(one: Row | Video) -> bool:
    """For a source that cannot be read, `read_sources` gives one row with a fault and no origin."""
    return isinstance(one, Row) and bool(one.fault) and not one.origin


def _require_distinct(paths: list[Path]) -> None:
    seen = set()
    for path in paths:
        # On Windows and macOS, names that differ only in case are one file.
        if (name := os.path.realpath(path).casefold()) in seen:
            raise UsageError(f"Two outputs would be written to {path}. Give each its own file.")
        seen.add(name)


def _require_no_source(table: Path, sources: Sequence[AnyPath]) -> None:
    for source in (Path(name).expanduser() for name in sources):
        if table.exists() and source.exists() and table.samefile(source):
            raise PipelineError(f"{table} is a source, and is left as it is. Name another file.")


def _write(
    path: Path | None, name: str, result: Predictions, write: Callable[[Path], object]
) -> None:
    try:
        if path:
            write(path)
            log.info("Wrote %s", path)
    except PipelineError as error:
        result.failed.append(Problem(name, str(error)))
