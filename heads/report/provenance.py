"""A report starts with a fingerprint of its inputs, so its first bytes show whether it is stale."""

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

_HEADER = re.compile(rb'<!doctype html>.*?<meta name="made-from" content="(\w*)">', re.DOTALL)
_HEADER_BYTES = 1024


@dataclass(frozen=True)
class Contents:
    """What a run's page shows beside its own score."""

    others: list[Evaluation]  # the run's other evaluations that are up to date
    unshown: int  # how many more are stale, or have a store that cannot be opened
    provenance: str  # the fingerprint of all that the page shows


def contents_for(task: Task, opener: StoreOpener = open_store) -> Contents:
    saved = saved_evaluations(task.folder) if task.folder else {}
    rest = {path: evaluation for path, evaluation in saved.items() if path != task.path}
    others = [other for other in rest.values() if _is_current(other, task, opener)]
    shown = task.path and task.path.name, task.provenance, task.inputs
    provenance = fingerprint([shown, [other.inputs for other in others], len(rest)])
    return Contents(others, len(rest) - len(others), provenance)


def read_provenance(path: Path) -> str | None:
    """Return None unless this program wrote the page."""
    with suppress(OSError), path.open("rb") as file:
        if found := _HEADER.match(file.read(_HEADER_BYTES)):
            return found[1].decode()
    return None


def is_report(path: Path) -> bool:
    return read_provenance(path) is not None


def _is_current(other: Evaluation, shown: Task, opener: StoreOpener) -> bool:
    location = resolve_location(other.store, shown.folder or Path())
    if "://" in location and location != shown.store.location:
        return False  # An address in a teammate's run is never contacted.
    try:
        task = Task.of(shown.run, opener(location, other.labels), other.split, hints=other.hints)
        return not task.why_stale(other)
    except PipelineError:
        return False
