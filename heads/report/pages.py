"""Filling the templates."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from data.store.store import Store
from data.support import outputs, words
from data.support.console import printable, progress
from heads import summaries
from heads.evaluation import Task
from heads.prediction import Predictions
from heads.report import cards, charts
from heads.report.stamp import contents_for, is_report
from heads.runs.folder import REPORT
from heads.runs.run import Run
from heads.samples import read_sample

_MOST_CARDS = 1000  # The other videos get a row of a table.
_MOST_THUMBNAILS = 3000  # on a page
_WORST = 8

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("heads.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.globals |= {"summaries": summaries, "WIDTH": cards.WIDTH, "HEIGHT": cards.HEIGHT}
_TEMPLATES.filters["counted"] = words.counted
_TEMPLATES.filters["clock"] = lambda t: (
    f"{t:.1f} s" if t < 60 else f"{t // 60:.0f}:{int(t % 60):02}"
)


def write_run_report(
    run: str | Path | Run | None = None,
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
    out: Path | None = None,
) -> Path:
    """Score a run as `evaluate` does, and write its page, by default in its folder."""
    task = Task.of(run, store, split, labels)
    folder, record = task.run.folder, task.run.record
    path = outputs.claim(out or (folder or Path()) / REPORT, is_report, "--out")
    evaluation, counted = task.perform()
    rows = sorted(evaluation.predictions, key=lambda r: -abs(r.count - r.truth) / max(r.truth, 1))
    contents = contents_for(task)
    return _write(
        path,
        "run.html",
        stamp=contents.stamp,
        name=folder.resolve().name if folder else task.run.name,
        store=Path(task.store.location).name,
        result=evaluation,
        curves=charts.learning_curves(record),
        scatter=charts.predicted_against_true(rows),
        worst=[row for row in rows[:_WORST] if row.count != row.truth],
        others=contents.others,
        unshown=contents.unshown,
        **_videos(task.run, task.store, counted, [row.id for row in rows], {}),
    )


def write_prediction_report(
    path: str | Path,
    run: Run,
    store: Store,
    predictions: Predictions,
    thumbnails: Mapping[str, Sequence[bytes]],
) -> Path:
    """Write the page of what `predict` returned, with JPEG pictures of the repetitions."""
    ids = [prediction.id for prediction in predictions.predictions]
    return _write(
        outputs.claim(path, is_report, "--report"),
        "predictions.html",
        stamp="",
        name=Path(run.name).name,
        failed=predictions.failed,
        counted_ids=set(ids),
        total=sum(prediction.count for prediction in predictions.predictions),
        **_videos(run, store, predictions, ids, thumbnails),
    )


def _videos(
    run: Run,
    store: Store,
    counted: Predictions,
    ids: list[str],
    thumbnails: Mapping[str, Sequence[bytes]],
) -> dict[str, Any]:
    by_id = {prediction.id: prediction for prediction in counted.predictions}
    shown, drawn = ids[:_MOST_CARDS], []
    side = 320 if len(shown) <= 30 else 160 if len(shown) <= 200 else 64
    with progress("Drawing", len(shown)) as advance:
        for id in shown:
            sample = read_sample(store, store.info(id), run.views[:1], *run.pooling(store.kind))
            pictures = _spread(thumbnails.get(id, ()), _MOST_THUMBNAILS // len(shown))
            drawn.append(cards.draw_card(by_id[id], counted.counts[id], sample, pictures, side))
            advance()
    return {"cards": drawn, "undrawn": [by_id[id] for id in ids[_MOST_CARDS:]]}


def _spread(pictures: Sequence[bytes], most: int) -> list[bytes]:
    places = np.linspace(0, len(pictures) - 1, min(most, len(pictures)))
    return [pictures[round(place)] for place in places]


def _write(path: Path, template: str, **values: Any) -> Path:
    with outputs.writing(path) as temporary:
        temporary.write_bytes(_TEMPLATES.get_template(template).render(values).encode())
    return path
