"""Filling the templates."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from data.errors import PipelineError
from data.records import Problem
from data.store.store import Store
from data.support import outputs, words
from data.support.console import printable, progress
from heads.evaluation import Task, summary
from heads.inputs.samples import Sample, read_sample
from heads.prediction import Prediction, Predictions
from heads.report import cards, charts, insides, pictures, verdicts
from heads.report.stamp import contents_for, is_report
from heads.runs.folder import REPORT
from heads.runs.model import Model
from heads.runs.run import Run

_MOST_CARDS = 1000  # The other videos get a row of a table.
_WORST = 8


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}"


def _chance(probability: float) -> str:
    return f"{min(probability, 0.99):.0%}"  # Rounding must not make a certainty.


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("heads.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.globals |= {
    "summaries": summary,
    "WIDTH": cards.WIDTH,
    "HEIGHT": cards.HEIGHT,
    "inline": lambda name: Markup((Path(__file__).parent / name).read_text(encoding="utf-8")),
}
_TEMPLATES.filters |= {"counted": words.counted, "clock": _clock, "chance": _chance}


def write_run_report(
    run: str | Path | Model | None = None,
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
    out: Path | None = None,
) -> Path:
    """Score a run as `evaluate` does, and write its page, by default in its folder."""
    task = Task.of(run, store, split, labels)
    folder = task.folder
    path = outputs.claim(out or (folder or Path()) / REPORT, is_report, "--out")
    evaluation, counted = task.perform()
    rows = sorted(evaluation.predictions, key=lambda r: -abs(r.count - r.truth) / max(r.truth, 1))
    by_id = {prediction.id: prediction for prediction in counted.predictions}
    drawn = _drawn(task.run, task.store, counted, [by_id[row.id] for row in rows])
    videos = [
        (row, prediction, card, verdicts.kind_of_error(row.count, row.truth, sample))
        for (prediction, card, sample), row in zip(drawn, rows, strict=False)
    ]
    contents = contents_for(task)
    curves, inner = {}, {}
    if isinstance(task.run, Run):
        curves = charts.learning_curves(task.run.record, task.run.settings.choose_after)
        inner = dict(insides.look_inside(task.run, task.store, rows))
    return _write(
        path,
        "run.html",
        stamp=contents.stamp,
        name=folder.resolve().name if folder else task.run.name,
        store=Path(task.store.location).name,
        result=evaluation,
        comparisons=verdicts.comparisons(evaluation),
        charts={
            "Predicted against labelled counts": charts.predicted_against_true(rows),
            **curves,
        },
        videos=videos,
        insides=inner,
        worst=[(row, kind) for row, *_, kind in videos[:_WORST] if row.count != row.truth],
        undrawn=[by_id[row.id] for row in rows[_MOST_CARDS:]],
        others=contents.others,
        unshown=contents.unshown,
    )


def write_prediction_report(
    path: str | Path,
    run: Model,
    store: Store,
    result: Predictions,
    glimpse: pictures.Glimpse | None = None,
) -> Path:
    """Write the page of what `predict` returned. Pictures that fail are added to `.failed`."""
    path, predictions, videos = outputs.claim(path, is_report, "--report"), result.predictions, []
    for place, (prediction, card, _) in enumerate(_drawn(run, store, result, predictions)):
        video, sharing = store.info(prediction.id), min(len(predictions), _MOST_CARDS)
        seen = pictures.Pictures(pictures.uncounted(prediction, video))
        try:
            if glimpse:
                seen = pictures.pictures_of(prediction, video, glimpse, place, sharing)
        except (PipelineError, OSError, ValueError) as error:
            result.failed.append(Problem(video.id, f"it was counted, but not pictured: {error}"))
        videos.append((prediction, card, seen, video.labels.truth))
    return _write(
        path,
        "predictions.html",
        stamp="",
        name=Path(run.name).name,
        made=datetime.now().astimezone(),
        predictions=predictions,
        failed=result.failed,
        videos=videos,
        most_clips=pictures.MOST_CLIPS if glimpse else None,
        undrawn=predictions[_MOST_CARDS:],
    )


def _drawn(
    run: Model, store: Store, counted: Predictions, predictions: Sequence[Prediction]
) -> Iterator[tuple[Prediction, cards.Card, Sample]]:
    shown = predictions[:_MOST_CARDS]
    side = 320 if len(shown) <= 30 else 160 if len(shown) <= 200 else 64
    with progress("Drawing", len(shown)) as advance:
        for prediction in shown:
            video = store.info(prediction.id)
            sample = read_sample(store, video, run.views[:1], *run.pooling(store.kind))
            yield prediction, cards.draw_card(counted.counts[video.id], sample, side), sample
            advance()


def _write(path: Path, template: str, **values: Any) -> Path:
    with outputs.writing(path) as temporary:
        temporary.write_bytes(_TEMPLATES.get_template(template).render(values).encode())
    return path
