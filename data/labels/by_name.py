"""`store labels --from`: the one way in which a name alone attaches labels to stored features."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from data.errors import VideoError
from data.labels.ownership import Author, is_coherent
from data.records import Listed, Video
from data.sources.rows import FIELDS, Row, resolve
from data.store.label_log import Claims, LabelSet, fields_of, with_fields, with_proposal

_REPEATED = re.compile(r"~\d+$")
# A segment, a crop, and a repeated row's number.
_AFTER_THE_FILE = re.compile(r"(@[\d.s]+-[\d.s]*)?(#[\d,]+)?(~\d+)*$")


class Namesakes:
    """Stored videos by the names that their sources gave them. Later label sets come first."""

    def __init__(self, label_sets: Sequence[LabelSet]) -> None:
        self._ids: defaultdict[str, list[Video]] = defaultdict(list)
        self._files: defaultdict[str, list[Video]] = defaultdict(list)
        for labels in reversed(label_sets):
            for video in labels.rows.values():
                if isinstance(video, Video):
                    aliases = labels.claims.get(video.id, Claims()).aliases
                    for name in {video.id, *(alias for _, alias in aliases)}:
                        self._ids[name].append(video)
                        self._files[_AFTER_THE_FILE.sub("", name)].append(video)

    def of(self, row: Row) -> list[Video]:
        """Those of a row's id, or else the other parts of its file."""
        return self._ids.get(row.id) or self._ids.get(row.file_id) or self._files[row.file_id]


class LabellingByName:
    """`result` is a label set with a table's columns laid over it, whoever gave them before."""

    def __init__(self, labels: LabelSet, others: Sequence[LabelSet], author: Author) -> None:
        self._author, self.result = author, labels.copy()
        self.refused: dict[str, str] = {}
        here, elsewhere = Namesakes([labels]), Namesakes(others)
        stored, kept = {name for some in (labels, *others) for name in some.rows}, set()
        twice = {
            r.part for r in author.dataset.rows if _REPEATED.search(r.id) and r.id not in stored
        }
        for row in author.dataset.rows:
            try:
                if row.fault:
                    raise VideoError(row.fault)
                if row.part in twice:
                    raise VideoError("it is listed more than once; keep one row")
                if own := here.of(row):
                    kept.add(self._label(row, own, is_here=True))
                elif foreign := elsewhere.of(row):
                    kept.add(self._label(row, foreign, is_here=False))
                else:
                    kept.add(self._list(row, [labels, *others]))
            except VideoError as error:
                self.refused[row.id] = row.explain(error)
                kept |= {row.id, *(video.id for video in here.of(row))}
        for name in self.result.rows.keys() - kept if author.prune else ():
            self.result.remove(name)

    def _label(self, row: Row, namesakes: list[Video], is_here: bool) -> str:
        author = self._author
        if len({video.content for video in namesakes}) > 1:
            raise VideoError(
                "the store holds several videos of this name; extract it from its file"
            )
        if (row.start, row.end, row.crop) == (None, None, None) and not namesakes[1:]:
            only = namesakes[0]  # Where one part of a file is stored, the file's name is enough.
            row = dataclasses.replace(row, start=only.start, end=only.end, crop=only.crop)
        video = resolve(row, author.dataset, namesakes[0].content, namesakes[0].timeline)[0]
        same = [old for old in namesakes if old.content_key == video.content_key]
        if not same:
            raise VideoError(
                f"the store holds other parts of this video, such as {namesakes[0].id}; "
                "write that one's start and end, or extract this one from its file"
            )
        said = {name: value for name, (_, value) in author.statement(row, video).items()}
        old, claims, had = same[0], Claims((author.key,)), {}
        proposal = (old if author.keeps_proposal(video) else video).labels.proposed_cycle
        # A repeated row is a row of its own.
        if is_here and (row.id == old.id or not _REPEATED.search(row.id)):
            video, claims = old, self.result.claims_on(old.id)
            had = {name: value for name, value in fields_of(old).items() if getattr(claims, name)}
        values = {name: v for name, v in had.items() if name not in author.dataset.fields} | said
        if row.draft and "count" in had and not old.labels.draft:
            return old.id  # A draft never replaces a checked count.
        draft = row.draft if "count" in said else old.labels.draft
        if old.labels.draft and not draft and "cycles" not in said:
            values.pop("cycles", None)  # Nobody has vouched for those.
        if not is_coherent(values, had, said):
            raise VideoError(
                "its count would disagree with its cycles in the store; give those too, or erase "
                "them with a blank cycles column"
            )
        labelled = with_proposal(with_fields(video, values, draft), proposal)
        if labelled != old or not is_here:
            # What it erases is its own too, so that the old source does not bring that back.
            changed = {name for name in FIELDS if had.get(name) != values.get(name)}
            if draft != old.labels.draft:
                changed |= values.keys() & {"count", "cycles"}
            listers = tuple(dict.fromkeys([*claims.row, author.key]))
            givers: dict[str, Any] = dict.fromkeys(changed, (author.key,))
            self.result.put(labelled, replace(claims, row=listers, **givers))
        return labelled.id

    def _list(self, row: Row, label_sets: Sequence[LabelSet]) -> str:
        """A row that was never read has only its split."""
        if not any(row.id in labels.rows for labels in label_sets):
            raise VideoError("the store has no video of this name; --out shows the names")
        old = self.result.rows.get(row.id)
        if not old or ("split" in self._author.dataset.fields and old.split != row.split):
            listed = Listed(id=row.id, source=self._author.dataset.name, split=row.split)
            self.result.put(listed, None if old else Claims((self._author.key,)))
        return row.id
