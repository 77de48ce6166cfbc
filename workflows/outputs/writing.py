"""What `predict` does with features: count them, and write what was asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from data.errors import PipelineError, UsageError
from data.records import Problem, Video
from data.sources.positions import Range
from data.sources.reading import AnyPath
from data.store.store import Store
from data.support import outputs
from data.support.console import log
from heads.report.stamp import is_report, mark_outdated
from heads.runs.model import Model
from heads.scenes.records import Footage, Subject
from workflows.options import PAGE_SUFFIXES
from workflows.outputs import tables

if TYPE_CHECKING:
    from heads.prediction import Predictions
    from heads.report.pictures import Glimpse

# Given a video and its subjects, it draws any overlay.
Illustrate = Callable[[Video, Sequence[Subject]], None]


@dataclass(frozen=True)
class Outputs:
    """The files to write, other than overlays."""

    report: Path | None = None
    csv: Path | None = None
    manifest: Path | None = None

    @classmethod
    def claimed(cls, report: AnyPath | None, csv: AnyPath | None, manifest: AnyPath | None) -> Self:
        """Refuse, before the work, a name that would cost the user a file."""
        paths = (
            _claim_report(report) if report else None,
            tables.claim_csv(csv) if csv else None,
            tables.claim_manifest(manifest) if manifest else None,
        )
        named = [path.resolve() for path in paths if path]
        if len(set(named)) < len(named):
            raise UsageError("--report, --csv and --manifest each need a file of their own.")
        if paths[0]:
            mark_outdated(paths[0])
        return cls(*paths)


def _claim_report(report: AnyPath) -> Path:
    path = Path(report).expanduser()
    if path.suffix.lower() not in PAGE_SUFFIXES:
        raise UsageError(f"The report is a web page, so name it .html, not {report}.")
    # What merely cannot be written is found out later, and costs only the page.
    return path if path.is_dir() else outputs.claim(path, is_report, "--report")


@dataclass(frozen=True)
class Counting:
    run: Model
    outputs: Outputs
    repeats: bool = False
    corrected: bool = False
    hints: bool | Sequence[Range] | None = None  # See `prediction.predict`.
    footage: Footage | None = None
    illustrate: Illustrate = lambda video, subjects: None
    glimpse: "Glimpse | None" = None

    def of(
        self, store: Store, ids: Sequence[str] | None = None, failed: Sequence[Problem] = ()
    ) -> "Predictions":
        """Count some of a store's videos, or all. An output that fails never costs a count."""
        from heads.prediction import Predictions, predict, without_first_cycle
        from workflows.review.corrected import take_labels

        if store.exists():
            videos = None if ids is None else [store.info(name) for name in ids]
            result = predict(self.run, store, videos, self.hints, self.repeats, self.footage)
        else:
            reason = without_first_cycle(self.run)
            result = Predictions([], [Problem(name, reason) for name in ids or ()])
        if ids is None and result.predictions:
            for note in self.run.caveats(store):
                log.warning("%s", note)
        if self.corrected:
            take_labels(result, store)
        result.failed.extend(failed)
        tabled = Predictions(result.predictions, [])  # The page lists only videos' failures.
        self._write_tables(store, tabled)
        self._draw(store, result)
        result.failed.extend(tabled.failed)
        return result

    def _write_tables(self, store: Store, result: "Predictions") -> None:
        if not result.predictions:
            return
        if path := self.outputs.csv:
            with _writing(path, "the table", result):
                tables.write_csv(path, result.predictions)
        if path := self.outputs.manifest:
            files: Mapping[str, Path] = self.footage.files if self.footage else {}
            with _writing(path, "the manifest", result):
                tables.write_drafts(path, result.predictions, store, files)

    def _draw(self, store: Store, result: "Predictions") -> None:
        for counted in result.predictions:
            try:
                self.illustrate(store.info(counted.id), counted.subjects)
            except (PipelineError, OSError, ValueError) as error:
                result.failed.append(Problem(counted.id, f"it was counted, but not drawn: {error}"))
        if path := self.outputs.report:
            from heads.report import write_prediction_report

            with _writing(path, "the report", result):
                write_prediction_report(path, self.run, store, result, self.glimpse)


@contextmanager
def _writing(path: Path, name: str, result: "Predictions") -> Iterator[None]:
    try:
        yield
        log.info("Wrote %s", path)
    except PipelineError as error:
        result.failed.append(Problem(name, str(error)))
