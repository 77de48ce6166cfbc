"""Merging what a source states about one video with what the store holds for it.

In the three-way merge, `ours` holds the store's fields and `theirs` the source's. `base` holds the
stored fields that the source may replace, so a change to any other field is a conflict.
docs/labels.md states the rules.
"""

from collections.abc import Collection
from dataclasses import dataclass

from data.errors import VideoError
from data.labels.changes import format_value
from data.merge import COUNT_FIELDS, merge
from data.records import Video
from data.sources.rows import PROPOSED, Dataset, Row
from data.store.label_set import (
    FIELDS,
    Claims,
    Fields,
    LabelSet,
    fields_of,
    source_name,
    source_or_first_cycles_file,
)

CONFLICT_REMEDY = "keep both with --labels NAME, or replace it with --replace"
_DRAFTED = frozenset({"count", "cycles", "sets", "first_cycle"})  # What a prediction fills in.


@dataclass(frozen=True)
class Author:
    """The source whose labels are being written, with the options of the command that reads it."""

    dataset: Dataset
    key: str  # The `Source.key` under which its claims are recorded.
    first_cycles_key: str = ""  # The key of its --first-cycles file.
    replace: bool = False  # The rows that it lists become exactly what it states.
    prune: bool = False  # Like `replace`, and all other rows are dropped.
    split: str | None = None  # The only split whose videos are read.
    sources_in_place: Collection[str] = ()  # The keys of the sources known not to have moved.

    def own_rows(self, labels: LabelSet) -> dict[str, str]:
        """For each stored row that this source lists, map the source's id to the stored id."""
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

    def stated_fields(self, row: Row, video: Video, stored: Fields) -> Fields:
        """The fields that a row states. A first cycle that follows from its cycles is not one."""
        stated = fields_of(video)
        if not row.first_cycle:
            stated.pop("first_cycle", None)
        if row.draft and not self.has_column("count"):
            stated["draft"] = True
        if row.fps and "filmed_fps" in stored:
            stated.setdefault("filmed_fps", None)  # It states that the file's own rate is true.
        return stated

    def describe_other(self, key: str) -> str:
        """Name another source in a message."""
        name = source_name(key)
        is_namesake = name == self.dataset.name
        return f"another {name} (or this one before it was moved)" if is_namesake else name


def claimed_fields(fields: Fields, claims: Claims) -> Fields:
    """The fields that some source still gives."""
    return {name: value for name, value in fields.items() if claims.sources_of(name)}


def merge_from_source(
    author: Author, row: Row, video: Video, old: Video | None, claims: Claims
) -> tuple[Fields, Claims, list[str]]:
    """Merge a row into the stored one. A source may replace only the fields that it owns.

    Return the fields, their claims, and the fields that keep another source's value although
    this row has a blank or a draft there. Raise `VideoError` if the row is refused.
    """
    stored = fields_of(old) if old else {}
    theirs = author.stated_fields(row, video, stored)
    # Most rows restate what they gave before. Only the full merge claims a --first-cycles mark.
    is_restated = theirs == claimed_fields(stored, claims) and not row.first_cycle_is_from_file
    if is_restated and all(author.key in claims.sources_of(name) for name in theirs):
        return theirs, claims, []
    # If one source has a checked count and another a draft, the checked count is kept.
    if "count" in theirs and (others := set(claims.count) - {author.key}):
        if "draft" in theirs and "draft" not in stored:
            theirs = {n: v for n, v in theirs.items() if n not in _DRAFTED and n != "draft"}
        elif "draft" in stored and "draft" not in theirs:
            claims = claims.without(others, _DRAFTED)
    claims, kept = _withdraw_unstated(author, stored, theirs, claims)

    # A field that `--from` has erased is blank and still has an owner.
    ours = claimed_fields(dict.fromkeys(FIELDS & theirs.keys()) | stored, claims)
    own_keys = {author.key, author.first_cycles_key, source_or_first_cycles_file(author.key)}
    base = {
        name: value
        for name, value in ours.items()
        if (name, value) in theirs.items()
        or ((name in theirs or name == "draft") and claims.sources_of(name)[0] in own_keys)
    }
    if old and old.crop != video.crop and (ours.keys() - base.keys()) & {*COUNT_FIELDS}:
        theirs["crop"] = video.crop  # Another source's labels are for the stored crop.
    fields, conflicts = merge(base, ours, theirs)
    if conflicts:
        name = next((name for name in conflicts if name in theirs), conflicts[0])
        owner = claims.sources_of(
            next(n for n in (name, *COUNT_FIELDS) if n in ours and n not in base)
        )[0]
        stored_value = old.crop if old and name == "crop" else ours.get(name)
        raise VideoError(
            f"it disagrees with {author.describe_other(owner)}: its {name} is "
            f"{format_value(name, theirs.get(name))}, and the store has "
            f"{format_value(name, stored_value)}; {CONFLICT_REMEDY}"
        )

    stated = FIELDS & theirs.keys()
    claims = claims.cleared(name for name in stated if theirs[name] != ours.get(name))
    if row.first_cycle_is_from_file and author.first_cycles_key:
        claims = claims.adding(author.first_cycles_key, stated & {"first_cycle"})
        stated -= {"first_cycle"}
    return fields, claims.adding(author.key, (n for n in stated if theirs[n] is not None)), kept


def _withdraw_unstated(
    author: Author, stored: Fields, stated: Fields, claims: Claims
) -> tuple[Claims, list[str]]:
    """Remove a source's claims on the fields that it no longer states.

    Also list the fields that are blank in this source, but keep another source's value.
    """
    unstated = FIELDS - stated.keys()
    if not author.has_column("filmed_fps"):
        unstated -= {"filmed_fps"}  # A rate from --fps holds until another is given.
    remaining, kept = claims.without({author.key, author.first_cycles_key}, unstated), []
    if claims.count and not remaining.count and remaining.cycles and "cycles" in stored:
        owner = author.describe_other(remaining.cycles[0])
        raise VideoError(
            f"it has no count, and the store has its cycles from {owner}; {CONFLICT_REMEDY}"
        )
    for name in sorted(unstated & stored.keys()):
        others, gave_it = remaining.sources_of(name), author.key in claims.sources_of(name)
        if gave_it and not others and not author.has_column(name):
            raise VideoError(
                f"the store has its {name}, for which this source no longer has a column; put "
                "the column back, or erase it with --replace"
            )
        if others and author.has_column(name):
            # A source gets a new key when it moves. An earlier source that cannot be found may
            # therefore be this one, whose blank would then be meant to erase the field.
            listing_sources = (*claims.row, author.key)
            earlier = (
                listing_sources if gave_it else listing_sources[: listing_sources.index(author.key)]
            )
            if set(others) <= set(earlier).difference(author.sources_in_place):
                raise VideoError(
                    f"it has no checked {name}, and the store has "
                    f"{format_value(name, stored[name])} from {source_name(others[0])}, which may "
                    f"be this file before it was moved; {CONFLICT_REMEDY}"
                )
            kept.append(name)
    return remaining, kept


def merge_by_name(
    author: Author, row: Row, video: Video, stored: Fields, claims: Claims
) -> tuple[Fields, Claims, list[str]]:
    """Like `merge_from_source`, but a table may replace every field that it has a column for."""
    ours, theirs = claimed_fields(stored, claims), author.stated_fields(row, video, stored)
    base = {n: value for n, value in ours.items() if n in theirs or author.has_column(n)}
    count_fields = {name: ours[name] for name in COUNT_FIELDS if name in ours}
    if "count" in ours and "draft" not in ours and row.draft and author.has_column("count"):
        if any(theirs.get(n) != ours.get(n) for n in {"count", *(_DRAFTED & theirs.keys())}):
            return ours, claims, ["count"]  # A prediction never replaces a checked count.
        # The stored label is flagged as a draft.
        base, theirs = base | count_fields, theirs | count_fields
    elif "count" in theirs and "draft" in ours and not row.draft:
        base |= count_fields  # A checked count replaces all of a draft's count fields.
    fields, conflicts = merge(base, ours, theirs)
    if conflicts:
        lacking = " and ".join(name for name in count_fields if name not in base)
        raise VideoError(
            f"it would disagree with its {lacking} in the store; give those too, or erase them "
            "with a blank column"
        )
    # The table also owns what it erases, so that the old source does not bring that back.
    changed = {name for name in FIELDS if ours.get(name) != fields.get(name)}
    if any(ours.get(name) != fields.get(name) for name in COUNT_FIELDS):
        changed |= FIELDS.intersection(COUNT_FIELDS, fields)
    return fields, claims.cleared(changed).adding(author.key, changed), []
