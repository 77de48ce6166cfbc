"""A project's tables: one for each evaluation, saved in every format. No torch."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from data.defaults import TABLE_FORMATS
from data.errors import PipelineError
from data.support import files
from data.support.console import log
from heads.catalog import BUILTIN
from heads.comparisons import comparison_text
from heads.evaluation import Task, builtin_beside, compare
from heads.evaluation.comparison import Comparison
from heads.evaluation.results import Evaluation
from workflows.project.config import PlannedScore, Project
from workflows.project.scheduling import SavedTable, Stages, StageState


def with_tables(project: Project, result: Stages) -> Stages:
    """Add and save each table whose scores are all up to date."""
    unfinished = {stage.name for stage in result.stages if stage.action in {"failed", "skipped"}}
    states, tables = list(result.stages), []
    for (title, scores), stem in zip(project.tables.items(), _stems(project), strict=True):
        if any({f"extract:{s.dataset}", f"evaluate:{s.name}"} & unfinished for s in scores):
            continue
        try:
            table = compare(_results(project, scores))
        except PipelineError as error:
            states.append(StageState(f"table:{stem}", "missing", "", "failed", str(error)))
            continue
        saved = _save(table, project.tables_folder, stem)
        tables.append(SavedTable(title, comparison_text(table), saved))
    return Stages(states, tables)


def _results(project: Project, scores: list[PlannedScore]) -> Iterator[Evaluation]:
    """Runs are named from the project's folder, so the table is the same from anywhere."""
    tasks = {
        score.name: Task.of(score.run.folder, project.opened(score.dataset), score.split)
        for score in scores
        if not score.run.is_builtin
    }
    for score in scores:
        if not score.run.is_builtin:
            yield replace(tasks[score.name].result(), run=f"runs/{score.run.name}")
            continue
        store = project.opened(score.dataset)
        beside = builtin_beside(task for task in tasks.values() if task.store is store)
        yield from (task.result() for task in beside or [Task.of(BUILTIN, store, score.split)])


def _stems(project: Project) -> list[str]:
    """Make a distinct file name from each table's title, which may be any text."""
    stems: dict[str, str] = {}
    for title in project.tables:
        stem = re.sub(r"[^\w-]+", "_", title[:50]) or "runs"
        while stem.casefold() in stems:
            stem += "_"
        stems[stem.casefold()] = stem
    return list(stems.values())


def _save(table: Comparison, folder: Path, stem: str) -> list[str]:
    contents = {
        folder / f"{stem}{suffix}": f"{comparison_text(table, form)}\n".encode()
        for form, suffix in TABLE_FORMATS.items()
    }
    for form, suffix in TABLE_FORMATS.items() if table.actions else ():
        text = comparison_text(table, form, by_action=True)
        contents[folder / f"{stem}.by-action{suffix}"] = f"{text}\n".encode()
    try:
        for path, content in contents.items():
            if not path.is_file() or path.read_bytes() != content:
                files.write_whole(path, content)
    except OSError as error:
        log.warning("The table is not saved in %s: %s.", folder, error.strerror)
        return []
    return [str(path) for path in contents]
