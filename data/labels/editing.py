"""`store labels`: show, export, correct and restore a store's labels, with no videos at hand."""

import msgspec

from data.defaults import LABELS, NO_SPLIT
from data.errors import PipelineError, UsageError, nearest_hint
from data.labels import history as revisions
from data.labels.by_name import LabellingByName
from data.labels.changes import Change, ChangeCounts, format_value, warn_overruled
from data.labels.field_merge import Author
from data.labels.source_identity import identify
from data.records import Listed, Problem, Video
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Dataset
from data.sources.writing import is_manifest_of_ours, write_manifest
from data.store.label_set import LabelSet, Revision
from data.store.store import Store, open_store
from data.support import outputs
from data.support.console import lines, log, table
from data.support.words import counted, first_few

_CHANGES_SHOWN = 5


class LabelsResult(msgspec.Struct, omit_defaults=True):
    store: str
    label_set: str
    revision: int
    labels: ChangeCounts
    failed: list[Problem]
    rows: list[Listed] | None = None  # They are listed if nothing else was asked for.
    history: list[revisions.RevisionSummary] | None = None
    out: str | None = None

    def describe(self) -> str:
        if self.rows is not None:
            return table(["video", "split", "count", "cycles", "source"], map(_cells, self.rows))
        parts = [f"Failed: {problem.describe()}" for problem in self.failed]
        for step in self.history or ():
            parts.append(f"{step.revision}  {step.time}  {step.cause}: {step.labels.describe()}")
            changes = [change for change in step.changes if change.kind != "added"]
            parts += [f"    {c.id}: {c.detail or c.kind}" for c in changes[:_CHANGES_SHOWN]]
            if more := changes[_CHANGES_SHOWN:]:
                parts.append(f"    and {len(more)} more, which --json lists")
        place = f"{self.store}, labels {self.label_set}, revision {self.revision}"
        parts.append(
            f"{place}: {self.labels.describe()}." if self.labels != ChangeCounts() else place
        )
        return lines(*parts, *([f"Wrote {self.out}"] if self.out else []))


def store_labels(
    location: AnyPath,
    labels: str | None = None,
    source: AnyPath | None = None,
    out: AnyPath | None = None,
    history: bool = False,
    restore: int | None = None,
    prune: bool = False,
    keep_added: bool = False,
) -> LabelsResult:
    """Label stored videos by name from `source`, or go back to the revision `restore`.

    Then write the labels to `out`, or list their `history`, or else return the rows.
    """
    if source and restore is not None:
        raise UsageError("Pass --from or --restore, not both.")
    if prune and not source:
        raise UsageError("--prune drops the rows that --from does not list. Name that file.")
    if keep_added and restore is None:
        raise UsageError("--keep-added keeps the rows that --restore would drop. Pass both.")
    target = outputs.claim(out, is_manifest_of_ours, "--out") if out else None
    store, changes, failed = open_store(location, labels), list[Change](), list[Problem]()
    if source:
        dataset = read_source(source)
        if not labels and dataset.labels != LABELS:
            store = open_store(location, dataset.labels)
        changes, failed = _label_by_name(store, dataset, prune)
    elif store.labels not in store.label_sets():
        hint = nearest_hint(store.labels, store.label_sets())
        raise PipelineError(f"{location} has no label set '{store.labels}'. {hint}")
    elif restore is not None:
        changes = revisions.restore(store, restore, keep_added)
    if source or restore is not None:
        store.commit()
        _warn_missing_features(store, changes)
    rows = [row for _, row in sorted(store.rows().items())]
    if target:
        write_manifest(target, rows)
    is_listing = not (source or out or history) and restore is None
    return LabelsResult(
        store.location,
        store.labels,
        store.label_set().revisions - 1,
        ChangeCounts.of(changes),
        failed,
        rows if is_listing else None,
        revisions.history(store) if history else None,
        str(target) if target else None,
    )


def _label_by_name(
    store: Store, dataset: Dataset, prune: bool
) -> tuple[list[Change], list[Problem]]:
    source = identify(dataset.location, store)
    author = Author(dataset, source.key, prune=prune)
    others = [store.label_set(name) for name in store.label_sets() if name != store.labels]
    refused, overruled = dict[str, str](), dict[str, list[str]]()

    def decide(labels: LabelSet) -> Revision:
        nonlocal refused, overruled
        labelling = LabellingByName(labels, others, author)
        refused, overruled = labelling.refused, labelling.overruled
        if prune and refused:  # Otherwise a mistyped name would drop the row that was meant.
            problem = "; ".join(f"{id}: {reason}" for id, reason in [*refused.items()][:3])
            raise PipelineError(f"Nothing was changed or pruned, because of {problem}.")
        revision = labels.revision_to(labelling.result, [source], cause=f"{dataset.name}, by name")
        return revision if revision.ids() else Revision()

    changes = revisions.revise(store, decide)
    warn_overruled(overruled, "--labels NAME keeps the drafts in a label set of their own")
    return changes, [Problem(*problem) for problem in refused.items()]


def _warn_missing_features(store: Store, changes: list[Change]) -> None:
    views = store.views()
    lacking = [
        video.id
        for video in (store.info(change.id) for change in changes if change.kind != "dropped")
        if any(view.exists_for(video) and not store.has(video, view) for view in views)
    ]
    if lacking:
        log.warning(
            "The store lacks features that these labels need, of %s: %s. Extract them.",
            counted(len(lacking), "video"),
            first_few(lacking),
        )


def _cells(row: Listed) -> list[str]:
    split = row.split or NO_SPLIT
    if not isinstance(row, Video):
        return [row.id, split, "(not read)", "", row.source]
    labels = row.labels
    count = format_value("count", labels.count) + (" (draft)" if labels.draft else "")
    cycles = format_value("cycles", labels.cycles)
    if labels.is_proposed:
        cycles = f"{format_value('first_cycle', labels.first_cycle)} (proposed)"
    return [row.id, split, count, cycles, row.source]
