"""Merging what a source states about one video with what the store holds for it.

The store's fields are ours, and the source's are theirs. The base is the part of ours that the
source may replace, so a change to anything else is a conflict. docs/labels.md states the rules.
"""

from collections.abc import Collection
from dataclasses import dataclass

from data.errors import VideoError
from data.labels.changes import shown
from data.merge import MARKS, merge
from data.records import Video
from data.sources.rows import PROPOSED, Dataset, Row
from data.store.label_set import (
    FIELDS,
    Claims,
    Fields,
    LabelSet,
    fields_of,
    source_name,
    source_or_side_file,
)

WAYS_OUT = "keep both with --labels NAME, or replace it with --replace"
_DRAFTED = frozenset({"count", "cycles", "sets", "first_cycle"})  # What a prediction fills in.


@dataclass(frozen=True)
class Author:
    """A source, and what its command allows it to do."""

    dataset: Dataset
    key: str
    side_key: str = ""  # The key of its side file of first cycles.
    replace: bool = False  # The rows that it lists become exactly what it states.
    prune: bool = False  # So does the whole label set.
    split: str | None = None  # The only split whose videos are read.
    neighbours: Collection[str] = ()  # The other sources that are known to be still in place.

    def own_rows(self, labels: LabelSet) -> dict[str, str]:
        """The stored id of each row that it is recorded to list, by its own id for that row."""
        return {
            claims.alias(self.key) or name: name
            for name, claims in labels.claims.items()
            if self.key in claims.row
        }

    def has_column(self, name: str) -> bool:
        column = {"draft": "count", "filmed_fps": "fps"}.get(name, name)
        return column in self.dataset.fields

    def keeps_proposal(self, video: Video) -> bool:
        """Whether a row leaves the stored proposal of a first cycle as it is."""
        return not video.labels.proposed_cycle and not self.has_column(PROPOSED)

    def statement(self, row: Row, video: Video, stored: Fields) -> Fields:
        """The fields that a row states. A first cycle that follows from its cycles is not one."""
        stated = fields_of(video)
        if not row.first_cycle:
            stated.pop("first_cycle", None)
        if row.draft and not self.has_column("count"):
            stated["draft"] = True
        if row.fps and "filmed_fps" in stored:
            stated.setdefault("filmed_fps", None)  # It states that the file's own rate is true.
        return stated

    def other(self, key: str) -> str:
        """Name another source in a message."""
        name = source_name(key)
        is_namesake = name == self.dataset.name
        return f"another {name} (or this one before it was moved)" if is_namesake else name


def claimed(fields: Fields, claims: Claims) -> Fields:
    """The fields that some source still gives."""
    return {name: value for name, value in fields.items() if claims.givers(name)}


def merge_from_source(
    author: Author, row: Row, video: Video, old: Video | None, claims: Claims
) -> tuple[Fields, Claims, list[str]]:
    """Merge a row into the stored one. A source may replace only the fields that it owns.

    Return the fields, their claims, and the fields that keep another source's value although
    this row has a blank or a draft there. Raise `VideoError` if the row is refused.
    """
    stored = fields_of(old) if old else {}
    theirs = author.statement(row, video, stored)
    # Most rows restate what they gave before. A side file's claim needs the full merge.
    is_restated = theirs == claimed(stored, claims) and not row.marked_aside
    if is_restated and all(author.key in claims.givers(name) for name in theirs):
        return theirs, claims, []
    # Between two sources, a checked count takes the place of a draft.
    if "count" in theirs and (others := set(claims.count) - {author.key}):
        if "draft" in theirs and "draft" not in stored:
            theirs = {n: v for n, v in theirs.items() if n not in _DRAFTED and n != "draft"}
        elif "draft" in stored and "draft" not in theirs:
            claims = claims.without(others, _DRAFTED)
    claims, kept = _withdraw_unstated(author, stored, theirs, claims)

    # A field that `--from` has erased is blank and still has an owner.
    ours = claimed(dict.fromkeys(FIELDS & theirs.keys()) | stored, claims)
    own_keys = {author.key, author.side_key, source_or_side_file(author.key)}
    base = {
        name: value
        for name, value in ours.items()
        if (name, value) in theirs.items()
        or ((name in theirs or name == "draft") and claims.givers(name)[0] in own_keys)
    }
    if old and old.crop != video.crop and (ours.keys() - base.keys()) & {*MARKS}:
        theirs["crop"] = video.crop  # Another source's marks are for the stored crop.
    fields, conflicts = merge(base, ours, theirs)
    if conflicts:
        name = next((name for name in conflicts if name in theirs), conflicts[0])
        owner = claims.givers(next(n for n in (name, *MARKS) if n in ours and n not in base))[0]
        raise VideoError(
            f"it disagrees with {author.other(owner)}: its {name} is "
            f"{shown(name, theirs.get(name))}, and the store has "
            f"{shown(name, old.crop if old and name == 'crop' else ours.get(name))}; {WAYS_OUT}"
        )

    stated = FIELDS & theirs.keys()
    claims = claims.cleared(name for name in stated if theirs[name] != ours.get(name))
    if row.marked_aside and author.side_key:
        claims = claims.adding(author.side_key, stated & {"first_cycle"})
        stated -= {"first_cycle"}
    return fields, claims.adding(author.key, (n for n in stated if theirs[n] is not None)), kept


def _withdraw_unstated(
    author: Author, stored: Fields, stated: Fields, claims: Claims
) -> tuple[Claims, list[str]]:
    """Remove a source's claims on what it no longer states. Also list the blanks not taken."""
    unstated = FIELDS - stated.keys()
    if not author.has_column("filmed_fps"):
        unstated -= {"filmed_fps"}  # A rate from --fps holds until another is given.
    remaining, kept = claims.without({author.key, author.side_key}, unstated), []
    if claims.count and not remaining.count and remaining.cycles and "cycles" in stored:
        owner = author.other(remaining.cycles[0])
        raise VideoError(f"it has no count, and the store has its cycles from {owner}; {WAYS_OUT}")
    for name in sorted(unstated & stored.keys()):
        others, gave_it = remaining.givers(name), author.key in claims.givers(name)
        if gave_it and not others and not author.has_column(name):
            raise VideoError(
                f"the store has its {name}, for which this source no longer has a column; put "
                "the column back, or erase it with --replace"
            )
        if others and author.has_column(name):
            # A source that has moved gets a new key, so a source that is gone may be this one.
            listers = (*claims.row, author.key)
            earlier = listers if gave_it else listers[: listers.index(author.key)]
            if set(others) <= set(earlier).difference(author.neighbours):
                raise VideoError(
                    f"it has no checked {name}, and the store has {shown(name, stored[name])} "
                    f"from {source_name(others[0])}, which may be this file before it was "
                    f"moved; {WAYS_OUT}"
                )
            kept.append(name)
    return remaining, kept


def merge_by_name(
    author: Author, row: Row, video: Video, stored: Fields, claims: Claims
) -> tuple[Fields, Claims, list[str]]:
    """Like `merge_from_source`, but a table may replace every field that it has a column for."""
    ours, theirs = claimed(stored, claims), author.statement(row, video, stored)
    base = {n: value for n, value in ours.items() if n in theirs or author.has_column(n)}
    marks = {name: ours[name] for name in MARKS if name in ours}
    if "count" in ours and "draft" not in ours and row.draft and author.has_column("count"):
        if any(theirs.get(n) != ours.get(n) for n in {"count", *(_DRAFTED & theirs.keys())}):
            return ours, claims, ["count"]  # A prediction never replaces a checked count.
        base, theirs = base | marks, theirs | marks  # The stored label is flagged as a draft.
    elif "count" in theirs and "draft" in ours and not row.draft:
        base |= marks  # A checked count replaces all of a draft's marks.
    fields, conflicts = merge(base, ours, theirs)
    if conflicts:
        lacking = " and ".join(name for name in marks if name not in base)
        raise VideoError(
            f"it would disagree with its {lacking} in the store; give those too, or erase them "
            "with a blank column"
        )
    # The table also owns what it erases, so that the old source does not bring that back.
    changed = {name for name in FIELDS if ours.get(name) != fields.get(name)}
    if any(ours.get(name) != fields.get(name) for name in MARKS):
        changed |= FIELDS.intersection(MARKS, fields)
    return fields, claims.cleared(changed).adding(author.key, changed), []
