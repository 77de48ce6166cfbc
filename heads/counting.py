"""What `predict` does with features: count them, and draw what was asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from data.errors import PipelineError, UsageError
from data.records import Problem, Video
from data.sources.reading import AnyPath
from data.store.store import Store
from data.support import outputs
from data.support.console import log
from heads.predict_options import PAGE_SUFFIXES
from heads.report.stamp import is_report
from heads.runs.run import Run

if TYPE_CHECKING:
    from heads.prediction import Predictions

# Given a video and its repetitions in seconds, it draws any overlay and returns any thumbnails.
Illustrate = Callable[[Video, list[tuple[float, float]]], list[bytes]]


def claim_report(report: AnyPath) -> Path:
    path = Path(report).expanduser()
    if path.suffix.lower() not in PAGE_SUFFIXES:
        raise UsageError(f"The report is a web page, so name it .html, not {report}.")
    # What merely cannot be written is found out later, and costs only the page.
    return path if path.is_dir() else outputs.claim(path, is_report, "--report")


@dataclass(frozen=True)
class Counting:
    run: Run
    report: Path | None = None
    repeats: bool = False
    hints: bool | None = None  # See `prediction.predict`.
    illustrate: Illustrate = lambda video, repetitions: []

    def of(
        self, store: Store, ids: Sequence[str] | None = None, failed: Sequence[Problem] = ()
    ) -> "Predictions":
        """Count some of a store's videos, or all. A picture that fails never costs a count."""
        from heads.prediction import Predictions, predict

        if store.exists():
            videos = None if ids is None else [store.info(name) for name in ids]
            result = predict(self.run, store, videos, self.hints, self.repeats)
        else:
            reason = f"it has no first cycle, which {self.run.name} needs; give --first-cycle A-B"
            result = Predictions([], [Problem(name, reason) for name in ids or ()])
        if ids is None and result.predictions:
            for note in self.run.caveats(store):
                log.warning("%s", note)
        result.failed.extend(failed)
        pictures = {}
        for counted in result.predictions:
            spans = [(repetition.start, repetition.end) for repetition in counted.repetitions]
            try:
                pictures[counted.id] = self.illustrate(store.info(counted.id), spans)
            except (PipelineError, OSError, ValueError) as error:
                result.failed.append(Problem(counted.id, f"it was counted, but not drawn: {error}"))
        if self.report:
            from heads.report import write_prediction_report

            try:
                write_prediction_report(self.report, self.run, store, result, pictures)
                log.info("Wrote %s", self.report)
            except PipelineError as error:
                result.failed.append(Problem("the report", str(error)))
        return result
