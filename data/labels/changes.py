"""How two states of a label set differ, in numbers and in words."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal

import msgspec

from data.records import LabelledSet, Listed, Video
from data.sources.rows import PROPOSED
from data.store.label_set import Revision, fields_of
from data.support.console import log
from data.support.words import counted, first_few


class Change(msgspec.Struct, frozen=True):
    id: str
    kind: Literal["added", "changed", "dropped"]
    detail: str = ""


class ChangeCounts(msgspec.Struct):
    """How many rows changed. Rows whose videos were never read are not counted."""

    added: int = 0
    changed: int = 0
    dropped: int = 0

    @classmethod
    def of(cls, changes: list[Change]) -> "ChangeCounts":
        kinds = Counter[str](change.kind for change in changes)
        return cls(*(kinds[kind] for kind in cls.__struct_fields__))

    def describe(self) -> str:
        return f"{self.added} added, {self.changed} changed, {self.dropped} dropped"


def changes_by(revision: Revision, before: Mapping[str, Listed]) -> list[Change]:
    """List what a revision changes. A renamed video counts as changed, not dropped and added."""
    written = {video.id for video in revision.videos}
    gone = defaultdict(list)
    for name in revision.dropped:
        if isinstance(row := before.get(name), Video) and name not in written:
            gone[row.content_key].append(row)
    changes = []
    for video in revision.videos:
        old = before.get(video.id)
        if not isinstance(old, Video):
            old = gone[video.content_key].pop() if gone[video.content_key] else None
        if not old:
            changes.append(Change(video.id, "added"))
        elif found := differences(old, video):
            detail = ", ".join(f"{name} {was} → {now}" for name, (was, now) in found.items())
            changes.append(Change(video.id, "changed", detail))
    return changes + [Change(row.id, "dropped") for rows in gone.values() for row in rows]


def differences(one: Video, other: Video) -> dict[str, tuple[str, str]]:
    """Each field in which two records differ, with both values."""
    ours, theirs = _compared(one), _compared(other)
    return {
        name: (format_value(name, ours.get(name)), format_value(name, theirs.get(name)))
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    }


def format_value(field: str, value: object) -> str:
    if field in ("cycles", "sets") and isinstance(value, tuple):
        return first_few([format_value("range", one) for one in value])
    if field == "draft":
        return "yes" if value else "no"
    if isinstance(value, LabelledSet):
        return f"{value.start}-{value.end} {value.name or ''}".strip()
    if isinstance(value, tuple):
        return ("," if field == "crop" else "-").join(map(str, value))
    return "none" if value is None else str(value)


def describe_losses(changes: list[Change]) -> str:
    """Name the rows that were changed or dropped."""
    changed = [f"{c.id} ({c.detail})" for c in changes if c.kind == "changed"]
    dropped = [change.id for change in changes if change.kind == "dropped"]
    parts = {"Changed": changed, "Dropped": dropped}
    return " ".join(
        f"{verb} {counted(len(names), 'row')}: {first_few(names)}."
        for verb, names in parts.items()
        if names
    )


def warn_overruled(overruled: Mapping[str, list[str]], remedy: str) -> None:
    """Name the rows whose blanks or drafts did not replace the stored labels."""
    if rows := [f"{name} ({', '.join(fields)})" for name, fields in overruled.items()]:
        log.warning(
            "A blank or a draft does not replace another source's label, so the store keeps "
            "those of %s; %s.",
            first_few(rows),
            remedy,
        )


def _compared(video: Video) -> dict[str, object]:
    return {
        "id": video.id,
        "content": video.content[:24],
        "segment": (video.start, video.end),
        "crop": video.crop,
        "frame rate": video.fps,
        PROPOSED: video.labels.proposed_cycle,
    } | fields_of(video)
