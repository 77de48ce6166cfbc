"""Evaluate one model on one store's test videos. Torch is imported only when videos are counted."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from data.errors import PipelineError
from data.records import Video, group_key
from data.store.store import Store
from data.support.console import log
from data.support.words import first_few
from data.sync.remembered_sources import extract_command
from heads.evaluation import metrics
from heads.evaluation.builtin import (
    builtin_answers,
    builtin_pooling,
    builtin_saw,
    builtin_score,
)
from heads.evaluation.code_fingerprint import code_fingerprint
from heads.evaluation.localisation import localise
from heads.evaluation.results import (
    Answer,
    Constant,
    Evaluation,
    VideoScore,
    evaluation_path,
    read_evaluation,
    save_evaluation,
)
from heads.inputs.folds import select_by_fold
from heads.inputs.splits import TestVideos, groups_by_content, select_test_videos
from heads.runs.model import Builtin, Model
from heads.runs.records import TrainingVideo, features_fingerprint, fingerprint
from heads.runs.run import Run, open_run, open_store_for
from heads.settings import recorded

if TYPE_CHECKING:
    from data.prediction import Predictions

_COUNT_RANGES = {0: "0", 1: "1-5", 6: "6-10", 11: "11-20", 21: "21-50", 51: "51+"}


@dataclass(frozen=True)
class Task:
    """A model, and the videos that it is to be tested on."""

    run: Model
    store: Store
    test: TestVideos
    hints: bool

    @classmethod
    def of(
        cls,
        run: str | Path | Model | None,
        store: str | Store | None,
        split: str | None = None,
        labels: str | None = None,
        hints: bool = False,
    ) -> "Task":
        run = run if isinstance(run, Model) else open_run(run)
        store = open_store_for(run, store, labels)
        run.require_features_of(store)
        asked = store, run.plan, run.views, split
        used = _training_videos(run)
        seen = frozenset(video.content for video in used)
        fold_of = {video.content: video.fold for video in used if video.fold}
        test = select_by_fold(*asked, fold_of) if fold_of else select_test_videos(*asked, seen)
        return cls(run, store, test, hints or run.needs_first_cycle)

    def for_builtin(self) -> "Task":
        """The task of testing `builtin` on the same videos."""
        if not builtin_pooling(self.store, self.test.videos):
            raise PipelineError(
                f"builtin needs the dense view of the videos that {self.run.name} is scored on. "
                f"Run {extract_command(self.store, 'dense')}."
            )
        test = replace(self.test, seen=frozenset(), folds={}, notices=[])
        return Task(Builtin(), self.store, test, hints=False)

    @property
    def folder(self) -> Path | None:
        """The run's folder, in which the result is saved. `builtin` has none."""
        return self.run.folder if isinstance(self.run, Run) else None

    @property
    def path(self) -> Path | None:
        if not self.folder:
            return None
        names = self.store.location, self.store.labels, self.test.split
        return evaluation_path(self.folder, *names, self.hints)

    @cached_property
    def inputs(self) -> str:
        """A fingerprint of everything in the store that the score depends on."""
        test, store = self.test, self.store
        videos = [(v.id, v.labels, features_fingerprint(v, self.run.views)) for v in test.videos]
        spec = msgspec.structs.replace(store.kind, weights="")
        features = [spec, self.run.poolings_of(store), builtin_pooling(store, test.videos)]
        coverage = [test.listed, test.left_out, sorted(test.seen), self._builtin_saw, self.notes]
        grouping = [test.folds, [self._group_of[video.content] for video in test.videos]]
        return fingerprint([videos, features, coverage, grouping, self.constant()])

    @cached_property
    def _group_of(self) -> dict[str, str]:
        return groups_by_content(self.store.videos())

    @cached_property
    def _builtin_saw(self) -> int:
        return builtin_saw(self._group_of, self.test.videos)

    @cached_property
    def provenance(self) -> dict[str, Any]:
        """The fields of an `Evaluation` that identify the weights, settings and code."""
        run = self.run
        weights = code = code_fingerprint(run.head_name)  # It covers the shipped weights.
        if isinstance(run, Run):
            folds = [fold.weights for fold in run.record.folds]
            weights = fingerprint([run.record.weights, folds]) if folds else run.record.weights
        return {
            "weights": weights,
            "settings": recorded(self.run.settings),
            "trained_on": fingerprint([(v.features, v.labels) for v in _training_videos(run)]),
            "code": code,
        }

    @cached_property
    def notes(self) -> list[str]:
        test = self.test
        notes = [*self.run.caveats(self.store), *test.notices]
        if proposed := sum(self.hints and video.labels.is_proposed for video in test.videos):
            saw = f" It was trained on {self._builtin_saw} of the videos or their groups."
            notes.append(
                f"builtin proposed {proposed} of these {len(test.videos)} first cycles, so this "
                f"score and the rule's partly measure builtin.{saw if self._builtin_saw else ''}"
            )
        if self._builtin_saw and self.run.head_name == "dense":
            origin = " The run starts from builtin's weights." if self.folder else ""
            notes.append(
                f"builtin was trained on {self._builtin_saw} of these videos, or on their groups, "
                f"so this score is not held out.{origin}"
            )
        # Two stores may use one name for different groups, so a shared name only gets a note.
        held_out = [v for v in test.videos if v.id not in test.seen and v.id not in test.folds]
        trained = {group_key(video.group) for video in _training_videos(self.run) if video.group}
        groups = {video.labels.group for video in held_out if video.labels.group}
        if common := sorted(group for group in groups if group_key(group) in trained):
            notes.append(
                f"The run was trained on groups of the same names ({first_few(common)}). If they "
                "are the same groups, this score is not held out."
            )
        return notes

    def constant(self) -> tuple[int, str]:
        """The best constant answer, and which videos it was chosen on."""
        counted = [video for video in self.test.training if video.labels.truth is not None]
        counts = [video.labels.truth or 0 for video in counted or self.test.videos]
        return metrics.best_constant(counts), "training videos" if counted else "scored videos"

    def saved(self) -> Evaluation | None:
        """The saved result of an earlier evaluation, which may be stale."""
        saved = read_evaluation(path) if (path := self.path) else None
        names = {"run": self.run.name, "store": self.store.location}
        return msgspec.structs.replace(saved, **names) if saved else None

    def why_stale(self, saved: Evaluation) -> str | None:
        if changed := {
            name for name, now in self.provenance.items() if getattr(saved, name) != now
        }:
            return "the code that counts changed" if changed == {"code"} else "the run changed"
        if saved.inputs == self.inputs:
            return None
        before = {row.id: row.truth for row in saved.predictions}
        for video in self.test.videos:
            if video.id not in before:
                return f"{video.id} is new"
            if (count := before.pop(video.id)) != video.labels.truth:
                return f"the count of {video.id} is {video.labels.truth}, not {count}"
        return f"{min(before)} is no longer scored" if before else "features or labels changed"

    def result(self) -> Evaluation:
        """Return the saved evaluation if it is up to date, and otherwise make a new one."""
        if not isinstance(self.run, Run):
            return self._score(builtin_answers(self.store, self.test.videos, self.hints))
        saved = self.saved()
        return saved if saved and not self.why_stale(saved) else self.perform()[0]

    def perform(self) -> tuple[Evaluation, "Predictions"]:
        """Count and score the videos, and save the result with the run if that can be written."""
        counted = self._count()
        if counted.failed:  # Leaving failures out would make the score look better than it is.
            problem = counted.failed[0]
            raise PipelineError(f"{problem.id} cannot be scored: {problem.reason}")
        evaluation = self._score([Answer.of(one) for one in counted.predictions])
        if path := self.path:
            try:
                save_evaluation(evaluation, path)
            except OSError as error:
                log.warning("The result is not saved in %s: %s.", path.parent, error.strerror)
        return evaluation, counted

    def _count(self) -> "Predictions":
        """Each video is counted by the fold that did not see it, if there is one."""
        from data.prediction import Predictions
        from heads.counting import count_store

        by_fold, counted = defaultdict(list), Predictions([], [])
        for video in self.test.videos:
            by_fold[self.test.folds.get(video.id)].append(video)
        for fold, videos in by_fold.items():
            model = self.run.for_fold(fold) if isinstance(self.run, Run) else self.run
            part = count_store(model, self.store, videos, self.hints)
            counted.predictions.extend(part.predictions)
            counted.failed.extend(part.failed)
        counted.predictions.sort(key=lambda one: one.id)  # the order of the test videos
        return counted

    def _row(self, video: Video, answer: Answer) -> VideoScore:
        return VideoScore(
            video.id,
            video.labels.truth or 0,
            answer.count,
            answer.estimate,
            answer.confidence,
            video.labels.action,
            seen=video.id in self.test.seen,
            fold=self.test.folds.get(video.id),
            family=self._group_of[video.content],
            footage=fingerprint(video.content_key),
            proposed=self.hints and video.labels.is_proposed,
        )

    def _score(self, answers: list[Answer]) -> Evaluation:
        run, videos = self.run, self.test.videos
        truths = [video.labels.truth or 0 for video in videos]
        rows = [self._row(*pair) for pair in zip(videos, answers, strict=True)]
        is_hinted = self.hints and not run.needs_first_cycle
        counts = [row.count for row in rows]
        overall, (answer, chosen_on) = metrics.score(truths, counts), self.constant()
        constant = metrics.score(truths, [answer] * len(rows))
        mae_interval, obo_interval = metrics.intervals(truths, counts)
        return Evaluation(
            run=run.name,
            head=run.head_name,
            encoder=self.store.kind.describe(),
            store=self.store.location,
            labels=self.store.labels,
            split=self.test.split,
            hints=self.hints,
            mae=overall.mae,
            obo=overall.obo,
            rmse=overall.rmse,
            videos=len(rows),
            listed=self.test.listed,
            seen=len(self.test.seen),
            zero_counts=truths.count(0),
            mae_interval=mae_interval,
            obo_interval=obo_interval,
            unrounded=metrics.score(truths, [row.estimate for row in rows]),
            constant=Constant(
                *msgspec.structs.astuple(constant), answer=answer, chosen_on=chosen_on
            ),
            first_cycle_rule=first_cycle_rule(videos) if self.hints else None,
            builtin=builtin_score(self.store, videos, is_hinted) if isinstance(run, Run) else None,
            builtin_saw=self._builtin_saw,
            localisation=localise(videos, [one.repetitions for one in answers]),
            by_action=_grouped(sorted(rows, key=lambda r: r.action or ""), lambda r: r.action),
            by_count=_grouped(sorted(rows, key=lambda r: r.truth), _count_range),
            by_fold=_grouped(sorted(rows, key=lambda r: r.fold or 0), lambda r: str(r.fold or "")),
            left_out=self.test.left_out,
            notes=self.notes,
            predictions=rows,
            inputs=self.inputs,
            **self.provenance,
        )


def _training_videos(model: Model) -> list[TrainingVideo]:
    """The videos that trained a run or chose its checkpoint. `builtin_saw` covers builtin's."""
    return model.record.recipe.videos if isinstance(model, Run) else []


def first_cycle_rule(videos: Sequence[Video]) -> metrics.Score | None:
    """Score the rule "length ÷ first cycle's length" on the videos that have a first cycle."""
    marked = [(video, *cycle) for video in videos if (cycle := video.labels.first_cycle)]
    answers = [metrics.whole(video.n_frames / (end - start)) for video, start, end in marked]
    truths = [video.labels.truth or 0 for video, _, _ in marked]
    return metrics.score(truths, answers) if marked else None


def _count_range(row: VideoScore) -> str:
    return list(_COUNT_RANGES.values())[bisect.bisect(list(_COUNT_RANGES), row.truth) - 1]


def _grouped(
    rows: list[VideoScore], key: Callable[[VideoScore], str | None]
) -> dict[str, metrics.Score]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return {
        name: metrics.score([row.truth for row in group], [row.count for row in group])
        for name, group in groups.items()
        if name
    }
