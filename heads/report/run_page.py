"""A run's page: its scores, its learning curves and each video."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from data.prediction import Prediction
from data.records import Video
from data.store.store import Store
from data.support import outputs
from data.support.console import progress
from heads.evaluation import Task
from heads.inputs.samples import Sample, read_sample
from heads.report import cards, charts, inspection, verdicts
from heads.report.provenance import contents_for, is_report
from heads.report.rendering import TEMPLATES, write_page
from heads.runs.folder import REPORT
from heads.runs.model import Model
from heads.runs.run import Run

_WORST = 8


def write_run_report(
    run: str | Path | Model | None = None,
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
    out: Path | None = None,
    frames_of: Callable[[Store, Sequence[Video]], Mapping[str, str]] | None = None,
) -> Path:
    """Score a run as `evaluate` does, and write its page, by default in its folder.

    This package decodes no videos. `frames_of` supplies thumbnails of the worst ones, by their ids.
    """
    task = Task.of(run, store, split, labels)
    folder = task.folder
    path = outputs.claim(out or (folder or Path()) / REPORT, is_report, "--out")
    evaluation, counted = task.perform()
    rows = sorted(evaluation.predictions, key=lambda r: -abs(r.count - r.truth) / max(r.truth, 1))
    by_id = {prediction.id: prediction for prediction in counted.predictions}
    drawn = _drawn(task.run, task.store, [by_id[row.id] for row in rows])
    is_constant = verdicts.is_constant(rows)
    videos = [
        (row, prediction, card, verdicts.kind_of_error(row.count, row.truth, sample, is_constant))
        for (prediction, card, sample), row in zip(drawn, rows, strict=False)
    ]
    worst = [(row, kind) for row, *_, kind in videos[:_WORST] if row.count != row.truth]
    frames = frames_of(task.store, [task.store.info(r.id) for r, _ in worst]) if frames_of else {}
    contents = contents_for(task)
    curves, inspections = {}, {}
    if isinstance(task.run, Run):
        curves = charts.learning_curves(task.run.record, task.run.settings.choose_after)
        inspections = dict(inspection.inspect_videos(task.run, task.store, rows))
    return write_page(
        path,
        TEMPLATES.get_template("run.html"),
        provenance=contents.provenance,
        name=folder.resolve().name if folder else task.run.name,
        store=Path(task.store.location).name,
        result=evaluation,
        baselines=verdicts.baselines(evaluation),
        charts={
            "Predicted against labelled counts": charts.predicted_against_true(rows),
            **curves,
        },
        videos=videos,
        inspections=inspections,
        worst=worst,
        frames=frames,
        is_constant=is_constant,
        undrawn=[by_id[row.id] for row in rows[cards.MOST_CARDS :]],
        others=contents.others,
        unshown=contents.unshown,
    )


def _drawn(
    run: Model, store: Store, predictions: Sequence[Prediction]
) -> Iterator[tuple[Prediction, cards.Card, Sample]]:
    shown = predictions[: cards.MOST_CARDS]
    with progress("Drawing", len(shown)) as advance:
        for prediction in shown:
            video = store.info(prediction.id)
            sample = read_sample(store, video, run.views[:1], *run.pooling(store.kind))
            yield prediction, cards.draw_card(prediction, sample, len(shown)), sample
            advance()
