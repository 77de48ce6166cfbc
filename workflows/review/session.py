"""What the page asks for and changes. Positions are frames of the whole file."""

import collections
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from data.errors import PipelineError, VideoError
from data.prediction import Prediction
from data.records import Crop, FrameRange, LabelledSet, Video
from data.sets import draft_labels
from data.sources.content import stamp
from data.sources.editing.manifest import OpenManifest
from data.sources.editing.opening import manifest_for
from data.sources.reading import AnyPath
from data.sources.rows import REPAIRABLE, Row, resolve
from data.sources.writing import LabelText, label_text, with_label_text
from data.sync.survey import timeline_of
from data.timeline import Timeline
from workflows.counter import Counter
from workflows.review.drafts import Drafts, unlabelled
from workflows.review.listing import listed
from workflows.review.playback import Playback

CHUNK = 16  # frames in one request
_OPEN_FILES = 4


class Label(msgspec.Struct):
    """A video's labels as the page holds them. Without a count, it has no marks yet."""

    count: int | None
    cycles: list[FrameRange]
    draft: bool
    action: str
    crop: Crop | None
    sets: tuple[LabelledSet, ...] = ()


class Edit(msgspec.Struct):
    seen: LabelText
    label: Label
    fields: list[str]  # those of the label that were changed


class Recount(msgspec.Struct):
    crop: Crop | None
    hint: FrameRange | None


class Resolution(msgspec.Struct):
    keys: list[str]  # of the rows whose conflicts it ends
    keep_edits: bool


class UnlistedError(PipelineError):
    """No row has this key."""


class Review:
    def __init__(self, manifest: OpenManifest, counter: Counter) -> None:
        self.manifest, self.drafts = manifest, Drafts(manifest, counter)
        self._run = Path(counter.model.name).name
        self._open = functools.lru_cache(_OPEN_FILES)(lambda path, _: Playback(path))
        self.trouble: str | None = None

    def watch(self) -> None:
        try:
            self.manifest.refresh()
            self.trouble = None
        except (PipelineError, OSError) as error:
            self.trouble = str(error)

    def overview(self, search: str, most: int, shown: str) -> dict[str, Any]:
        manifest, rows, search = self.manifest, self.manifest.rows, search.casefold()
        every = [listed(key, row, self.drafts.of(key, row)) for key, row in list(rows.items())]
        found = [
            one for one in every if search in f"{one.id} {rows[one.key].action or ''}".casefold()
        ]
        if row := rows.get(shown):
            self.drafts.hurry(shown)
        return {
            "manifest": manifest.path.name,
            "run": self._run,
            "states": collections.Counter(one.state for one in every),
            "found": len(found),
            "videos": sorted(found, key=lambda one: one.place)[:most],
            "actions": sorted({row.action for row in rows.values() if row.action})[:most],
            "restored": manifest.restored,
            "conflicts": [
                {"key": key, "id": rows[key].id, "ours": ours, "theirs": label_text(rows[key])}
                for key, ours in manifest.conflicts.items()
                if key in rows
            ],
            "trouble": self.trouble,
            "shown": row
            and {"cells": label_text(row), "drafted": bool(self.drafts.of(shown, row))},
        }

    def video(self, key: str) -> dict[str, Any]:
        row = self._row(key)
        self.drafts.hurry(key)
        playback, bare = self._playback(row), self._bare(row)
        problem, labels = None, bare.labels
        try:
            labels = self._placed(row).labels
        except VideoError as error:
            problem = row.explain(error)
            mendable = replace(
                row, fault=None, first_cycle=None, sets=(), accepted_faults=REPAIRABLE
            )
            labels = self._placed(mendable).labels
        cycles, draft = list(labels.cycles), self.drafts.of(key, row)
        return {
            "key": key,
            "id": row.id,
            "start": bare.start,
            "end": bare.end,
            "timeline": bare.timeline,
            "size": playback.size,
            "shownSize": playback.shown_size,
            "chunk": CHUNK,
            "cells": label_text(row),
            "label": Label(
                labels.count, cycles, labels.draft, row.action or "", row.crop, labels.sets
            ),
            "problem": problem,
            "draft": draft and _in_frames(draft, bare),
        }

    def frames(self, key: str, chunk: int) -> list[bytes]:
        row = self._row(key)
        video = self._bare(row)
        numbers = range(video.start, video.end)[chunk * CHUNK : (chunk + 1) * CHUNK]
        return self._playback(row).pictures(numbers)

    def edit(self, key: str, edit: Edit) -> LabelText:
        """Return what the page has now seen of the row."""
        row, label = self._row(key), edit.label
        values = msgspec.structs.asdict(label)
        values["cycles"], values["action"] = tuple(sorted(label.cycles)), label.action.strip()
        sets, fields = label.sets, set(edit.fields)
        if "cycles" in fields and "sets" not in fields:
            sets, fields = _around(sets, label.cycles), fields | {"sets"}
        values["sets"] = tuple((one.start, one.end, one.name) for one in sets)
        changed = replace(row, **{name: values[name] for name in values.keys() & fields})
        wanted = label_text(changed)
        changes = {name: wanted[name] for name in wanted.keys() & fields}
        if changes.keys() & {"cycles", "sets"}:
            self._placed(replace(with_label_text(row, wanted), fault=None, first_cycle=None))
        if "crop" in changes and label.crop:
            (x, y, across, down), (width, height) = label.crop, self._playback(row).size
            if x + across > width or y + down > height:
                raise VideoError(f"the crop is not inside the picture of {width}x{height}")
        self.manifest.edit(key, edit.seen, changes)
        return edit.seen | changes

    def recount(self, key: str, recount: Recount) -> dict[str, Any]:
        row = replace(self._row(key), crop=recount.crop, first_cycle=recount.hint)
        return _in_frames(self.drafts.count([row])[0], self._bare(row))

    def _row(self, key: str) -> Row:
        if not (row := self.manifest.rows.get(key)):
            raise UnlistedError(f"This video is no longer listed in {self.manifest.path.name}.")
        return row

    def _playback(self, row: Row) -> Playback:
        try:
            # A folder's own times change with its list of frames, and cost one look.
            now = row.path.stat().st_mtime_ns if row.path.is_dir() else stamp(row.path)
        except (FileNotFoundError, NotADirectoryError):
            raise VideoError(row.explain("the video is missing")) from None
        return self._open(row.path, now)

    def _placed(self, row: Row) -> Video:
        timeline = timeline_of(row, self._playback(row).length)
        return resolve(row, self.manifest.dataset, "", timeline)[0]

    def _bare(self, row: Row) -> Video:
        return self._placed(replace(unlabelled(row), first_cycle=None))


def open_review(
    source: AnyPath,
    counter: Counter,
    out: AnyPath | None = None,
    videos: Path | None = None,
    first_cycles: Path | None = None,
    fps: float | None = None,
) -> Review:
    """No video is opened until the page asks for it."""

    def timeline(row: Row) -> Timeline:
        return timeline_of(row, Playback(row.path).length)

    manifest = manifest_for(source, out, timeline, videos, first_cycles, fps)
    return Review(manifest, counter)


def _around(sets: Sequence[LabelledSet], cycles: list[FrameRange]) -> tuple[LabelledSet, ...]:
    """Widen sets to hold edited cycles. Each cycle joins the nearest set."""
    fitted = list(sets)
    for first, last in sorted(cycles) if sets else ():
        middle = (first + last) // 2
        gaps = [max(one.start - middle, middle + 1 - one.end) for one in fitted]
        i = gaps.index(min(gaps))
        if gaps[i] > 0:
            start = max([min(first, fitted[i].start), *(one.end for one in fitted[:i])])
            end = min([max(last, fitted[i].end), *(one.start for one in fitted[i + 1 :])])
            fitted[i] = LabelledSet(start, end, fitted[i].name)
    return tuple(fitted)


def _in_frames(draft: Prediction | str, video: Video) -> dict[str, Any]:
    if isinstance(draft, str):
        return {"failure": draft}
    labels = draft_labels(draft, video)
    return {"cycles": labels.cycles, "sets": labels.sets, "prediction": draft.to_dict()}
