"""`status` and `run`, and their stages: extract each dataset, then train, evaluate and report."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from data import defaults
from data.errors import PipelineError
from data.sources.reading import AnyPath
from data.store.store import open_store
from data.views import DENSE, View
from extract.extraction import ExtractRequest, extract, extraction_freshness, extraction_needs
from heads.catalog import plan_of
from heads.evaluation import evaluate
from heads.report.provenance import StoreOpener
from heads.settings import resolve
from workflows.counter import Counter
from workflows.project.comparison_tables import with_tables
from workflows.project.config import PlannedRun, PlannedScore, Project
from workflows.project.freshness import evaluation_freshness, report_freshness, run_freshness
from workflows.project.scheduling import Stage, Stages, bring_up_to_date, check_all
from workflows.project.training import TrainingOptions, Trainings
from workflows.proposals import propose_first_cycles

_FAILURES_SHOWN = 10


def status(config: AnyPath = defaults.PROJECT) -> Stages:
    """Say for each stage of a pipeline.yaml whether it is fresh, and why not."""
    return check_all(stages_of(Project(Path(config)), {}))


def run(
    config: AnyPath = defaults.PROJECT,
    dry_run: bool = False,
    force: bool = False,
    keep_going: bool = False,
    allow_outside: bool = False,
    jobs: int | None = None,
    curves: Sequence[str] = (),
    **encoding: Any,
) -> Stages:
    """Bring a pipeline.yaml up to date. `encoding` takes `device`, `precision` and `ray`."""
    project = Project(Path(config))
    if not (dry_run or allow_outside):
        project.require_inside()
    stages = stages_of(project, encoding, force=force, jobs=jobs, curves=curves)
    result = bring_up_to_date(stages, dry_run, force, keep_going)
    return result if dry_run else with_tables(project, result)


def stages_of(project: Project, encoding: Mapping[str, Any], **training: Any) -> list[Stage]:
    """List the stages in order. `training` takes the fields of `TrainingOptions`."""
    trainings = Trainings(project, TrainingOptions(device=encoding.get("device"), **training))
    with_source = [name for name, spec in project.datasets.items() if spec.source]
    stages, scores = [_extract(project, name, encoding) for name in with_source], project.scores
    opener = cache(open_store)  # Every store is written before any report is checked.
    for planned in project.runs:
        own = [score for score in scores if score.run is planned]
        scoring = [_evaluate(project, score) for score in own]
        stages += [_train(trainings, planned), *scoring]
        if project.reports:
            stages.append(_report(project, own[0], scoring, opener))
    return stages


def _extract(project: Project, dataset: str, encoding: Mapping[str, Any]) -> Stage:
    views = sorted({view.name for run in project.runs_on(dataset) for view in _views_read(run)})
    given = {name: encoding[name] for name in encoding.keys() & {"device", "precision"}}
    spec, store = project.datasets[dataset], project.store(dataset)

    def request() -> ExtractRequest:
        project.require_own_labels(dataset)
        project.require_scored_splits(dataset)
        builtin = Counter(**given) if spec.propose_first_cycles else None
        return ExtractRequest(
            project.source(dataset),
            str(store.path),
            views or defaults.DEFAULT_PLANS,
            encoder=store.encoder,
            weights=store.weights,
            grid=store.grid,
            propose=partial(propose_first_cycles, builtin) if builtin else None,
            labels=spec.labels,
            skip_missing=spec.skip_missing,
            prune=True,
            **encoding,
        )

    def perform() -> None:
        try:
            if failed := extract(request()).failed[:_FAILURES_SHOWN]:
                raise PipelineError("; ".join(p.describe() for p in failed))
        finally:
            project.opened.cache_clear()

    return Stage(
        f"extract:{dataset}",
        lambda: extraction_freshness(request(), project.opened(dataset)),
        perform,
        needs=lambda: extraction_needs(request()),
    )


def _views_read(planned: PlannedRun) -> Sequence[View]:
    if planned.is_builtin:
        return [DENSE]
    head = planned.spec.head
    return resolve(head, planned.settings, planned.spec.preset).views(plan_of(head))


def _train(trainings: Trainings, planned: PlannedRun) -> Stage:
    name, dataset = f"train:{planned.name}", planned.spec.dataset
    request = trainings.add(name, planned)
    return Stage(
        name,
        lambda: run_freshness(request, trainings.project.opened(dataset)),
        partial(trainings.perform, name),
        [f"extract:{dataset}"],
        partial(trainings.needs, name),
        trainings.perform_in_parallel,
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
        from workflows.outputs.report.thumbnails import frames_of

        write_run_report(folder, project.opened(shown.dataset), shown.split, frames_of=frames_of)

    return Stage(
        f"report:{shown.run.name}",
        lambda: report_freshness(folder, project.opened(shown.dataset), shown.split, opener),
        perform,
        [stage.name for stage in scoring],
    )
