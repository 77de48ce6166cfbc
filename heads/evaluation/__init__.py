"""Scoring runs on stores. Torch is imported only when videos are counted."""

from collections.abc import Iterable
from pathlib import Path

from data.records import Problem
from data.store.store import Store
from data.support.plugins import PluginError
from heads.catalog import BUILTIN
from heads.evaluation.comparison import Comparison, tabulate
from heads.evaluation.results import Evaluation
from heads.evaluation.task import Task
from heads.runs.folder import runs_under
from heads.runs.model import Model

__all__ = ["Task", "builtin_beside", "compare", "evaluate"]


def evaluate(
    run: str | Path | Model | None = None,
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
    hints: bool = False,
) -> Evaluation:
    """Score a run, by default the latest, on a store, by default its own.

    With `hints`, the labelled first cycles are also given to a head that does not need them.
    """
    return Task.of(run, store, split, labels, hints).perform()[0]


def compare(
    results: Iterable[Evaluation | str | Path],
    store: str | Store | None = None,
    split: str | None = None,
    labels: str | None = None,
) -> Comparison:
    """Tabulate evaluations, runs and folders of runs. A fresh saved result is not made again.

    `builtin` is scored on the videos that the others are. A run whose head's package is missing or
    broken is listed under `skipped`.
    """
    evaluations, tasks, skipped, builtin_index = [], [], [], None
    for item in (items := list(results)):
        if isinstance(item, Evaluation):
            evaluations.append(item)
        elif str(item) == BUILTIN:
            builtin_index = len(evaluations) if builtin_index is None else builtin_index
        else:
            for folder in runs_under(Path(item).expanduser()) or [Path(item)]:
                try:
                    task = Task.of(folder, store, split, labels)
                    evaluations.append(task.result())
                    tasks.append(task)
                except PluginError as error:
                    skipped.append(Problem(str(folder), str(error)))
    if skipped and not evaluations:
        raise PluginError(skipped[0].reason)
    if builtin_index is not None:
        given = [item for item in items if isinstance(item, Evaluation)]
        tasks += [Task.of(one.run, one.store, one.split, one.labels) for one in given]
        beside = builtin_beside(tasks) or [Task.of(BUILTIN, store, split, labels)]
        evaluations[builtin_index:builtin_index] = [task.result() for task in beside]
    return Comparison(tabulate(evaluations), skipped)


def builtin_beside(tasks: Iterable[Task]) -> list[Task]:
    """Make a task for `builtin` on each distinct set of test videos among `tasks`."""
    distinct = {
        (task.store.location, task.store.labels, *(v.id for v in task.test.videos)): task
        for task in tasks
    }
    return [task.for_builtin() for task in distinct.values()]
