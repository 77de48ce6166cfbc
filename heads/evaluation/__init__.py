"""Scoring a run on a store. Torch is imported only when videos are counted."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from data.errors import PipelineError
from data.records import Problem, Video
from data.store.store import Store
from data.support.console import log
from data.support.plugins import PluginError
from data.support.words import first_few
from heads import metrics
from heads.evaluation.builtin import builtin_pooling, builtin_score
from heads.evaluation.comparison import Comparison, tabulate
from heads.evaluation.results import (
    Constant,
    Evaluation,
    Scored,
    evaluation_path,
    read_evaluation,
    save_evaluation,
)
from heads.runs.code import code_fingerprint
from heads.runs.folder import runs_under
from heads.runs.records import features_fingerprint, fingerprint
from heads.runs.run import Run, open_run
from heads.settings import recorded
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

    @cached_property
    def inputs(self) -> str:
        """A fingerprint of all that the score takes from the store."""
        chosen, store = self.selection, self.store
        videos = [(v.id, v.labels, features_fingerprint(v, self.run.views)) for v in chosen.videos]
        kind = msgspec.structs.replace(store.kind, weights="")
        features = [kind, self.run.poolings_of(store), builtin_pooling(store, chosen.videos)]
        coverage = [chosen.listed, chosen.left_out, sorted(chosen.seen), self.notes]
        return fingerprint([videos, features, coverage, self.constant()])

    @cached_property
    def counter(self) -> dict[str, Any]:
        """The fields of a result that say what counted."""
        record = self.run.record
        return {
            "weights": record.weights,
            "settings": recorded(self.run.settings),
            "trained_on": fingerprint([(v.features, v.labels) for v in record.recipe.videos]),
            "code": code_fingerprint(record.recipe.head),
        }

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self.run.caveats(self.store), *self.selection.notices]
        # Only a video in common shows that two stores mean the same by a group's name.
        held_out = [v for v in self.selection.videos if v.id not in self.selection.seen]
        trained = {video.group for video in self.run.record.recipe.videos if video.group}
        if common := sorted(trained & {video.labels.group for video in held_out}):
            notes.append(
                f"The run was trained on groups of the same names ({first_few(common)}). If they "
                "are the same groups, this score is not held out."
            )
        return notes

    def constant(self) -> tuple[int, str]:
        """The best constant answer, and which videos it was chosen on."""
        counted = [video for video in self.selection.training if video.labels.truth is not None]
        counts = [video.labels.truth or 0 for video in counted or self.selection.videos]
        return metrics.best_constant(counts), "training videos" if counted else "scored videos"

    def saved(self) -> Evaluation | None:
        """The result that an earlier evaluation left, fresh or not."""
        saved = read_evaluation(path) if (path := self.path) else None
        names = {"run": self.run.name, "store": self.store.location}
        return msgspec.structs.replace(saved, **names) if saved else None

    def why_stale(self, saved: Evaluation) -> str | None:
        if changed := {name for name, now in self.counter.items() if getattr(saved, name) != now}:
            return "the code that counts changed" if changed == {"code"} else "the run changed"
        if saved.inputs == self.inputs:
            return None
        before = {row.id: row.truth for row in saved.predictions}
        for video in self.selection.videos:
            if video.id not in before:
                return f"{video.id} is new"
            if (count := before.pop(video.id)) != video.labels.truth:
                return f"the count of {video.id} is {video.labels.truth}, not {count}"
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
        truths = [video.labels.truth or 0 for video in videos]
        seen = self.selection.seen
        rows = [
            Scored(v.id, truth, p.count, p.estimate, p.confidence, v.labels.action, v.id in seen)
            for v, truth, p in zip(videos, truths, counted.predictions, strict=True)
        ]
        is_hinted = self.hints and not run.needs_first_cycle
        counts = [row.count for row in rows]
        overall, (answer, chosen_on) = metrics.score(truths, counts), self.constant()
        constant = metrics.score(truths, [answer] * len(rows))
        mae_interval, obo_interval = metrics.intervals(truths, counts)
        return Evaluation(
            run=run.name,
            head=run.record.recipe.head,
            encoder=self.store.kind.describe(),
            store=self.store.location,
            labels=self.store.labels,
            split=self.selection.split,
            hints=self.hints,
            mae=overall.mae,
            obo=overall.obo,
            videos=len(rows),
            listed=self.selection.listed,
            seen=len(seen),
            zero_counts=truths.count(0),
            mae_interval=mae_interval,
            obo_interval=obo_interval,
            unrounded=metrics.score(truths, [row.estimate for row in rows]),
            constant=Constant(constant.mae, constant.obo, len(rows), answer, chosen_on),
            first_cycle_rule=first_cycle_rule(videos) if self.hints else None,
            builtin=builtin_score(self.store, videos, is_hinted) if run.folder else None,
            by_action=_grouped(sorted(rows, key=lambda r: r.action or ""), lambda r: r.action),
            by_count=_grouped(sorted(rows, key=lambda r: r.truth), _count_range),
            left_out=self.selection.left_out,
            notes=self.notes,
            predictions=rows,
            inputs=self.inputs,
            **self.counter,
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
    """Tabulate evaluations, runs and folders of runs. A fresh saved result is not made again.

    A run whose head's package is missing or broken is listed under `skipped`.
    """
    evaluations, skipped = [], []
    for item in results:
        if isinstance(item, Evaluation):
            evaluations.append(item)
            continue
        for folder in runs_under(Path(item).expanduser()) or [Path(item)]:
            try:
                evaluations.append(Task.of(folder, store, split, labels).result())
            except PluginError as error:
                skipped.append(Problem(str(folder), str(error)))
    if skipped and not evaluations:
        raise PluginError(skipped[0].reason)
    return Comparison(tabulate(evaluations), skipped)


def first_cycle_rule(videos: Sequence[Video]) -> metrics.Score | None:
    """What "length ÷ first cycle's length" scores, on the videos that have one."""
    marked = [(video, *cycle) for video in videos if (cycle := video.labels.first_cycle)]
    answers = [metrics.whole(video.n_frames / (end - start)) for video, start, end in marked]
    truths = [video.labels.truth or 0 for video, _, _ in marked]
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
