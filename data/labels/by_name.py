"""Labelling by name, as `store labels --from` does. Nothing else attaches labels by name alone."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence

from data.errors import VideoError
from data.labels.field_merge import Author, merge_by_name
from data.records import Listed, Video
from data.sources.placement import resolve
from data.sources.rows import Row
from data.store.label_set import Claims, LabelSet, fields_of, with_fields, with_proposal

_REPEATED = re.compile(r"~\d+$")
# A segment, a crop, and a repeated row's number.
_AFTER_THE_FILE = re.compile(r"(@[\d.s]+-[\d.s]*)?(#[\d,]+)?(~\d+)*$")


class VideosByName:
    """Stored videos by the names that their sources gave them. The last label set is first."""

    def __init__(self, label_sets: Sequence[LabelSet]) -> None:
        self._ids: defaultdict[str, list[Video]] = defaultdict(list)
        self._files: defaultdict[str, list[Video]] = defaultdict(list)
        for labels in reversed(label_sets):
            for video in labels.videos():
                aliases = labels.claims.get(video.id, Claims()).aliases
                for name in {video.id, *(alias for _, alias in aliases)}:
                    self._ids[name].append(video)
                    self._files[_AFTER_THE_FILE.sub("", name)].append(video)

    def find(self, row: Row) -> list[Video]:
        """The videos that have a row's id, or else the other parts of its file."""
        return self._ids.get(row.id) or self._ids.get(row.file_id) or self._files[row.file_id]


class LabellingByName:
    """Replaces the stored fields that a table has columns for. `result` holds the outcome."""

    def __init__(self, labels: LabelSet, others: Sequence[LabelSet], author: Author) -> None:
        self._author, self.result = author, labels.copy()
        self.refused: dict[str, str] = {}
        self.overruled: dict[str, list[str]] = {}  # The fields that keep the stored value.
        here, elsewhere = VideosByName([labels]), VideosByName(others)
        stored, listed = {name for some in (labels, *others) for name in some.rows}, set()
        twice = {
            r.part for r in author.dataset.rows if _REPEATED.search(r.id) and r.id not in stored
        }
        for row in author.dataset.rows:
            try:
                if row.fault:
                    raise VideoError(row.fault)
                if row.part in twice:
                    raise VideoError("it is listed more than once; keep one row")
                if found := here.find(row) or elsewhere.find(row):
                    listed.add(self._label(row, found, is_here=bool(here.find(row))))
                elif row.id in stored:
                    listed.add(self._list_unread(row))
                else:
                    raise VideoError("the store has no video of this name; --out shows the names")
            except VideoError as error:
                self.refused[row.id] = row.explain(error)
        for name in self.result.rows.keys() - listed if author.prune else ():
            self.result.remove(name)

    def _label(self, row: Row, found: list[Video], is_here: bool) -> str:
        """Label one of the videos that were found, in this label set or in another."""
        author, (old, video) = self._author, self._choose(row, found)
        proposal = (old if author.keeps_proposal(video) else video).labels.proposed_cycle
        # A repeated row is a row of its own.
        is_stored = is_here and (row.id == old.id or not _REPEATED.search(row.id))
        stored, claims = {}, Claims()
        if is_stored:
            stored, claims = fields_of(old), self.result.claims_on(old.id)
        fields, claims, overruled = merge_by_name(author, row, video, stored, claims)
        if overruled:
            self.overruled[row.id] = overruled
            return old.id
        video = with_proposal(with_fields(old if is_stored else video, fields), proposal)
        if video != old or not is_here:
            self.result.put(video, claims.adding(author.key, ["row"]))
        return video.id

    def _choose(self, row: Row, found: list[Video]) -> tuple[Video, Video]:
        """Return the stored video that a row means, and the row placed on its frames."""
        first = found[0]
        if any(video.content != first.content for video in found):
            raise VideoError(
                "the store holds several videos of this name; extract it from its file"
            )
        # Where only one part of a file is stored, the file's name is enough.
        if (row.start, row.end, row.crop) == (None, None, None) and len(found) == 1:
            row = dataclasses.replace(row, start=first.start, end=first.end, crop=first.crop)
        video = resolve(row, self._author.dataset, first.content, first.timeline)[0]
        for old in found:
            if old.content_key == video.content_key:
                return old, video
        raise VideoError(
            f"the store holds other parts of this video, such as {first.id}; "
            "write that one's start and end, or extract this one from its file"
        )

    def _list_unread(self, row: Row) -> str:
        """Set the split of a row whose video was never read. Such a row has no other field."""
        author, old = self._author, self.result.rows.get(row.id)
        if not old or (author.has_column("split") and old.split != row.split):
            listed = Listed(id=row.id, source=author.dataset.name, split=row.split)
            self.result.put(listed, None if old else Claims((author.key,)))
        return row.id
