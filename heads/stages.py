"""A project's later stages: training each run, scoring it, and reporting on it."""

from dataclasses import replace

from data.project.project import PlannedRun, PlannedScore, Project
from data.project.stages import Stage
from heads import evaluation, summaries, training
from heads.catalog import plan_of
from heads.evaluation import evaluate
from heads.request import TrainRequest
from heads.runs.staleness import evaluation_freshness, report_freshness, run_freshness
from heads.settings import validate

_OURS = ".made-by-pipeline-run"


def plans_on(project: Project, dataset: str) -> list[str]:
    return sorted({plan_of(head) for head in project.heads_on(dataset)})


def run_stages(project: Project, force: bool) -> list[Stage]:
    stages, scores = [], project.scores
    for planned in project.runs:
        scoring = [_evaluate(project, score) for score in scores if score.run is planned]
        stages += [_train(project, planned, force), *scoring]
        stages += [_report(project, planned, scoring)] if project.reports else []
    return stages


def tables(project: Project) -> str:

    texts = []
    for title, scores in project.tables.items():
        tasks = (
            evaluation.Task.of(s.run.folder, project.opened(s.dataset), s.split) for s in scores
        )
        table = summaries.comparison_text(evaluation.compare(task.result() for task in tasks))
        texts.append(f"\n\n{title}\n{table}" if title else f"\n\n{table}")
    return "".join(texts)


def _train(project: Project, planned: PlannedRun, force: bool) -> Stage:

    spec, folder = planned.spec, planned.folder
    store = str(project.store(spec.dataset).path)
    request = TrainRequest(store, spec.head, folder, None, spec.preset, planned.settings)
    validate(request)

    def perform() -> None:
        # A run that was trained by hand is not this file's to replace unasked.
        labelled = replace(request, labels=project.opened(spec.dataset).labels)
        training.train(labelled, force or (folder / _OURS).is_dir())
        (folder / _OURS).mkdir(exist_ok=True)

    return Stage(
        f"train:{planned.name}",
        lambda: run_freshness(request, project.opened(spec.dataset)),
        perform,
        [f"extract:{spec.dataset}"],
    )


def _evaluate(project: Project, score: PlannedScore) -> Stage:

    return Stage(
        f"evaluate:{score.name}",
        lambda: evaluation_freshness(score.run.folder, project.opened(score.dataset), score.split),
        lambda: evaluate(score.run.folder, project.opened(score.dataset), score.split),
        [f"train:{score.run.name}", f"extract:{score.dataset}"],
    )


def _report(project: Project, planned: PlannedRun, scoring: list[Stage]) -> Stage:

    def perform() -> None:

        from heads.report import write_run_report

        shown = next(score for score in project.scores if score.run is planned)
        write_run_report(planned.folder, store=project.opened(shown.dataset), split=shown.split)

    after = [stage.name for stage in scoring]
    return Stage(f"report:{planned.name}", lambda: report_freshness(planned.folder), perform, after)
