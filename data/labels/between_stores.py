"""Merging one store's labels into another's, for `store copy` and `store merge`.

Each state of a row has a random stamp, which a copy keeps. The stamps show which state two stores
last had in common, even if one of them has since changed a row back to an earlier value.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from data.labels.changes import differences
from data.merge import merge
from data.records import Listed, Video
from data.store.label_log import LabelLog
from data.store.label_set import LabelSet, Revision, fields_of


@dataclass
class StampedLabels:
    """A label set with the stamps of its rows, by id. Dropped rows have stamps too."""

    labels: LabelSet = field(default_factory=LabelSet)
    # The stamps of each row's present state. There are several if independent stores agree on it.
    stamps: dict[str, set[str]] = field(default_factory=dict)
    # The stamps of all states that each row has had, including the present one.
    past: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def read(cls, log: LabelLog) -> "StampedLabels":
        result = cls()
        for revision in log.replay(result.labels):
            for name in {*revision.ids(), *revision.carried}:
                result.stamps[name] = set(revision.carried.get(name) or [revision.stamp])
                result.past[name] |= result.stamps[name]
        return result


def combine(stores: Mapping[str, StampedLabels]) -> tuple[StampedLabels, list[str]]:
    """Join the rows of several stores, keyed by location. Also list their disagreements."""
    whole, disagreements = StampedLabels(), []
    for name in sorted({name for one in stores.values() for name in one.stamps}):
        having = {store: one for store, one in stores.items() if name in one.stamps}
        whole.past[name] = set().union(*(one.past[name] for one in having.values()))
        first, *rest = deciding = _deciding_stores(name, having)
        whole.stamps[name] = set().union(*(having[store].stamps[name] for store in deciding))
        if row := having[first].labels.rows.get(name):
            whole.labels.put(row, having[first].labels.claims_on(name))
        for store in rest if isinstance(row, Video) else ():
            if what := _difference(row, having[store].labels.rows[name]):
                disagreements.append(f"{name} ({what} differs in {first} and {store})")
    for (store, one), (other_store, other) in itertools.combinations(stores.items(), 2):
        for video, duplicate in _duplicates(one.labels, other.labels):
            if not {video.id, duplicate.id} <= whole.labels.rows.keys():
                continue
            if redundant := _redundant(video, duplicate):
                whole.labels.remove(redundant.id)
                del whole.stamps[redundant.id]
            else:
                disagreements.append(
                    f"{video.id} in {store}, which is {duplicate.id} in {other_store} "
                    "with other labels"
                )
    whole.labels.sources = [source for one in stores.values() for source in one.labels.sources]
    return whole, disagreements


def _deciding_stores(name: str, stores: Mapping[str, StampedLabels]) -> list[str]:
    """The stores whose state of a row goes into the merge.

    These are the stores that hold its video, unless another store has dropped that same state.
    If there are none, they are the stores that list it unread, or else those that dropped it.
    """
    without = {store: one for store, one in stores.items() if not one.labels.video(name)}
    dropped = set().union(*(one.past[name] for one in without.values()))
    return (
        [s for s, one in stores.items() if s not in without and not one.stamps[name] <= dropped]
        or [store for store, one in without.items() if name in one.labels.rows]
        or list(without)
    )


class TargetUpdate:
    """The changes that bring a target's rows up to date with an origin's, in some splits or all.

    `conflicts` holds, by id, what differs in the rows that the target has changed itself.
    Those rows keep the target's state, unless `force` is set.
    """

    def __init__(
        self, target: StampedLabels, origin: StampedLabels, splits: Collection[str], force: bool
    ) -> None:
        self._target, self._origin, self._force = target, origin, force
        self._result, self._carried = target.labels.copy(), dict[str, tuple[str, ...]]()
        self.conflicts: dict[str, str] = {}
        sides = target.labels.rows, origin.labels.rows
        names = {
            name
            for name in origin.stamps
            if not splits or any(name in rows and rows[name].split in splits for rows in sides)
        }
        videos = {name for name in names if origin.labels.video(name)}
        self._merge(names - videos)  # These go first, since a video may have been renamed.
        for ours, theirs in list(_duplicates(self._result, origin.labels)):
            if theirs.id in videos and not self._keep_one_id(ours, theirs):
                videos.remove(theirs.id)
        self._merge(videos)
        # The features of these videos are then copied from the origin.
        self.videos = [video for video in self._result.videos() if video.id in names or not splits]

    def revision(self, cause: str) -> Revision:
        # A source's path relative to the origin is not valid for the target.
        sources = [replace(source, beside="") for source in self._origin.labels.sources]
        labels = self._target.labels
        return labels.revision_to(self._result, sources, carried=self._carried, cause=cause)

    def _merge(self, names: Collection[str]) -> None:
        """Merge whole rows. A dropped row is None, and one that a store never had is absent."""
        target, origin = self._target, self._origin
        base, ours, theirs = (dict[str, Listed | None]() for _ in range(3))
        for name in sorted(names):
            if not _difference(target.labels.rows.get(name), origin.labels.rows.get(name)):
                self._note_agreement(name)
                continue
            theirs[name] = origin.labels.rows.get(name)
            if name in target.stamps:
                ours[name] = target.labels.rows.get(name)
                if side := self._unchanged_side(name):
                    base[name] = side.labels.rows.get(name)
        merged, conflicts = merge(base, ours, theirs, together=())
        for name in conflicts:
            self.conflicts[name] = _difference(ours[name], theirs[name])
            merged[name] = theirs[name] if self._force else ours[name]
        for name, row in merged.items():
            if row == theirs[name]:
                self._result.remove(name)
                if row:
                    self._result.put(row, origin.labels.claims_on(name))
                self._carried[name] = tuple(sorted(origin.stamps[name]))

    def _unchanged_side(self, name: str) -> StampedLabels | None:
        """The store whose present state of a row is the base, or None if the row is a conflict."""
        target, origin = self._target, self._origin
        is_new = not origin.stamps[name] <= target.past[name]
        is_edited = self._is_edited(name)
        if origin.labels.video(name):
            is_copied = not target.stamps[name].isdisjoint(origin.past[name])
            is_vacant = not target.labels.video(name) and (
                name in target.labels.rows or not is_edited
            )
            return target if is_new and (is_copied or is_vacant) else None
        # The origin has dropped the video. It stays if another store has supplied it too.
        if is_new and target.stamps[name] <= origin.past[name]:
            return target
        return None if is_new and is_edited and target.labels.video(name) else origin

    def _is_edited(self, name: str) -> bool:
        """Whether the target has changed a row since it last shared a state with the origin."""
        shared = self._target.past[name] & self._origin.past[name]
        return bool(shared) and self._target.stamps[name].isdisjoint(shared)

    def _note_agreement(self, name: str) -> None:
        """Take the origin's stamps for an equal row, so that the row follows its next change."""
        stamps, own = self._origin.stamps[name], self._target.stamps.get(name)
        if own and not stamps <= own:
            self._carried[name] = tuple(sorted(stamps if self._is_edited(name) else stamps | own))

    def _keep_one_id(self, ours: Video, theirs: Video) -> bool:
        """Keep one row for a video that has two ids. Return whether that is the origin's."""
        if not (redundant := _redundant(ours, theirs)):
            self.conflicts[ours.id] = f"the origin's {theirs.id}"
            redundant = ours if self._force else theirs
        if redundant is ours:
            self._result.remove(ours.id)
        return redundant is ours


def _duplicates(ours: LabelSet, theirs: LabelSet) -> Iterator[tuple[Video, Video]]:
    """Pair the videos that two stores hold under different ids."""
    only_ours = {video.content_key: video for video in ours.videos() if not theirs.video(video.id)}
    for video in theirs.videos():
        if not ours.video(video.id) and (duplicate := only_ours.pop(video.content_key, None)):
            yield duplicate, video


def _redundant(one: Video, other: Video) -> Video | None:
    """Of two rows for one video, return the one that adds nothing, or at most a draft flag."""
    for row, duplicate in ((other, one), (one, other)):
        fields = {name: value for name, value in fields_of(row).items() if name != "draft"}
        adds_checked_count = row.labels.truth not in (None, duplicate.labels.truth)
        if fields.items() <= fields_of(duplicate).items() and not adds_checked_count:
            return row
    return None


def _difference(one: Listed | None, other: Listed | None) -> str:
    """Name the first thing in which two states of a row differ, if there is any."""
    if isinstance(one, Video) and isinstance(other, Video):
        return next(iter(differences(one, other)), "")
    if one and other and type(one) is type(other):
        return "split" if one.split != other.split else ""
    return "the row" if one or other else ""
