"""A project's later stages: training each run, scoring it, and reporting on it."""

import functools
from typing import Any

from data.store.store import open_store
from heads.catalog import BUILTIN, plan_of
from heads.evaluation import evaluate
from heads.report.stamp import StoreOpener
from workflows.project.freshness import evaluation_freshness, report_freshness, run_freshness
from workflows.project.project import PlannedRun, PlannedScore, Project
from workflows.project.stages import Stage
from workflows.project.sweep import TrainingOptions, Trainings


def plans_on(project: Project, dataset: str) -> list[str]:
    heads = ("dense" if head == BUILTIN else head for head in project.heads_on(dataset))
    return sorted(set(map(plan_of, heads)))


def run_stages(project: Project, **options: Any) -> list[Stage]:
    trainings = Trainings(project, TrainingOptions(**options))
    stages, scores = [], project.scores
    opener = functools.cache(open_store)  # Every store is written before any report is checked.
    for planned in project.runs:
        own = [score for score in scores if score.run is planned]
        scoring = [_evaluate(project, score) for score in own]
        stages += [_train(trainings, planned), *scoring]
        if project.reports:
            stages.append(_report(project, own[0], scoring, opener))
    return stages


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

        write_run_report(folder, project.opened(shown.dataset), shown.split)

    return Stage(
        f"report:{shown.run.name}",
        lambda: report_freshness(folder, project.opened(shown.dataset), shown.split, opener),
        perform,
        [stage.name for stage in scoring],
    )
