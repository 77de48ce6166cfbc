"""Labelling by content, as `extract` and `store import` do: rows match by their files."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from data.errors import VideoError
from data.labels.field_merge import CONFLICT_REMEDY, Author, claimed_fields, merge_from_source
from data.records import Listed, Video
from data.sources.rows import Row
from data.store.label_set import (
    FIELDS,
    Claims,
    LabelSet,
    fields_of,
    source_or_first_cycles_file,
    with_fields,
    with_proposal,
)


class LabellingByContent:
    """Applies a source to a label set, and holds the outcome in `result`.

    `videos` are the rows whose content is known, by id. The rows in `failed` are withdrawn, so
    that they are not trained on with their old labels. Other rows, and refused ones, do not change.
    """

    def __init__(
        self, labels: LabelSet, author: Author, videos: Mapping[str, Video], failed: Collection[str]
    ) -> None:
        self._before, self._author, self._own = labels, author, author.own_rows(labels)
        self.result = labels.copy()
        self.accepted: dict[str, Video] = {}  # As they will be stored, by the source's ids.
        self.refused: dict[str, str] = {}
        self.overruled: dict[str, list[str]] = {}  # The fields that keep another source's value.
        rows = {row.id: row for row in author.dataset.rows}
        self._matches = self._match(videos, rows.keys())
        self._matched = set(self._matches.values())
        self._listed: set[str] = set()  # The stored ids that this source still lists.
        # Matched rows come first, since renaming one may free its id for a new row.
        for name, row in sorted(rows.items(), key=lambda item: item[0] not in self._matches):
            try:
                if name in videos:
                    self._accept(row, videos[name])
            except VideoError as error:
                self.refused[name] = str(error)
            if name not in self.accepted and name not in failed:
                self._listed |= {self._own.get(name, name), self._matches.get(name, name)}
        for name in [*(self.result.rows if author.prune else self._own.values())]:
            if name in self.result.rows and name not in self._listed:
                self._withdraw(name)
        for name, row in rows.items():
            if name not in self.accepted:
                self._list_unread(row)

    def unlisted_ids(self) -> list[str]:
        """The stored ids that this source does not list."""
        return sorted(self.result.rows.keys() - self._listed)

    def _match(self, videos: Mapping[str, Video], listed: Collection[str]) -> dict[str, str]:
        """Pair rows with stored rows of the same content: of the same id if possible, else any."""
        stored, matches = self._before, {}
        for name, video in videos.items():
            if (old := stored.video(self._own.get(name, name))) and old.content == video.content:
                matches[name] = old.id
        reserved = {*matches.values(), *(self._own[name] for name in self._own if name in listed)}
        free = defaultdict(list)
        for old in stored.videos():
            if old.id not in reserved:
                free[old.content_key].append(old.id)
        for name, video in videos.items():
            if name not in matches and not stored.video(name) and free[video.content_key]:
                matches[name] = free[video.content_key].pop(0)
        return matches

    def _accept(self, row: Row, video: Video) -> None:
        author, old = self._author, self._before.video(self._matches.get(row.id, row.id))
        if row.id not in self._matches and row.id in self._matched:
            if row.id in self._listed:
                raise VideoError(
                    f"the store has this name for another of its videos; {CONFLICT_REMEDY}"
                )
            old = None  # The stored row of this id has just been renamed.
        inherited, claims = None, Claims()
        if old and not (author.replace or author.prune):
            self._require_same_video(row, old, video)
            if old.content == video.content:  # Labels belong to content.
                inherited, claims = old, self._before.claims_on(old.id)
            if old.content_key == video.content_key and author.keeps_proposal(video):
                video = with_proposal(video, old.labels.proposed_cycle)
        fields, claims, overruled = merge_from_source(author, row, video, inherited, claims)
        video, claims = with_fields(video, fields), claims.adding(author.key, ["row"])
        if old:
            video, claims = self._choose_id(video, old, claims)
        if overruled:
            self.overruled[row.id] = overruled
        self.accepted[row.id] = video
        self.result.put(video, claims)
        self._listed.add(video.id)

    def _require_same_video(self, row: Row, old: Video, video: Video) -> None:
        """A source may change a row's file or frame rate only if no other has labelled it."""
        author, claims = self._author, self._before.claims_on(old.id)
        others = sorted(claims.owners() - {author.key, author.first_cycles_key})
        if old.content != video.content and (others or author.key not in claims.row):
            owner = author.describe_other([*others, *claims.row, ""][0])
            raise VideoError(
                f"the store holds another video under this name, from {owner}; {CONFLICT_REMEDY}"
            )
        if others and row.fps and old.fps != video.fps:
            raise VideoError(
                f"{author.describe_other(others[0])} labelled it at {old.fps:g} frames a second, "
                f"not {video.fps:g}; {CONFLICT_REMEDY}"
            )

    def _choose_id(self, video: Video, old: Video, claims: Claims) -> tuple[Video, Claims]:
        """A row takes its id from the only source that labels it, or else from its first source."""
        key = self._author.key
        owners = claims.owners() - {self._author.first_cycles_key, source_or_first_cycles_file(key)}
        if (owners or {claims.row[0]}) != {key}:
            alias = video.id if video.id != old.id else None
            return replace(video, id=old.id, source=old.source), claims.with_alias(key, alias)
        if video.id != old.id:
            if self.result.video(video.id):
                raise VideoError(
                    f"the store holds another video under this name; {CONFLICT_REMEDY}"
                )
            self.result.remove(old.id)
            for other in claims.row:
                alias = None if other == key else claims.alias(other) or old.id
                claims = claims.with_alias(other, alias)
        return video, claims

    def _withdraw(self, name: str) -> None:
        """Remove this source's claims. The row stays, with their fields, if others list it."""
        row, key = self.result.rows[name], self._author.key
        claims = self.result.claims_on(name).without({key}, ["row", *FIELDS]).with_alias(key, None)
        if self._author.prune or not claims.row:
            self.result.remove(name)
        elif isinstance(row, Video):
            self.result.put(with_fields(row, claimed_fields(fields_of(row), claims)), claims)
        else:
            self.result.put(row, claims)

    def _list_unread(self, row: Row) -> None:
        """Record a row without its video, so that a score can say how many rows it covers."""
        author, name = self._author, self._own.get(row.id, row.id)
        if not self.result.video(name):
            deferred = author.split not in (None, row.split)
            listed = Listed(id=name, source=author.dataset.name, split=row.split, deferred=deferred)
            keys = self.result.claims.get(name, Claims()).row
            if author.prune or not keys or keys[0] == author.key:
                self.result.put(listed, Claims((author.key,)))
            self._listed.add(name)
