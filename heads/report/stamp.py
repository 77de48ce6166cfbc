"""A report names what it was made from in its first lines, so that its freshness is a glance."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from data.errors import PipelineError
from data.store.store import Store, open_store
from heads.evaluation import Task
from heads.evaluation.results import Evaluation, saved_evaluations
from heads.runs.folder import resolve_location
from heads.runs.records import fingerprint

StoreOpener = Callable[[str, str], Store]  # from a location and a label set

_HEAD = re.compile(rb'<!doctype html>.*?<meta name="made-from" content="(\w*)">', re.DOTALL)
_HEAD_BYTES = 1024


@dataclass(frozen=True)
class Contents:
    """What a run's page shows beside its own score."""

    others: list[Evaluation]  # the run's other evaluations that are still true
    unshown: int  # those that are stale, or whose store is not at hand
    stamp: str


def contents_for(task: Task, opener: StoreOpener = open_store) -> Contents:
    saved = saved_evaluations(task.folder) if task.folder else {}
    rest = {path: evaluation for path, evaluation in saved.items() if path != task.path}
    others = [other for other in rest.values() if _is_current(other, task, opener)]
    shown = task.path and task.path.name, task.provenance, task.inputs
    stamp = fingerprint([shown, [other.inputs for other in others], len(rest)])
    return Contents(others, len(rest) - len(others), stamp)


def stamp_in(path: Path) -> str | None:
    """None unless the file is a page of ours."""
    with suppress(OSError), path.open("rb") as file:
        if found := _HEAD.match(file.read(_HEAD_BYTES)):
            return found[1].decode()
    return None


def is_report(path: Path) -> bool:
    return stamp_in(path) is not None


def _is_current(other: Evaluation, shown: Task, opener: StoreOpener) -> bool:
    location = resolve_location(other.store, shown.folder or Path())
    if "://" in location and location != shown.store.location:
        return False  # A teammate's run must not send us to an address.
    try:
        task = Task.of(shown.run, opener(location, other.labels), other.split, hints=other.hints)
        return not task.why_stale(other)
    except PipelineError:
        return False
