"""`store copy` and `store merge`. Both write only what the target lacks, and then verify it."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from data.errors import DamagedError, PipelineError, UsageError, nearest_hint
from data.grids import Pooling, pool, pooled_further
from data.labels.between_stores import StampedLabels, TargetUpdate, combine
from data.labels.changes import ChangeCounts
from data.labels.history import revise
from data.records import Problem, Video
from data.sources.reading import AnyPath
from data.sources.rows import normalise_split
from data.store.label_set import LabelSet, Revision
from data.store.store import Store, entry_path, open_store
from data.support.console import lines, log, progress
from data.support.parallel import in_parallel, store_threads
from data.support.words import counted, first_few
from data.views import View

_CONFLICTS_SHOWN = 20


class TransferResult(msgspec.Struct):
    """The numbers count entries. An entry is one view of one video."""

    store: str
    copied: int
    reused: int
    failed: list[Problem]
    labels: ChangeCounts

    def describe(self) -> str:
        copied = counted(self.copied, "entry", "entries")
        return lines(
            *(f"Failed: {problem.describe()}" for problem in self.failed),
            f"{self.store}: {copied} copied and verified, {self.reused} already there, "
            f"{len(self.failed)} failed.",
            f"Labels: {self.labels.describe()}.",
        )


def copy_store(
    source: AnyPath,
    target: AnyPath,
    views: Sequence[str] = (),
    splits: Sequence[str] = (),
    grid: int | None = None,
    force: bool = False,
    keep_own: bool = False,
) -> TransferResult:
    """Bring a copy up to date. Labels that were changed in it need `force` or `keep_own`."""
    _check_options(force, keep_own)
    origin, copy = open_store(source), _open_target(target, [source])
    splits = [normalise_split(split) for split in splits]
    present = {
        row.split or "" for name in origin.label_sets() for row in origin.rows(name).values()
    }
    stored = {view.name for view in origin.views()}
    for what, asked, valid in (("view", views, stored), ("split", splits, present)):
        if unknown := sorted(set(asked) - valid):
            hint = nearest_hint(unknown[0], valid - {""})
            raise UsageError(f"{source} has no {what} '{unknown[0]}'. {hint}")
    poolings = {v: origin.pooling(v) for v in origin.views() if not views or v.name in views}
    if grid and grid > (finest := max(map(origin.grid, poolings), default=grid)):
        raise UsageError(f"{source} has a grid of {finest}, which cannot grow to {grid}.")
    for view, pooling in poolings.items():
        # Heads lose accuracy below `enough_grid`, so only a view that --view names goes lower.
        least = 1 if views else view.enough_grid or 1
        poolings[view] = pooled_further(pooling, max(grid or pooling[-1], least), origin.kind)
        if grid and grid < poolings[view][-1]:
            log.info(
                "%s stays on a grid of %d; name it with --view to pool it further.",
                view,
                poolings[view][-1],
            )
    label_sets = {name: StampedLabels.read(origin.log(name)) for name in origin.label_sets()}
    return _transfer([origin], copy, label_sets, poolings, splits, force, keep_own)


def merge_stores(
    sources: Sequence[AnyPath], target: AnyPath, force: bool = False, keep_own: bool = False
) -> TransferResult:
    """Join stores with the same kind of feature. Nothing is written if any two disagree."""
    _check_options(force, keep_own)
    origins, merged = [open_store(source) for source in sources], _open_target(target, sources)
    poolings: dict[View, Pooling] = {}
    for store in origins:
        if difference := origins[0].kind.difference(store.kind):
            raise PipelineError(
                f"{origins[0].location} and {store.location} hold different kinds of feature "
                f"({difference}). Extract both with the same encoder and weights."
            )
        for view in store.views():
            if poolings.setdefault(view, store.pooling(view)) != store.pooling(view):
                ours, theirs = (
                    " then ".join(map(str, p)) for p in (store.pooling(view), poolings[view])
                )
                raise PipelineError(
                    f"{store.location} holds {view} on a grid of {ours}, and another store on "
                    f"{theirs}. Pool the finer one with 'pipeline store copy --grid'."
                )
    label_sets, conflicts = {}, []
    for name in sorted({name for store in origins for name in store.label_sets()}):
        stores = {one.location: StampedLabels.read(one.log(name)) for one in origins}
        label_sets[name], found = combine(stores)
        conflicts += found
    if conflicts:
        more = " and more" if conflicts[_CONFLICTS_SHOWN:] else ""
        raise PipelineError(
            "Nothing was merged, because the stores disagree on "
            f"{'; '.join(conflicts[:_CONFLICTS_SHOWN])}{more}. Make them agree, or extract one "
            "with --labels NAME to keep both."
        )
    return _transfer(origins, merged, label_sets, poolings, (), force, keep_own)


def _check_options(force: bool, keep_own: bool) -> None:
    if force and keep_own:
        raise UsageError("Pass --force or --keep-own, not both.")


def _open_target(target: AnyPath, sources: Sequence[AnyPath]) -> Store:
    place = Path(target).expanduser().resolve()
    if any(place.is_relative_to(Path(source).expanduser().resolve()) for source in sources):
        raise UsageError(f"{target} is, or lies inside, a store being read. Name another target.")
    return Store(target)


def _transfer(
    origins: list[Store],
    target: Store,
    label_sets: Mapping[str, StampedLabels],
    poolings: Mapping[View, Pooling],
    splits: Collection[str],
    force: bool,
    keep_own: bool,
) -> TransferResult:
    if target.exists():
        target.require_spec(origins[0].kind)
        for name in target.incomplete_label_sets():
            log.warning("%s has lost some labels, so it takes the origin's.", target.location)
            target.log(name).repair()
    cause = f"copy of {first_few([Path(origin.location).name for origin in origins])}"
    videos: dict[str, list[Video]] = {}

    def decide(name: str, _: LabelSet | None = None) -> Revision:
        update = TargetUpdate(StampedLabels.read(target.log(name)), label_sets[name], splits, force)
        if update.conflicts and not (force or keep_own):
            own = first_few([f"{id} ({what})" for id, what in update.conflicts.items()])
            raise PipelineError(
                f"{target.location} has labels of its own for {own}, so nothing was copied. Pass "
                "--keep-own to keep them, or --force to replace them."
            )
        videos[name] = update.videos
        return update.revision(cause)

    for name in label_sets.keys() & target.label_sets():
        decide(name)  # A refusal comes before anything is written.
    target.prepare(origins[0].kind, poolings)
    changes = [
        c for name in label_sets for c in revise(target, functools.partial(decide, name), name)
    ]
    wanted = [video for some in videos.values() for video in some]
    copied, reused, failed = _copy_entries(origins, target, wanted, poolings)
    return TransferResult(target.location, copied, reused, failed, ChangeCounts.of(changes))


def _copy_entries(
    origins: list[Store], target: Store, videos: list[Video], views: Collection[View]
) -> tuple[int, int, list[Problem]]:
    available = {
        (view, view.key(video)): (origin, video.id)
        for video in videos
        for view in views
        for origin in origins
        if origin.has(video, view)
    }
    lacking = [(view, key) for view, key in available if key not in target.keys(view)]
    failed: dict[tuple[View, str], Problem] = {}
    damaged: list[str] = []

    def copy(key: tuple[View, str]) -> None:
        origin, name = available[key]
        try:
            entry = origin.read_entry(*key, cached=False)
            pooled = pool(entry.features, target.grid(key[0]))
            target.write_entry(*key, replace(entry, features=pooled))
        except DamagedError as error:
            failed[key] = Problem(name, str(error))

    def read_back(key: tuple[View, str]) -> None:
        try:
            if key not in failed:
                target.read_entry(*key, cached=False)
        except DamagedError as error:
            failed[key] = Problem(available[key][1], str(error))
            damaged.append(entry_path(*key))

    with progress("Copying", 2 * len(lacking)) as advance:
        for _ in in_parallel(copy, lacking, store_threads()):
            advance()
        target.commit(index=True)
        for _ in in_parallel(read_back, lacking, store_threads()):
            advance()
    if damaged:
        target.remove(damaged)
    return len(lacking) - len(failed), len(available) - len(lacking), list(failed.values())
