"""A project's stages: extract each dataset, then train, evaluate and report on each run."""

import functools
from collections.abc import Mapping
from functools import partial
from typing import Any

from data import defaults
from data.errors import PipelineError
from data.store.store import open_store
from extract.extraction import ExtractRequest, extract, extraction_freshness, extraction_needs
from heads.catalog import BUILTIN, plan_of
from heads.evaluation import evaluate
from heads.report.stamp import StoreOpener
from workflows.counter import propose_first_cycles
from workflows.project.config import PlannedRun, PlannedScore, Project
from workflows.project.freshness import evaluation_freshness, report_freshness, run_freshness
from workflows.project.scheduling import Stage
from workflows.project.sweep import TrainingOptions, Trainings

_FAILURES_SHOWN = 10


def stages_of(project: Project, encoding: Mapping[str, Any], **training: Any) -> list[Stage]:
    """The stages in order. `training` takes the fields of `TrainingOptions`."""
    trainings = Trainings(project, TrainingOptions(device=encoding.get("device"), **training))
    sourced = [name for name, spec in project.datasets.items() if spec.source]
    stages, scores = [_extract(project, name, encoding) for name in sourced], project.scores
    opener = functools.cache(open_store)  # Every store is written before any report is checked.
    for planned in project.runs:
        own = [score for score in scores if score.run is planned]
        scoring = [_evaluate(project, score) for score in own]
        stages += [_train(trainings, planned), *scoring]
        if project.reports:
            stages.append(_report(project, own[0], scoring, opener))
    return stages


def _extract(project: Project, dataset: str, encoding: Mapping[str, Any]) -> Stage:

    heads = ("dense" if head == BUILTIN else head for head in project.heads_on(dataset))
    plans = sorted(set(map(plan_of, heads)))
    given = {name: encoding[name] for name in encoding.keys() & {"device", "precision"}}
    propose = partial(propose_first_cycles, **given)
    spec, store = project.datasets[dataset], project.store(dataset)

    def request() -> ExtractRequest:
        project.require_own_labels(dataset)
        return ExtractRequest(
            project.source(dataset),
            str(store.path),
            plans or defaults.DEFAULT_PLANS,
            encoder=store.encoder,
            weights=store.weights,
            grid=store.grid,
            propose=propose if spec.propose_first_cycles else None,
            labels=spec.labels,
            skip_missing=spec.skip_missing,
            prune=True,
            **encoding,
        )

    def perform() -> None:
        try:
            if failed := extract(request()).failed[:_FAILURES_SHOWN]:
                raise PipelineError("; ".join(f"{p.id}: {p.reason}" for p in failed))
        finally:
            project.opened.cache_clear()

    return Stage(
        f"extract:{dataset}",
        lambda: extraction_freshness(request(), project.opened(dataset)),
        perform,
        needs=lambda: extraction_needs(request()),
    )


def _train(trainings: Trainings, planned: PlannedRun) -> Stage:
    name, dataset = f"train:{planned.name}", planned.spec.dataset
    request = trainings.add(name, planned)
    return Stage(
        name,
        lambda: run_freshness(request, trainings.project.opened(dataset)),
        functools.partial(trainings.perform, name),
        [f"extract:{dataset}"],
        functools.partial(trainings.needs, name),
        trainings.together,
    )


def _evaluate(project: Project, score: PlannedScore) -> Stage:
    return Stage(
        f"evaluate:{score.name}",
        lambda: evaluation_freshness(score.run.folder, project.opened(score.dataset), score.split),
        lambda: evaluate(score.run.folder, project.opened(score.dataset), score.split),
        [f"train:{score.run.name}", f"extract:{score.dataset}"],
    )


def _report(
    project: Project, shown: PlannedScore, scoring: list[Stage], opener: StoreOpener
) -> Stage:
    folder = shown.run.folder

    def perform() -> None:
        from heads.report import write_run_report
        from workflows.outputs.report.stored_frames import frames_of

        write_run_report(folder, project.opened(shown.dataset), shown.split, frames_of=frames_of)

    return Stage(
        f"report:{shown.run.name}",
        lambda: report_freshness(folder, project.opened(shown.dataset), shown.split, opener),
        perform,
        [stage.name for stage in scoring],
    )
