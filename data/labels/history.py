"""Writing, listing and undoing the revisions of a label set."""

import itertools
import shlex
from collections.abc import Callable, Iterable

import msgspec

from data.errors import ReadOnlyError, UsageError
from data.labels.changes import Change, ChangeCounts, changes_by, describe_losses
from data.records import Listed
from data.store.label_set import LabelSet, Revision
from data.store.store import Store
from data.support.console import log
from data.support.words import counted


class RevisionSummary(msgspec.Struct):
    revision: int
    time: str
    cause: str
    labels: ChangeCounts
    changes: list[Change]


def revise(
    store: Store,
    decide: Callable[[LabelSet], Revision],
    labels: str | None = None,
    quiet: bool = False,
) -> list[Change]:
    """Write the revision that `decide` returns. It is called again if another writer came first."""
    while True:
        current = store.label_set(labels)
        revision, number = decide(current), current.revisions
        changes = changes_by(revision, current.rows)
        try:
            if not revision or store.log(labels).append(revision):
                break
        except ReadOnlyError:
            if revision.ids():
                raise
            break  # It would only have recorded that another source gives the same labels.
    if (losses := describe_losses(changes)) and not quiet:
        undo = ["store", "labels", store.location, "--labels", labels or store.labels]
        undo, keeping = [*undo, "--restore", str(number - 1)], ""
        if added := ChangeCounts.of(changes).added:
            undo.append("--keep-added")
            keeping = f", and keep the {counted(added, 'added row')}"
        log.warning("%s To undo that%s: pipeline %s", losses, keeping, shlex.join(undo))
    return changes


def set_rows(
    store: Store, rows: Iterable[Listed], dropped: Iterable[str] = (), labels: str | None = None
) -> None:
    """Drop some ids and set some rows, whichever source owns them."""
    rows, dropped = list(rows), list(dropped)

    def decide(now: LabelSet) -> Revision:
        wanted = now.copy()
        for name in dropped:
            wanted.remove(name)
        wanted.rows.update((row.id, row) for row in rows)
        return now.revision_to(wanted)

    revise(store, decide, labels, quiet=True)


def history(store: Store) -> list[RevisionSummary]:
    labels, steps = LabelSet(), list[RevisionSummary]()
    for revision in store.log().replay(labels):
        changes = changes_by(revision, labels.rows)
        sources = ", ".join(sorted({row.source for row in (*revision.videos, *revision.listed)}))
        cause = revision.cause or sources
        steps.append(
            RevisionSummary(len(steps), revision.time, cause, ChangeCounts.of(changes), changes)
        )
    return steps


def restore(store: Store, number: int, keep_added: bool = False) -> list[Change]:
    """Add a revision that brings back the rows and their claims as of revision `number`."""
    if not 0 <= number < (revisions := store.label_set().revisions):
        raise UsageError(
            f"{store.location} has the revisions 0 to {revisions - 1}, not {number}. "
            "--history lists them."
        )
    then = LabelSet()
    for revision in itertools.islice(store.log().replay(LabelSet()), number + 1):
        then.apply(revision)
    then.claims = {name: then.claims_on(name) for name in then.rows}

    def decide(now: LabelSet) -> Revision:
        wanted = then.copy()
        if keep_added:  # A video that has only been renamed since is not an added one.
            changes = changes_by(now.revision_to(then), now.rows)
            added = [change.id for change in changes if change.kind == "dropped"]
            unread = [name for name in now.rows if name not in then.rows and not now.video(name)]
            for name in added + unread:
                wanted.put(now.rows[name], now.claims_on(name))
        return now.revision_to(wanted, cause=f"restore {number}")

    return revise(store, decide)
