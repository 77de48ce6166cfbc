"""A label set is a log of revisions, so that writers add objects and never change one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from data.records import FrameRange, Labels, Listed, Video
from data.sources.rows import FIELDS, first_usable

Keys = tuple[str, ...]

UNPLACED = "v1-"  # begins the hash in the key of a source from format version 1


class Source(msgspec.Struct, frozen=True):
    """A manifest, folder or side file. Its paths are hashed, since they may name a person."""

    key: str  # NAME#HASH, by which claims refer to it
    place: str  # its absolute path
    beside: str  # its path from the store


class Claims(msgspec.Struct, frozen=True, omit_defaults=True):
    """The sources that list a row, and those that gave each field. The first of those owns it."""

    row: Keys = ()
    split: Keys = ()
    count: Keys = ()
    cycles: Keys = ()
    first_cycle: Keys = ()
    action: Keys = ()
    group: Keys = ()
    aliases: tuple[tuple[str, str], ...] = ()  # The sources that call it by another id, with that.

    def owners(self) -> set[str]:
        return {keys[0] for name in FIELDS if (keys := getattr(self, name))}

    def alias(self, key: str) -> str | None:
        return dict(self.aliases).get(key)

    def calling(self, key: str, alias: str | None) -> "Claims":
        others = tuple(pair for pair in self.aliases if pair[0] != key)
        return replace(self, aliases=(*others, (key, alias)) if alias else others)

    def without(self, key: str) -> "Claims":
        kept = {n: tuple(k for k in getattr(self, n) if k != key) for n in ("row", *FIELDS)}
        return replace(self, **kept).calling(key, None)


class Revision(msgspec.Struct, frozen=True):
    dropped: list[str] = []
    listed: list[Listed] = []  # Rows without features. They hide a video only if it is dropped.
    videos: list[Video] = []
    claims: list[tuple[Claims, list[str]]] = []  # Each with the ids that it now holds for.
    sources: list[Source] = []  # Those that were first seen, or seen at a new place.
    carried: dict[str, Keys] = {}  # The stamps that rows have in the store they were copied from.
    stamp: str = ""  # Random. It names this state of the rows that it changes.
    time: str = ""
    cause: str = ""

    def __bool__(self) -> bool:
        return any(
            (self.dropped, self.listed, self.videos, self.claims, self.sources, self.carried)
        )

    def ids(self) -> list[str]:
        return sorted({*self.dropped, *(row.id for row in (*self.listed, *self.videos))})


@dataclass
class LabelSet:
    """What a log has come to."""

    rows: dict[str, Listed] = field(default_factory=dict)
    claims: dict[str, Claims] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    revisions: int = 0

    def apply(self, revision: Revision) -> None:
        for name in revision.dropped:
            self.remove(name)
        hidden = {row.id for row in revision.listed if isinstance(self.rows.get(row.id), Video)}
        self.rows.update((row.id, row) for row in revision.listed if row.id not in hidden)
        self.rows.update((video.id, video) for video in revision.videos)
        for claims, ids in revision.claims:
            self.claims.update((name, claims) for name in ids if name not in hidden)
        self.sources += revision.sources

    def copy(self) -> "LabelSet":
        return LabelSet(dict(self.rows), dict(self.claims))

    def put(self, row: Listed, claims: Claims | None) -> None:
        self.rows[row.id] = row
        if claims:
            self.claims[row.id] = claims

    def remove(self, name: str) -> None:
        self.rows.pop(name, None)
        self.claims.pop(name, None)

    def claims_on(self, name: str) -> Claims:
        """A row that was written with no claims is wholly its source's."""
        row = self.rows[name]
        return self.claims.get(name) or _claims_of(row, f"{row.source}#")

    def revision_to(
        self, wanted: "LabelSet", sources: Iterable[Source] = (), **notes: Any
    ) -> Revision:
        """The smallest revision that makes this the wanted set."""
        changed = [row for name, row in wanted.rows.items() if row != self.rows.get(name)]
        listed = [row for row in changed if not isinstance(row, Video)]
        unread = {row.id for row in listed if isinstance(self.rows.get(row.id), Video)}
        grouped = defaultdict(list)
        for name, claims in wanted.claims.items():
            if name in unread or claims != self.claims.get(name):
                grouped[claims].append(name)
        return Revision(
            sorted(self.rows.keys() - wanted.rows.keys() | unread),
            listed,
            [row for row in changed if isinstance(row, Video)],
            list(grouped.items()),
            [source for source in dict.fromkeys(sources) if source not in self.sources],
            **notes,
        )


def replayed(revisions: Iterable[Revision]) -> LabelSet:
    labels = LabelSet()
    for revision in revisions:
        labels.apply(revision)
    return labels


def from_version_1(document: Mapping[str, Any]) -> Revision:
    """It recorded each row's source as a name and a `listing`, but not where that lay."""
    revision, grouped = msgspec.convert(document, Revision), defaultdict(list)
    keys = {
        row["id"]: f"{row.get('source', '')}#{UNPLACED}{row.get('listing', '')}"
        for row in (*document["listed"], *document["videos"])
    }
    for row in (*revision.listed, *revision.videos):
        grouped[_claims_of(row, keys[row.id])].append(row.id)
    return replace(revision, claims=list(grouped.items()))


def marker_of(key: str) -> str:
    """Stands for whichever of a source and its side file marked a first cycle, where unknown."""
    return f"{key}+"


def _claims_of(row: Listed, key: str) -> Claims:
    givers: dict[str, Any] = dict.fromkeys(fields_of(row).keys() - {"first_cycle"}, (key,))
    if isinstance(row, Video) and row.labels.first_cycle not in (
        None,
        row.labels.proposed_cycle,
        first_usable(row.labels.cycles),
    ):
        givers["first_cycle"] = (marker_of(key),)
    return Claims((key,), **givers)


def name_in(key: str) -> str:
    return key.rpartition("#")[0] or "another source"


def fields_of(row: Listed) -> dict[str, Any]:
    """A row's split and labels, without those that are blank."""
    values = (
        msgspec.structs.asdict(row.labels.with_proposal(None)) if isinstance(row, Video) else {}
    )
    values["split"] = row.split
    return {name: v for name, v in values.items() if name in FIELDS and v not in (None, ())}


def with_fields(video: Video, values: Mapping[str, Any], draft: bool) -> Video:
    """Where no first cycle is marked, it follows the cycles, or else the video's proposal."""
    labels = {"first_cycle": first_usable(values.get("cycles", ())), **values}
    split = labels.pop("split", None)
    laid = Labels(**labels, draft=draft and "count" in values)
    return replace(video, split=split, labels=laid.with_proposal(video.labels.proposed_cycle))


def with_proposal(video: Video, cycle: FrameRange | None) -> Video:
    return replace(video, labels=video.labels.with_proposal(cycle))
