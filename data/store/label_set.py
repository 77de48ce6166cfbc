"""The rows of a label set, the sources that gave them, and the revisions that change them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from data.records import FrameRange, Labels, Listed, Video
from data.sources.placement import first_usable

Keys = tuple[str, ...]
Fields = dict[str, Any]  # A row's values by name, without the blank ones.


class Source(msgspec.Struct, frozen=True):
    """A manifest, folder or --first-cycles file. Paths are hashed, as they may name a person."""

    key: str  # NAME#HASH, by which claims refer to it
    place: str  # a hash of its absolute path
    beside: str  # a hash of its path relative to the store


class Claims(msgspec.Struct, frozen=True, omit_defaults=True):
    """The keys of the sources that list a row, and of those that gave each of its fields.

    The first source that gave a field owns it. The others have agreed with its value.
    """

    row: Keys = ()
    split: Keys = ()
    count: Keys = ()
    cycles: Keys = ()
    sets: Keys = ()
    first_cycle: Keys = ()
    action: Keys = ()
    group: Keys = ()
    filmed_fps: Keys = ()
    aliases: tuple[tuple[str, str], ...] = ()  # (key, id) for a source that uses another id

    def sources_of(self, name: str) -> Keys:
        """The sources that gave a field, its owner first. The draft flag goes with the count."""
        keys: Keys = getattr(self, "count" if name == "draft" else name)
        return keys

    def owners(self) -> set[str]:
        return {keys[0] for name in FIELDS if (keys := getattr(self, name))}

    def alias(self, key: str) -> str | None:
        return dict(self.aliases).get(key)

    def with_alias(self, key: str, alias: str | None) -> "Claims":
        others = tuple(pair for pair in self.aliases if pair[0] != key)
        return replace(self, aliases=(*others, (key, alias)) if alias else others)

    def adding(self, key: str, names: Iterable[str]) -> "Claims":
        added: Fields = {n: (*keys, key) for n in names if key not in (keys := getattr(self, n))}
        return replace(self, **added)

    def without(self, keys: Collection[str], names: Iterable[str]) -> "Claims":
        given = ((name, sources) for name in names if (sources := getattr(self, name)))
        kept: Fields = {n: tuple(key for key in sources if key not in keys) for n, sources in given}
        return replace(self, **kept)

    def cleared(self, names: Iterable[str]) -> "Claims":
        blank: Fields = dict.fromkeys(names, ())
        return replace(self, **blank)


# The fields that a source can own. Each is an attribute of `Video` or of `Labels`.
_ORDERED = [name for name in Claims.__struct_fields__ if name not in ("row", "aliases")]
FIELDS = frozenset(_ORDERED)
_VIDEO_FIELDS = FIELDS.intersection(Video.__struct_fields__)


class Revision(msgspec.Struct, frozen=True):
    dropped: list[str] = []
    listed: list[Listed] = []  # Rows without features.
    videos: list[Video] = []
    claims: list[tuple[Claims, list[str]]] = []  # Each with the ids of its rows.
    sources: list[Source] = []  # Those that were first seen, or seen at a new place.
    carried: dict[str, Keys] = {}  # The stamps that rows have in the store they were copied from.
    stamp: str = ""  # Random. It identifies the new state of the changed rows.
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
    """The state of a label set after some revisions."""

    rows: dict[str, Listed] = field(default_factory=dict)
    claims: dict[str, Claims] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    revisions: int = 0  # how many it has read from the store

    def apply(self, revision: Revision) -> None:
        for name in revision.dropped:
            self.remove(name)
        self.rows.update((row.id, row) for row in (*revision.listed, *revision.videos))
        self.claims.update((name, claims) for claims, ids in revision.claims for name in ids)
        self.sources += revision.sources

    def video(self, name: str) -> Video | None:
        """The row of this id, if its video was read."""
        row = self.rows.get(name)
        return row if isinstance(row, Video) else None

    def videos(self) -> list[Video]:
        return [row for row in self.rows.values() if isinstance(row, Video)]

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
        """A row that was written without claims belongs wholly to its source."""
        row = self.rows[name]
        return self.claims.get(name) or sole_claims(row, f"{row.source}#")

    def revision_to(
        self, wanted: "LabelSet", sources: Iterable[Source] = (), **notes: Any
    ) -> Revision:
        """The smallest revision that turns this label set into the wanted one."""
        changed = [row for name, row in wanted.rows.items() if row != self.rows.get(name)]
        listed = [row for row in changed if not isinstance(row, Video)]
        no_longer_read = {row.id for row in listed if self.video(row.id)}
        grouped = defaultdict(list)
        for name, claims in wanted.claims.items():
            if name in no_longer_read or claims != self.claims.get(name):
                grouped[claims].append(name)
        return Revision(
            sorted(self.rows.keys() - wanted.rows.keys() | no_longer_read),
            listed,
            [row for row in changed if isinstance(row, Video)],
            list(grouped.items()),
            [source for source in dict.fromkeys(sources) if source not in self.sources],
            **notes,
        )


def sole_claims(row: Listed, key: str) -> Claims:
    """The claims on a row that came from one source, and perhaps from its --first-cycles."""
    fields = fields_of(row)
    claims = Claims((key,)).adding(key, FIELDS & fields.keys() - {"first_cycle"})
    if fields.get("first_cycle") not in (None, first_usable(fields.get("cycles", ()))):
        return claims.adding(source_or_first_cycles_file(key), ["first_cycle"])
    return claims


def source_or_first_cycles_file(key: str) -> str:
    """The key that owns a first cycle if either a source or its --first-cycles may have set it."""
    return f"{key}+"


def source_name(key: str) -> str:
    return key.rpartition("#")[0] or "another source"


def fields_of(row: Listed) -> Fields:
    """A row's fields, and its draft flag if that is set. A proposed first cycle is not a field."""
    if not isinstance(row, Video):
        return {"split": row.split} if row.split is not None else {}
    labels = row.labels.with_proposal(None) if row.labels.proposed_cycle else row.labels
    values = ((name, getattr(row if name in _VIDEO_FIELDS else labels, name)) for name in _ORDERED)
    fields = {name: value for name, value in values if value is not None and value != ()}
    return fields | {"draft": True} if row.labels.draft else fields


def with_fields(video: Video, fields: Mapping[str, Any]) -> Video:
    """Set a video's fields. A missing first cycle is taken from the cycles or the proposal."""
    labels = {"first_cycle": first_usable(fields.get("cycles", ())), **fields}
    labels["draft"] = "draft" in fields and "count" in fields
    outer = {name: labels.pop(name, None) for name in _VIDEO_FIELDS}
    proposal = video.labels.proposed_cycle
    return replace(video, **outer, labels=Labels(**labels).with_proposal(proposal))


def with_proposal(video: Video, cycle: FrameRange | None) -> Video:
    return replace(video, labels=video.labels.with_proposal(cycle))
