"""Copying and merging stores. Both move only what the target lacks, and read it back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from data.errors import DamagedError, PipelineError, UsageError, nearest_hint
from data.filling.filling import some
from data.records import Listed, Problem, Video
from data.sources.reading import AnyPath
from data.sources.rows import normalise_split
from data.store.label_log import LabelSet
from data.store.store import Store, open_store
from data.support.console import progress
from data.support.parallel import cores, in_parallel
from data.views import entry_key, pool

_WORKERS = min(max(cores(), 4), 8)  # A remote store is mostly waited for.


class Transferred(msgspec.Struct):
    """The numbers count entries: one view of one video."""

    store: str
    copied: int
    reused: int
    failed: list[Problem]

    def describe(self) -> str:
        lines = [f"Failed: {problem.id}: {problem.reason}" for problem in self.failed]
        summary = f"{self.copied} entries copied and verified, {self.reused} already there"
        return "\n".join([*lines, f"{self.store}: {summary}, {len(self.failed)} failed."])


def copy_store(
    source: AnyPath,
    target: AnyPath,
    views: Sequence[str] = (),
    splits: Sequence[str] = (),
    grid: int | None = None,
    force: bool = False,
) -> Transferred:
    """Bring a copy up to date. Labels that only the copy has had are replaced only with `force`."""
    origin, copy = open_store(source), _open_target(target, [source])
    splits = [normalise_split(split) for split in splits]
    present = {
        row.split or "" for name in origin.label_sets() for row in origin.rows(name).values()
    }
    for asked, valid in ((views, origin.views()), (splits, present)):
        if unknown := sorted(set(asked) - set(valid)):
            raise UsageError(f"{source} has no '{unknown[0]}'. {nearest_hint(unknown[0], valid)}")
    grids = {view: origin.grid(view) for view in views or origin.views()}
    if grid and grid > max(grids.values(), default=grid):
        raise UsageError(
            f"{source} has a grid of {max(grids.values())}, which cannot grow to {grid}."
        )
    grids = {view: min(side, grid or side) for view, side in grids.items()}
    if copy.exists():
        copy.require_kind(origin.kind)

    label_sets, dropped = {}, {}
    for name in origin.label_sets():
        rows, theirs = origin.rows(name), copy.rows(name)
        kept = {i: row for i, row in rows.items() if not splits or row.split in splits}
        past = (
            {
                row
                for revision in origin.revisions(name)
                for row in (*revision.videos, *revision.listed)
            }
            if theirs
            else set()
        )
        conflicts = [
            i for i, row in kept.items() if _conflict(row, theirs.get(i)) and theirs[i] not in past
        ]
        if conflicts and not force:
            raise PipelineError(
                f"{target} has labels of its own for {some(conflicts)}. Pass --force to replace "
                "them, or copy to a new store."
            )
        # What the origin has corrected or withdrawn since the last copy follows it.
        dropped[name] = [i for i, row in theirs.items() if row in past and row != rows.get(i)]
        label_sets[name] = kept
    return _transfer([origin], copy, label_sets, dropped, grids)


def merge_stores(sources: Sequence[AnyPath], target: AnyPath) -> Transferred:
    """Join stores of one kind. Nothing is written if any two disagree."""
    origins, merged = [open_store(source) for source in sources], _open_target(target, sources)
    grids: dict[str, int] = {}
    label_sets: dict[str, LabelSet] = {}
    holders: dict[tuple[str, str], str] = {}
    conflicts = []
    for store in ([merged] if merged.exists() else []) + origins:
        if difference := origins[0].kind.difference(store.kind):
            raise PipelineError(
                f"{origins[0].location} and {store.location} hold different kinds of feature "
                f"({difference}). Extract both with the same weights."
            )
        for view in store.views():
            if grids.setdefault(view, store.grid(view)) != store.grid(view):
                raise PipelineError(
                    f"{store.location} holds {view} on a grid of {store.grid(view)}, and another "
                    f"store on {grids[view]}. Pool the finer one with 'pipeline store copy --grid'."
                )
        for name in store.label_sets():
            rows = label_sets.setdefault(name, {})
            for i, row in store.rows(name).items():
                if field := _conflict(row, rows.get(i)):
                    conflicts.append(
                        f"{i} ({field} differs in {holders[name, i]} and {store.location})"
                    )
                elif not isinstance(rows.get(i), Video):
                    rows[i], holders[name, i] = row, store.location
    if conflicts:
        raise PipelineError(
            f"Nothing was merged, because the stores disagree on {'; '.join(conflicts[:20])}"
            f"{' and more' * (len(conflicts) > 20)}. Make them agree, or extract one with "
            "--labels NAME to keep both."
        )
    return _transfer(origins, merged, label_sets, {}, grids)


def _open_target(target: AnyPath, sources: Sequence[AnyPath]) -> Store:
    if any(Path(target).resolve().is_relative_to(Path(source).resolve()) for source in sources):
        raise UsageError(f"{target} is, or lies inside, a store being read. Name another target.")
    return Store(target)


def _conflict(one: Listed, other: Listed | None) -> str | None:
    """Name the first thing on which two records of a video differ."""
    if not (isinstance(one, Video) and isinstance(other, Video)):
        return None
    pairs = [(one, other, name) for name in ("content", "start", "end", "split", "timeline")]
    labels = [(one.labels, other.labels, name) for name in one.labels.__struct_fields__]
    return next((n for a, b, n in (*pairs, *labels) if getattr(a, n) != getattr(b, n)), None)


def _transfer(
    origins: list[Store],
    target: Store,
    label_sets: Mapping[str, LabelSet],
    dropped: Mapping[str, list[str]],
    grids: Mapping[str, int],
) -> Transferred:
    target.prepare(origins[0].kind, grids)
    for name, rows in label_sets.items():
        target.label(rows.values(), dropped.get(name, ()), name)
    videos = [
        row for rows in label_sets.values() for row in rows.values() if isinstance(row, Video)
    ]
    offered = {
        (view, key): (origin, video.id)
        for video in videos
        for view in grids
        for key in [entry_key(view, video)]
        for origin in origins
        if key in origin.keys(view)
    }
    lacking = [(view, key) for view, key in offered if key not in target.keys(view)]
    failed: dict[tuple[str, str], Problem] = {}

    spoilt: list[str] = []

    def move(entry: tuple[str, str]) -> None:
        origin, name = offered[entry]
        try:
            clip = origin.read_entry(*entry, cached=False)
            target.write_entry(*entry, replace(clip, features=pool(clip.features, grids[entry[0]])))
        except DamagedError as error:
            failed[entry] = Problem(name, str(error))

    def read_back(entry: tuple[str, str]) -> None:
        try:
            if entry not in failed:
                target.read_entry(*entry, cached=False)
        except DamagedError as error:
            failed[entry] = Problem(offered[entry][1], str(error))
            spoilt.append("/".join(("views", *entry)))

    with progress("Copying", 2 * len(lacking)) as advance:
        for _ in in_parallel(move, lacking, _WORKERS):
            advance()
        target.commit(index=True)
        for _ in in_parallel(read_back, lacking, _WORKERS):
            advance()
    if spoilt:
        target.remove(spoilt)
    copied, reused = len(lacking) - len(failed), len(offered) - len(lacking)
    return Transferred(target.location, copied, reused, list(failed.values()))
