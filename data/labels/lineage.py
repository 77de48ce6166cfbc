"""Following another store's labels.

Each state of a row has a stamp, which copying carries along. So a store can tell a row that it
was given from one that was changed in it, even if that was changed back to an earlier value.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import xxhash
from msgspec.structs import replace

from data.labels.changes import differences
from data.records import Listed, Video
from data.store.label_log import LabelSet, Revision, fields_of
from data.store.store import Store

OwnLabels = Literal["refuse", "keep", "replace"]


@dataclass
class Lineage:
    labels: LabelSet = field(default_factory=LabelSet)
    # Of each row's present state, dropped rows included. Stores that agree pool their stamps.
    stamps: dict[str, set[str]] = field(default_factory=dict)
    past: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # The rows that were copied here, and then changed.
    edited: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, store: Store, labels: str) -> "Lineage":
        lineage, copied = cls(), set[str]()
        for revision in store.revisions(labels):
            lineage.labels.apply(revision)
            for name in {*revision.ids(), *revision.carried}:
                stamp = revision.stamp or _stamp_in_version_1(lineage.labels.rows.get(name))
                lineage.stamps[name] = set(revision.carried.get(name) or [stamp])
                lineage.past[name] |= lineage.stamps[name]
            copied.update(revision.carried)
            lineage.edited |= copied.intersection(revision.ids())
            lineage.edited -= revision.carried.keys()
        return lineage


def joined(lineages: Mapping[str, Lineage]) -> tuple[Lineage, list[str]]:
    """Join stores' rows, given by the stores' names. Also name the rows on which they disagree."""
    whole, disagreements = Lineage(), []
    for name in sorted({name for lineage in lineages.values() for name in lineage.stamps}):
        having = {store: one for store, one in lineages.items() if name in one.stamps}
        rows = {store: one.labels.rows.get(name) for store, one in having.items()}
        whole.past[name] = set().union(*(one.past[name] for one in having.values()))
        withdrawn = set().union(
            *(one.past[name] for s, one in having.items() if not isinstance(rows[s], Video))
        )
        holders = [
            store
            for store, one in having.items()
            if isinstance(rows[store], Video) and not one.stamps[name] <= withdrawn
        ]
        holders = holders or [s for s, row in rows.items() if row and not isinstance(row, Video)]
        holders = holders or [store for store, row in rows.items() if row is None]
        whole.stamps[name] = set().union(*(having[store].stamps[name] for store in holders))
        if row := rows[holders[0]]:
            whole.labels.put(row, having[holders[0]].labels.claims_on(name))
        disagreements += [
            f"{name} ({what} differs in {holders[0]} and {store})"
            for store in holders[1:]
            if isinstance(row, Video) and (what := _difference(row, rows[store]))
        ]
    for (store, one), (other_store, other) in itertools.combinations(lineages.items(), 2):
        for twins in _twins(one.labels.rows, other.labels.rows):
            if all(twin.id in whole.labels.rows for twin in twins):
                if spare := _spare(*twins):
                    whole.labels.remove(spare.id)
                    del whole.stamps[spare.id]
                else:
                    disagreements.append(
                        f"{twins[0].id} in {store}, which is {twins[1].id} in {other_store} with "
                        "other labels"
                    )
    whole.labels.sources = [source for one in lineages.values() for source in one.labels.sources]
    return whole, disagreements


class Following:
    """What brings a store's rows up to an origin's. `own` are those that it has changed itself."""

    def __init__(
        self, ours: Lineage, origin: Lineage, splits: Collection[str], policy: OwnLabels
    ) -> None:
        self._ours, self._origin, self._policy = ours, origin, policy
        self.own: dict[str, str] = {}  # What differs, by id.
        self._wanted, self._carried = ours.labels.copy(), dict[str, tuple[str, ...]]()
        sides = ours.labels.rows, origin.labels.rows
        names = {
            name
            for name in origin.stamps
            if not splits or any(name in rows and rows[name].split in splits for rows in sides)
        }
        videos = {n: row for n in sorted(names) if isinstance(row := sides[1].get(n), Video)}
        for name in sorted(names - videos.keys()):  # First, since a video may have been renamed.
            self._follow(name)
        for mine, theirs in list(_twins(self._wanted.rows, sides[1])):
            if theirs.id in videos and not self._gives_way(mine, theirs):
                del videos[theirs.id]
        for name in videos:
            self._follow(name)
        # Those whose features the origin is to supply.
        self.videos = [
            row
            for row in self._wanted.rows.values()
            if isinstance(row, Video) and (row.id in names or not splits)
        ]

    def revision(self, cause: str) -> Revision:
        # A path from the origin says nothing about what lies beside this store.
        sources = [replace(source, beside="") for source in self._origin.labels.sources]
        return self._ours.labels.revision_to(
            self._wanted, sources, carried=self._carried, cause=cause
        )

    def _follow(self, name: str) -> None:
        ours, stamps = self._ours, self._origin.stamps[name]
        if not (
            what := _difference(ours.labels.rows.get(name), self._origin.labels.rows.get(name))
        ):
            if name in ours.edited:  # It agrees again, so it follows again.
                self._carried[name] = tuple(sorted(stamps))
            elif name in ours.stamps and not stamps <= ours.stamps[name]:
                self._carried[name] = tuple(sorted(stamps | ours.stamps[name]))
        elif self._is_behind(name):
            self._take(name)
        elif self._is_contested(name):
            self.own[name] = what
            if self._policy == "replace":
                self._take(name)

    def _gives_way(self, mine: Video, theirs: Video) -> bool:
        """One video stays one row, whatever the two stores call it."""
        if not (spare := _spare(mine, theirs)):
            self.own[mine.id] = f"the origin's {theirs.id}"
            spare = mine if self._policy == "replace" else theirs
        if spare is mine:
            self._wanted.remove(mine.id)
        return spare is mine

    def _is_behind(self, name: str) -> bool:
        ours, origin = self._ours, self._origin
        mine, theirs = ours.labels.rows.get(name), origin.labels.rows.get(name)
        if name not in ours.stamps:
            return True
        if origin.stamps[name] <= ours.past[name]:
            return False
        if not isinstance(theirs, Video):  # It goes only if no other store still vouches for it.
            return ours.stamps[name] <= origin.past[name]
        if mine is None and ours.past[name] & origin.past[name]:
            return bool(ours.stamps[name] & origin.past[name])
        return not isinstance(mine, Video) or bool(ours.stamps[name] & origin.past[name])

    def _is_contested(self, name: str) -> bool:
        """A row that the origin does not have is at stake only if it came from there."""
        ours, origin = self._ours, self._origin
        if isinstance(origin.labels.rows.get(name), Video):
            return True
        is_edited = ours.stamps[name].isdisjoint(origin.past[name])
        is_new = not origin.stamps[name] <= ours.past[name]
        has_labels = isinstance(ours.labels.rows.get(name), Video)
        return has_labels and is_edited and is_new and bool(ours.past[name] & origin.past[name])

    def _take(self, name: str) -> None:
        self._wanted.remove(name)
        if row := self._origin.labels.rows.get(name):
            self._wanted.put(row, self._origin.labels.claims_on(name))
        self._carried[name] = tuple(sorted(self._origin.stamps[name]))


def _twins(
    ours: Mapping[str, Listed], theirs: Mapping[str, Listed]
) -> Iterator[tuple[Video, Video]]:
    """The videos that two stores hold under different ids."""

    def only_in(rows: Mapping[str, Listed], other: Mapping[str, Listed]) -> list[Video]:
        videos = (row for row in rows.values() if isinstance(row, Video))
        return [video for video in videos if not isinstance(other.get(video.id), Video)]

    by_footage = {video.content_key: video for video in only_in(ours, theirs)}
    for video in only_in(theirs, ours):
        if twin := by_footage.pop(video.content_key, None):
            yield twin, video


def _spare(one: Video, other: Video) -> Video | None:
    """The one of two twins that says nothing which the other does not."""
    ours, theirs = fields_of(one).items(), fields_of(other).items()
    return other if theirs <= ours else one if ours <= theirs else None


def _difference(one: Listed | None, other: Listed | None) -> str | None:
    """Name the first thing on which two records differ."""
    if isinstance(one, Video) and isinstance(other, Video):
        return next(iter(differences(one, other)), None)
    if one and other and type(one) is type(other):
        return "split" if one.split != other.split else None
    return "the row" if one or other else None


def _stamp_in_version_1(row: Listed | None) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.json.encode(row))
