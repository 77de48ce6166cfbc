"""Every change to a label set is said aloud, and can be listed and undone."""

from collections.abc import Callable

import msgspec

from data.errors import ReadOnlyError, UsageError
from data.labels.changes import Change, Tally, changes_by, listing
from data.store.label_log import LabelSet, Revision, replayed
from data.store.store import Store
from data.support.console import log


class Step(msgspec.Struct):
    revision: int
    time: str
    cause: str
    labels: Tally
    changes: list[Change]


def revise(
    store: Store,
    decide: Callable[[LabelSet], Revision],
    labels: str | None = None,
    quiet: bool = False,
) -> list[Change]:
    """Write what `decide` returns. If another writer comes first, it decides again."""
    while True:
        current = store.label_set(labels)
        revision, number = decide(current), current.revisions
        changes = changes_by(revision, current.rows)
        try:
            if not revision or store.append(revision, labels):
                break
        except ReadOnlyError:
            if revision.ids():
                raise
            break  # It would only have noted who else gives the same labels.
    if (said := listing(changes)) and not quiet:
        undo = f"store labels {store.location} --labels {labels or store.labels}"
        log.warning("%s To undo that: pipeline %s --restore %d", said, undo, number - 1)
    return changes


def history(store: Store) -> list[Step]:
    labels, steps = LabelSet(), []
    for number, revision in enumerate(store.revisions(store.labels)):
        changes = changes_by(revision, labels.rows)
        sources = ", ".join(sorted({row.source for row in (*revision.videos, *revision.listed)}))
        cause = revision.cause or sources
        steps.append(Step(number, revision.time, cause, Tally.of(changes), changes))
        labels.apply(revision)
    return steps


def restore(store: Store, number: int) -> list[Change]:
    """Add a revision that brings back the rows, and their owners, as they were after another."""
    revisions = list(store.revisions(store.labels))
    if not 0 <= number < len(revisions):
        raise UsageError(
            f"{store.location} has the revisions 0 to {len(revisions) - 1}, not {number}. "
            "--history lists them."
        )
    then = replayed(revisions[: number + 1])
    then.claims = {name: then.claims_on(name) for name in then.rows}
    return revise(store, lambda labels: labels.revision_to(then, cause=f"restore {number}"))
