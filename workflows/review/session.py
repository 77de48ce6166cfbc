"""`Review` handles the page's requests. Positions are frames of the whole file."""

import collections
import functools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from data.errors import PipelineError, VideoError
from data.records import Crop, FrameRange, Video
from data.sources.editing.manifest import OpenManifest
from data.sources.editing.opening import manifest_for
from data.sources.placement import REPAIRABLE
from data.sources.reading import AnyPath
from data.sources.rows import Row, unlabelled
from data.sources.writing import LabelText, label_text, with_label_text
from data.support.words import counted
from data.sync.survey import timeline_of
from data.timeline import Timeline
from workflows.counter import Counter
from workflows.naming.vocabulary import Names
from workflows.review.checks import Checks
from workflows.review.drafts import Drafts
from workflows.review.labels import Label, draft_for_page, sets_of
from workflows.review.playback import Playback
from workflows.review.teaching import Teacher

CHUNK = 16  # frames in one request
_OPEN_FILES = 4
# The order of the list. A checked row is "verifying" until its file has been examined.
_STATES = ["doubtful", "draft", "waiting", "failed", "verifying", "checked", "set aside"]


class ListEntry(msgspec.Struct):
    key: str
    id: str
    state: str
    count: int | None
    confidence: float = 1


class Edit(msgspec.Struct):
    seen: LabelText  # the row's cells that the edit started from
    label: Label
    fields: set[str]  # the fields of the label to save


class Recount(msgspec.Struct):
    crop: Crop | None
    hint: FrameRange | None


class Resolution(msgspec.Struct):
    keys: list[str]  # of the rows whose conflicts it ends
    keep_edits: bool


class UnlistedError(PipelineError):
    """No row has this key."""


class Review:
    def __init__(self, manifest: OpenManifest, counter: Counter, names: Names = False) -> None:
        self.manifest, self._checks = manifest, Checks(manifest)
        self.drafts = Drafts(manifest, counter, self._checks, names)
        self.teacher = Teacher(manifest, counter, self._checks, self.drafts, self.announce)
        self._run = Path(counter.model.name).name
        self._open = functools.lru_cache(_OPEN_FILES)(lambda path, _: Playback(path))
        self._notices: list[str] = []
        self._error: str | None = None
        self._restored = 0

    def announce(self, text: str) -> None:
        """Show a notice on every open page."""
        self._notices.append(text)

    def watch(self) -> None:
        """Load the changes that other programs have saved to the manifest."""
        try:
            self.manifest.refresh()
            self._error = None
        except (PipelineError, OSError) as error:
            self._error = str(error)
        if videos := self.manifest.restored - self._restored:
            self._restored += videos
            self.announce(
                f"Another program saved an older copy of {self.manifest.path.name} over your edits "
                f"to {counted(videos, 'video')}. They are back, beside its own changes."
            )

    def overview(self, search: str, most: int, open_key: str) -> dict[str, Any]:
        """The first `most` videos that match, and what the page polls for."""
        manifest, rows, search = self.manifest, self.manifest.rows, search.casefold()
        every = {key: self._entry(key, row) for key, row in rows.items()}
        keys = [k for k, row in rows.items() if search in f"{row.id} {row.action or ''}".casefold()]
        keys.sort(key=lambda key: (_STATES.index(every[key].state), every[key].confidence))
        index = keys.index(open_key) if open_key in keys else -1
        subjects = [key for key in manifest.subjects_of(open_key) if open_key and key in rows]
        self.drafts.count_first(open_key)
        return {
            "manifest": manifest.path.name,
            "manifestId": manifest.id,
            "run": self._run,
            "states": collections.Counter(entry.state for entry in every.values()),
            "found": len(keys),
            "videos": [every[key] for i, key in enumerate(keys) if i < most or i == index],
            "neighbours": [keys[i] if 0 <= i < len(keys) else None for i in (index - 1, index + 1)],
            "subjects": [every[key] for key in subjects if any(rows[k].crop for k in subjects)],
            "actions": sorted({row.action for row in rows.values() if row.action})[:most],
            "notices": self._notices,
            "conflicts": [
                {"key": key, "id": rows[key].id, "ours": ours, "theirs": label_text(rows[key])}
                for key, ours in manifest.conflicts.items()
                if key in rows
            ],
            "error": self._error,
            "version": open_key in rows and self._version(open_key, rows[open_key]),
        }

    def video(self, key: str) -> dict[str, Any]:
        row = self._row(key)
        described = {"key": key, "id": row.id, "version": self._version(key, row)}
        described |= self._saved(key, row)
        try:
            video, playback = self._unlabelled_video(row), self._playback(row)
        except (PipelineError, OSError) as error:
            return described | {"unplayable": described["problem"] or row.explain(error)}
        draft = self.drafts.of(row)
        return described | {
            "file": self._checks.versions[row.path],
            "start": video.start,
            "end": video.end,
            "timeline": video.timeline,
            "timeScale": video.time_scale,
            "size": playback.size,
            "shownSize": playback.shown_size,
            "chunk": CHUNK,
            "draft": draft and draft_for_page(draft, row, video),
        }

    def frames(self, key: str, chunk: int) -> list[bytes]:
        row = self._row(key)
        video = self._unlabelled_video(row)
        numbers = range(video.start, video.end)[chunk * CHUNK : (chunk + 1) * CHUNK]
        return self._playback(row).pictures(numbers)

    def edit(self, key: str, edit: Edit) -> dict[str, Any]:
        """Save an edit, and return the row's label as it now is."""
        row, label, fields = self._row(key), edit.label, edit.fields & edit.seen.keys()
        wanted = label_text(replace(row, **{name: getattr(label, name) for name in fields}))
        changes = {name: wanted[name] for name in fields}
        if "cycles" in changes:
            self._placed(replace(with_label_text(row, changes), fault=None, first_cycle=None))
        if "crop" in changes and label.crop and label.crop != row.crop:
            (x, y, across, down), (width, height) = label.crop, self._playback(row).size
            if x + across > width or y + down > height:
                raise VideoError(f"The crop is not inside the picture of {width}x{height}.")
        row = self.manifest.edit(key, edit.seen, changes)
        self.teacher.edited.set()
        if "aside" in edit.fields:
            self.manifest.set_aside(key, label.aside)
        return self._saved(key, row)

    def recount(self, key: str, recount: Recount) -> dict[str, Any]:
        row = replace(self._row(key), crop=recount.crop, first_cycle=recount.hint)
        return draft_for_page(self.drafts.count([row])[0], row, self._unlabelled_video(row))

    def _entry(self, key: str, row: Row) -> ListEntry:
        entry, draft = ListEntry(key, row.id, "", len(row.cycles) or row.count), self.drafts.of(row)
        if self.manifest.is_set_aside(key):
            entry.state = "set aside"
        elif self._checks.problem(key, row):
            entry.state = "failed"
        elif row.is_checked:
            entry.state = "checked" if row.path in self._checks.versions else "verifying"
        elif draft is None or isinstance(draft, str):
            entry.state = "waiting" if draft is None else "failed"
        else:
            entry.state = "doubtful" if draft.doubt else "draft"
            entry.count = draft.count if entry.count is None else entry.count
            # For a head that states no confidence, a whole estimate counts as sure.
            wholeness = 1 - 2 * abs(draft.estimate - round(draft.estimate))
            entry.confidence = wholeness if draft.confidence is None else draft.confidence
        return entry

    def _version(self, key: str, row: Row) -> str:
        """A text that changes whenever the result of `video` does."""
        file, draft = self._checks.versions.get(row.path), self.drafts.version(row)
        return str(hash((row, file, draft, self.manifest.is_set_aside(key))))

    def _saved(self, key: str, row: Row) -> dict[str, Any]:
        """The row's cells and label. The readable part of a faulty label becomes a draft."""
        problem, aside = self._checks.problem(key, row), self.manifest.is_set_aside(key)
        label = Label(row.count, (), (), row.crop, bool(problem), row.action or "", aside)
        tolerant = replace(row, fault=None, first_cycle=None, accepted_faults=REPAIRABLE)
        for readable in (replace(tolerant, sets=()), tolerant):
            with suppress(PipelineError, OSError):
                video = self._placed(readable)
                label.count, label.cycles = video.labels.count, video.labels.cycles
                label.sets, label.draft = sets_of(video), label.draft or video.labels.draft
        return {"cells": label_text(row), "label": label, "problem": problem}

    def _row(self, key: str) -> Row:
        if not (row := self.manifest.rows.get(key)):
            raise UnlistedError(f"This video is no longer listed in {self.manifest.path.name}.")
        self._checks.examine(row.path)
        return row

    def _playback(self, row: Row) -> Playback:
        return self._open(row.path, self._checks.versions[row.path])

    def _placed(self, row: Row) -> Video:
        return self._checks.placed(row, self._playback(row).length)

    def _unlabelled_video(self, row: Row) -> Video:
        return self._placed(replace(unlabelled(row), first_cycle=None))


def open_review(
    source: AnyPath,
    counter: Counter,
    out: AnyPath | None = None,
    names: Names = False,
    **reading: Any,
) -> Review:
    """`reading` says how to read the source: `videos`, `first_cycles` and `fps`."""

    def timeline(row: Row) -> Timeline:
        return timeline_of(row, Playback(row.path).length)

    if names is not False:
        counter.namer(names)  # Otherwise every draft would fail for the same reason.
    return Review(manifest_for(source, out, timeline, **reading), counter, names)
