"""Describing, verifying and cleaning a store."""

from collections import Counter

import msgspec

from data.defaults import NO_SPLIT
from data.errors import DamagedError
from data.records import FeatureSpec, Problem
from data.sources.reading import AnyPath
from data.store.store import Store, entry_path, open_store
from data.support.console import lines, log, progress, table
from data.support.parallel import in_parallel, store_threads
from data.support.words import counted
from data.views import View


class ViewInfo(msgspec.Struct):
    grid: int
    entries: int


class SplitInfo(msgspec.Struct):
    listed: int
    stored: int


class StoreInfo(msgspec.Struct):
    store: str
    format_version: int
    kind: FeatureSpec
    videos: int
    views: dict[str, ViewInfo]
    labels: dict[str, dict[str, SplitInfo]]

    def describe(self) -> str:
        views = [(name, view.grid, view.entries) for name, view in self.views.items()]
        splits = [
            (name, split, totals.listed, totals.stored)
            for name, label_set in self.labels.items()
            for split, totals in label_set.items()
        ]
        head = lines(
            f"{self.store}: {counted(self.videos, 'video')}, format version {self.format_version}",
            f"Encoder: {self.kind.describe()}, {counted(self.kind.channels, 'channel')}",
        )
        tables = (
            table(["view", "grid", "entries"], views),
            table(["labels", "split", "listed", "stored"], splits),
        )
        return "\n\n".join([head, *tables])


class VerifyResult(msgspec.Struct):
    store: str
    entries: int
    problems: list[Problem]
    repaired: bool

    def describe(self) -> str:
        after = (
            " They were removed; extract or copy again to restore them." if self.repaired else ""
        )
        read = counted(self.entries, "entry", "entries")
        return lines(
            *(problem.describe() for problem in self.problems),
            f"{self.store}: {read} read, {len(self.problems)} damaged.{after}",
        )


class CleanResult(msgspec.Struct):
    store: str
    superseded: list[str]
    abandoned: int
    dry_run: bool

    def describe(self) -> str:
        superseded = counted(len(self.superseded), "superseded entry", "superseded entries")
        if self.dry_run:
            return lines(f"{self.store}: {superseded} would be removed.")
        abandoned = counted(self.abandoned, "abandoned write")
        return lines(f"{self.store}: removed {superseded} and {abandoned}.")


def store_info(location: AnyPath) -> StoreInfo:
    store = open_store(location)
    views = store.views()
    sizes = {view.name: ViewInfo(store.grid(view), len(store.keys(view))) for view in views}
    labels, ids = {}, set()
    for name in store.label_sets():
        listed = Counter(row.split or NO_SPLIT for row in store.rows(name).values())
        kept = [video for video in store.videos(name) if any(store.has(video, v) for v in views)]
        stored = Counter(video.split or NO_SPLIT for video in kept)
        labels[name] = {split: SplitInfo(listed[split], stored[split]) for split in sorted(listed)}
        ids |= {video.id for video in kept}
    return StoreInfo(store.location, store.version or 0, store.kind, len(ids), sizes, labels)


def verify_store(location: AnyPath, repair: bool = False) -> VerifyResult:
    """Read everything. `repair` removes what is damaged, so that it can be made again."""
    store = open_store(location)
    damaged: dict[str, Problem] = {}
    removed: list[str] = []
    ids: dict[str, str] = {}
    entries = [(view, key) for view in store.views() for key in sorted(store.keys(view))]
    # Entries cannot be checked without the spec and the grids, so damage to those raises an error.
    _ = store.kind, [store.grid(view) for view in store.views()]
    broken = []
    for name in store.label_sets():
        if revisions := store.log(name).damaged():
            damaged |= {path: Problem(path, reason) for path, reason in revisions.items()}
            broken.append(name)
        else:
            ids |= _entries_in_use(store, name)

    for path in sorted({*store.format.lost()} - {*store.format.lost("labels/")}):
        name = ids.get(path, path)
        damaged[path] = Problem(name, f"{path} is in the index, but missing. Copy it again.")
        removed.append(path)

    def read(entry: tuple[View, str]) -> None:
        try:
            store.read_entry(*entry, cached=False)
        except DamagedError as error:
            path = entry_path(*entry)
            damaged[path] = Problem(ids.get(path, path), str(error))
            removed.append(path)

    with progress("Verifying", len(entries)) as advance:
        for _done in in_parallel(read, entries, store_threads()):
            advance()
    if repair and removed:
        store.remove(removed)
    for name in broken if repair else ():
        store.log(name).repair()
        log.warning(
            "The labels %s have lost what their damaged revisions changed, and keep the rest. "
            "Check them with 'pipeline store labels'.",
            name,
        )
    problems = [damaged[path] for path in sorted(damaged)]
    return VerifyResult(store.location, len(entries), problems, repair and bool(problems))


def clean_store(location: AnyPath, dry_run: bool = False) -> CleanResult:
    """Remove the entries that no label set uses, and what interrupted writers left behind."""
    store = open_store(location)
    # Entries are listed before labels are read, because a writer stores a video's labels first.
    entries = {entry_path(view, key) for view in store.views() for key in store.keys(view)}
    names = store.label_sets()
    has_labels = names and all(store.log(name).paths() for name in names)
    if entries and (store.incomplete_label_sets() or not has_labels):
        raise DamagedError(
            f"{store.location} has lost labels, so features that are in use would look superseded. "
            "Copy or extract it again first."
        )
    for name in names:
        entries -= _entries_in_use(store, name).keys()
    superseded, abandoned = sorted(entries), 0
    if not dry_run:
        abandoned = store.clear_staging()
        store.remove(superseded)
    return CleanResult(store.location, superseded, abandoned, dry_run)


def _entries_in_use(store: Store, labels: str) -> dict[str, str]:
    """The id of the video that uses each entry, by the entry's path."""
    views = store.views()
    return {
        entry_path(view, view.key(video)): video.id
        for video in store.videos(labels)
        for view in views
    }
