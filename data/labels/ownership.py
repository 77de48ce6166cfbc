"""What one reading of a source may change in a label set that others also fill.

docs/labels.md states the rules.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from data.errors import VideoError
from data.labels.changes import shown
from data.records import Listed, Video
from data.sources.rows import FIELDS, PROPOSED, Dataset, Row
from data.store.label_log import (
    Claims,
    LabelSet,
    fields_of,
    marker_of,
    name_in,
    with_fields,
    with_proposal,
)

_DRAFTED = ("count", "cycles", "first_cycle")
_WAYS_OUT = "keep both with --labels NAME, or replace it with --replace"


@dataclass(frozen=True)
class Author:
    """A source, and what its command allows it."""

    dataset: Dataset
    key: str
    aside: str = ""  # The key of its side file of first cycles.
    replace: bool = False  # The rows that it lists become exactly what it says.
    prune: bool = False  # So does the whole label set.
    split: str | None = None  # The only one whose videos are read.

    def own_rows(self, labels: LabelSet) -> dict[str, str]:
        """The stored id of each row that it is recorded to list, by its own id for it."""
        return {
            claims.alias(self.key) or name: name
            for name, claims in labels.claims.items()
            if self.key in claims.row
        }

    def keeps_proposal(self, video: Video) -> bool:
        """Whether a row leaves the stored proposal of a first cycle as it is."""
        return not video.labels.proposed_cycle and PROPOSED not in self.dataset.fields

    def statement(self, row: Row, video: Video) -> dict[str, tuple[str, Any]]:
        """What a row says, and who says it. A first cycle that nobody marked is not said."""
        said = {name: (self.key, value) for name, value in fields_of(video).items()}
        if not row.first_cycle:
            said.pop("first_cycle", None)
        elif row.marked_aside and self.aside:
            said["first_cycle"] = self.aside, video.labels.first_cycle
        return said


class Relabelling:
    """`result` is the label set after a reading. A refused row changes nothing in it.

    `videos` are the rows whose content is known, by id. Those in `failed` must not go on training
    with their old labels, and any others are left as they are.
    """

    def __init__(
        self, labels: LabelSet, author: Author, videos: Mapping[str, Video], failed: Collection[str]
    ) -> None:
        self._before, self._author, self._own = labels, author, author.own_rows(labels)
        self.result = labels.copy()
        self.accepted: dict[str, Video] = {}  # As they will be stored, by the source's ids.
        self.refused: dict[str, str] = {}
        rows = {row.id: row for row in author.dataset.rows}
        self._matches = self._match(videos, rows.keys())
        self._matched = set(self._matches.values())
        self._kept: set[str] = set()  # The stored ids that this source still lists.
        for name, row in sorted(rows.items(), key=lambda item: item[0] not in self._matches):
            try:
                if name in videos:
                    self._accept(row, videos[name])
            except VideoError as error:
                self.refused[name] = str(error)
            if name not in self.accepted and name not in failed:
                self._kept |= {self._own.get(name, name), self._matches.get(name, name)}
        for name in [*(self.result.rows if author.prune else self._own.values())]:
            if name in self.result.rows and name not in self._kept:
                self._withdraw(name)
        for name, row in rows.items():
            if name not in self.accepted:
                self._list_unread(row)

    def others(self) -> list[str]:
        """The ids that this source does not list."""
        return sorted(self.result.rows.keys() - self._kept)

    def _match(self, videos: Mapping[str, Video], listed: Collection[str]) -> dict[str, str]:
        """Pair rows with the stored rows of the same footage: by id where that fits, else any."""
        stored, matches = self._before.rows, {}
        for name, video in videos.items():
            old = stored.get(self._own.get(name, name))
            if isinstance(old, Video) and old.content == video.content:
                matches[name] = old.id
        reserved = {*matches.values(), *(self._own[name] for name in self._own if name in listed)}
        free = defaultdict(list)
        for name, old in stored.items():
            if isinstance(old, Video) and name not in reserved:
                free[old.content_key].append(name)
        for name, video in videos.items():
            is_new = name not in matches and not isinstance(stored.get(name), Video)
            if is_new and free[video.content_key]:
                matches[name] = free[video.content_key].pop(0)
        return matches

    def _accept(self, row: Row, video: Video) -> None:
        author, said = self._author, self._author.statement(row, video)
        old = self._before.rows.get(self._matches.get(row.id, row.id))
        if row.id not in self._matches and row.id in self._matched:
            if row.id in self._kept:
                raise VideoError(f"the store has this name for another of its videos; {_WAYS_OUT}")
            old = None  # It has just taken this source's name for it.
        claims, values, draft = Claims(), {}, video.labels.draft
        if isinstance(old, Video) and not (author.replace or author.prune):
            claims = self._before.claims_on(old.id)
            self._require_footage(row, old, video, claims)
            if old.content_key == video.content_key and author.keeps_proposal(video):
                video = with_proposal(video, old.labels.proposed_cycle)
            if old.content == video.content:
                values = {n: value for n, value in fields_of(old).items() if getattr(claims, n)}
                claims = self._settle_drafts(old, video, values, claims, said)
                draft = draft if "count" in said else old.labels.draft
            else:
                claims = Claims()  # Labels belong to content.
        claims = self._lay_over(values, claims, said)
        claims = replace(claims, row=tuple(dict.fromkeys([*claims.row, author.key])))
        # The id is that of whoever labels the row, and else of whoever listed it first.
        labellers = claims.owners() - {author.aside, marker_of(author.key)}
        leads = labellers == {author.key} or (not labellers and claims.row[0] == author.key)
        if old and not leads:
            video = replace(video, id=old.id, source=old.source)
            claims = claims.calling(author.key, row.id if row.id != old.id else None)
        elif old and old.id != row.id:
            if isinstance(self.result.rows.get(row.id), Video):
                raise VideoError(f"the store holds another video under this name; {_WAYS_OUT}")
            self.result.remove(old.id)
            for key in claims.row:
                alias = claims.alias(key) or old.id
                claims = claims.calling(key, None if key == author.key else alias)
        self.accepted[row.id] = with_fields(video, values, draft)
        self.result.put(self.accepted[row.id], claims)
        self._kept.add(video.id)

    def _require_footage(self, row: Row, old: Video, video: Video, claims: Claims) -> None:
        author = self._author
        others = sorted(claims.owners() - {author.key, author.aside})
        if old.content != video.content and (others or author.key not in claims.row):
            holder = self._from([*others, *claims.row, ""][0])
            raise VideoError(f"the store holds another video under this name, {holder}")
        if others and row.fps and old.fps != video.fps:
            raise VideoError(
                f"{name_in(others[0])} labelled it at {old.fps:g} frames a second, not "
                f"{video.fps:g}; {_WAYS_OUT}"
            )

    def _settle_drafts(
        self, old: Video, video: Video, values: dict[str, Any], claims: Claims, said: dict[str, Any]
    ) -> Claims:
        """Between two sources a checked count wins, so the draft leaves `values` or `said`."""
        others = set(claims.count) - {self._author.key}
        if not others or "count" not in said or old.labels.draft == video.labels.draft:
            return claims
        for name in _DRAFTED:
            if video.labels.draft:
                said.pop(name, None)
            elif others.intersection(getattr(claims, name)):
                claims = replace(claims, **{name: ()})
                values.pop(name, None)
        return claims

    def _lay_over(
        self, values: dict[str, Any], claims: Claims, said: Mapping[str, tuple[str, Any]]
    ) -> Claims:
        """Bring `values` up to what is said, and return who then stands behind each."""
        author, before, givers = self._author, dict(values), {}
        ours, marker = (author.key, author.aside), marker_of(author.key)
        for name in sorted(FIELDS):
            keys, had = getattr(claims, name), values.get(name)
            if name in said:
                key, values[name] = said[name]
                if values[name] != had and keys and keys[0] not in (*ours, marker):
                    raise VideoError(
                        f"its {name} is {shown(name, values[name])}, and the store has "
                        f"{shown(name, had)} {self._from(keys[0])}"
                    )
                givers[name] = tuple(dict.fromkeys([*keys, key])) if values[name] == had else (key,)
            elif keys:
                givers[name] = tuple(key for key in keys if key not in ours)
                if not givers[name]:
                    if had is not None and author.key in keys and name not in author.dataset.fields:
                        raise VideoError(
                            f"the store has its {name}, for which this source no longer has a "
                            "column; put the column back, or erase it with --replace"
                        )
                    values.pop(name, None)
        if not is_coherent(values, before, {name: value for name, (_, value) in said.items()}):
            raise VideoError(f"its count and its cycles in the store would disagree; {_WAYS_OUT}")
        return replace(claims, **givers)

    def _from(self, key: str) -> str:
        if name_in(key) == self._author.dataset.name:
            return f"from another {name_in(key)}; {_WAYS_OUT}, as also if this one was moved"
        return f"from {name_in(key)}; {_WAYS_OUT}"

    def _withdraw(self, name: str) -> None:
        """A row lasts while any source lists it, with the fields that those still give."""
        row, claims = self.result.rows[name], self.result.claims_on(name).without(self._author.key)
        if self._author.prune or not claims.row:
            self.result.remove(name)
        elif isinstance(row, Video):
            values = {n: value for n, value in fields_of(row).items() if getattr(claims, n)}
            self.result.put(with_fields(row, values, row.labels.draft), claims)
        else:
            self.result.put(row, claims)

    def _list_unread(self, row: Row) -> None:
        """So that a score can say how many of the listed videos it covers."""
        author, name = self._author, self._own.get(row.id, row.id)
        if not isinstance(self.result.rows.get(name), Video):
            listed = Listed(
                id=name,
                source=author.dataset.name,
                split=row.split,
                deferred=author.split not in (None, row.split),
            )
            keys = self.result.claims.get(name, Claims()).row
            if author.prune or not keys or keys[0] == author.key:
                self.result.put(listed, Claims((author.key,)))
            self._kept.add(name)


def is_coherent(values: Mapping[str, Any], *wholes: Mapping[str, Any]) -> bool:
    """A count may differ from the cycles only where one source, a benchmark, gave both."""
    pair = count, cycles = values.get("count"), values.get("cycles")
    given = ((whole.get("count"), whole.get("cycles")) for whole in wholes)
    return not cycles or count == len(cycles) or pair in given
