"""Scoring a run on a store. Torch is imported only when videos are counted."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from data.errors import PipelineError
from data.records import Video
from data.store.store import Store
from data.support.console import log
from heads import metrics
from heads.evaluation.comparison import Comparison, tabulate
from heads.evaluation.results import (
    Constant,
    Evaluation,
    Scored,
    evaluation_path,
    read_evaluation,
    save_evaluation,
)
from heads.runs.records import features_fingerprint, fingerprint
from heads.runs.run import Run, open_run, runs_under
from heads.splits import Selection, select_scored

if TYPE_CHECKING:
    from heads.prediction import Predictions

_COUNT_RANGES = {0: "0", 1: "1-5", 6: "6-10", 11: "11-20", 21: "21-50", 51: "51+"}


@dataclass(frozen=True)
class Task:
    """A run, and the videos that it is to be scored on."""

    run: Run
    store: Store
    selection: Selection
    hints: bool

    @classmethod
    def of(
        cls,
        run: str | Path | Run | None,
        store: str | Store | None,
        split: str | None = None,
        labels: str | None = None,
        hints: bool = False,
    ) -> "Task":
        run = run if isinstance(run, Run) else open_run(run)
        store = run.open_store(store, labels)
        run.require_features_of(store)
        selection = select_scored(store, run.plan, run.views, split, run.seen)
        return cls(run, store, selection, hints or run.needs_first_cycle)

    @property
    def path(self) -> Path | None:
        if not self.run.folder:
            return None
        names = self.store.location, self.store.labels, self.selection.split
        return evaluation_path(self.run.folder, *names, self.hints)

    @property
    def inputs(self) -> str:
        chosen = self.selection
        videos = [(v.id, v.labels, features_fingerprint(v, self.run.views)) for v in chosen.videos]
        grids = [min(self.store.grid(view), self.run.read_grid) for view in self.run.views]
        kind = self.store.kind.encoder, self.store.kind.preprocessing
        return fingerprint([videos, kind, grids, chosen.listed, chosen.left_out, self.constant()])

    def constant(self) -> tuple[int, str]:
        """The best constant answer, and which videos it was chosen on."""
        counted = [video for video in self.selection.training if video.labels.count is not None]
        counts = [video.labels.count or 0 for video in counted or self.selection.videos]
        return metrics.best_constant(counts), "training videos" if counted else "scored videos"

    def saved(self) -> Evaluation | None:
        """The result that an earlier evaluation left, fresh or not."""
        saved = read_evaluation(path) if (path := self.path) else None
        names = {"run": self.run.name, "store": self.store.location}
        return msgspec.structs.replace(saved, **names) if saved else None

    def why_stale(self, saved: Evaluation) -> str | None:
        if saved.weights != self.run.record.weights:
            return "the run was trained again"
        if saved.inputs == self.inputs:
            return None
        before = {row.id: row.truth for row in saved.predictions}
        for video in self.selection.videos:
            if video.id not in before:
                return f"{video.id} is new"
            if (count := before.pop(video.id)) != video.labels.count:
                return f"the count of {video.id} is {video.labels.count}, not {count}"
        return f"{min(before)} is no longer scored" if before else "features or labels changed"

    def result(self) -> Evaluation:
        saved = self.saved()
        return saved if saved and not self.why_stale(saved) else self.perform()[0]

    def perform(self) -> tuple[Evaluation, "Predictions"]:
        """Count and score the videos, and save the result with the run if that can be written."""
        from heads.prediction import predict

        counted = predict(self.run, self.store, self.selection.videos, self.hints)
        if counted.failed:  # A score that quietly drops its failures would flatter.
            problem = counted.failed[0]
            raise PipelineError(f"{problem.id} cannot be scored: {problem.reason}")
        evaluation = self._score(counted)
        if path := self.path:
            try:
                save_evaluation(evaluation, path)
            except OSError as error:
                log.warning("The result is not saved in %s: %s.", path.parent, error.strerror)
        return evaluation, counted

    def _score(self, counted: "Predictions") -> Evaluation:
        run, videos = self.run, self.selection.videos
        truths = [video.labels.count or 0 for video in videos]
        rows = [
            Scored(v.id, truth, p.count, p.estimate, p.confidence, v.labels.action, seen)
            for v, truth, p in zip(videos, truths, counted.predictions, strict=True)
            for seen in [v.content in run.seen]
        ]
        counts = [row.count for row in rows]
        overall, (answer, chosen_on) = metrics.score(truths, counts), self.constant()
        constant = metrics.score(truths, [answer] * len(rows))
        mae_interval, obo_interval = metrics.intervals(truths, counts)
        return Evaluation(
            run=run.name,
            head=run.record.recipe.head,
            store=self.store.location,
            labels=self.store.labels,
            split=self.selection.split,
            mae=overall.mae,
            obo=overall.obo,
            videos=len(rows),
            listed=self.selection.listed,
            seen=sum(row.seen for row in rows),
            zero_counts=truths.count(0),
            mae_interval=mae_interval,
            obo_interval=obo_interval,
            unrounded=metrics.score(truths, [row.estimate for row in rows]),
            constant=Constant(constant.mae, constant.obo, len(rows), answer, chosen_on),
            first_cycle_rule=first_cycle_rule(videos) if self.hints else None,
            by_action=_grouped(sorted(rows, key=lambda r: r.action or ""), lambda r: r.action),
            by_count=_grouped(sorted(rows, key=lambda r: r.truth), _count_range),
            left_out=self.selection.left_out,
            predictions=rows,
            settings=run.record.recipe.settings,
            weights=run.record.weights,
            trained_on=fingerprint([(v.features, v.labels) for v in run.record.recipe.videos]),
            inputs=self.inputs,
        )


def evaluate(
    run: str | Path | Run | None = None,
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
    hints: bool = False,
) -> Evaluation:
    """Score a run, by default the latest, on a store, by default its own.

    `hints` shows the labelled first cycles to a head that can do without them.
    """
    return Task.of(run, store, split, labels, hints).perform()[0]


def compare(
    results: Iterable[Evaluation | str | Path],
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
) -> Comparison:
    """Tabulate evaluations, runs and folders of runs. A fresh saved result is not made again."""
    evaluations = []
    for item in results:
        if isinstance(item, Evaluation):
            evaluations.append(item)
        else:
            runs = runs_under(Path(item)) or [Path(item)]
            evaluations += [Task.of(run, store, split, labels).result() for run in runs]
    return tabulate(evaluations)


def first_cycle_rule(videos: Sequence[Video]) -> metrics.Score | None:
    """What "length ÷ first cycle's length" scores, on the videos that have one."""
    marked = [(video, *cycle) for video in videos if (cycle := video.labels.first_cycle)]
    answers = [metrics.whole(video.n_frames / (end - start)) for video, start, end in marked]
    truths = [video.labels.count or 0 for video, _, _ in marked]
    return metrics.score(truths, answers) if marked else None


def _count_range(row: Scored) -> str:
    return list(_COUNT_RANGES.values())[bisect.bisect(list(_COUNT_RANGES), row.truth) - 1]


def _grouped(rows: list[Scored], key: Callable[[Scored], str | None]) -> dict[str, metrics.Score]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return {
        name: metrics.score([row.truth for row in group], [row.count for row in group])
        for name, group in groups.items()
        if name
    }
