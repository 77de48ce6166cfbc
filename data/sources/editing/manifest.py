"""A manifest that is edited row by row, while other programs may save it too."""

import itertools
import os
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import xxhash
from filelock import FileLock

from data.errors import PipelineError
from data.merge import COUNT_FIELDS, merge
from data.records import Crop
from data.sources.content import Stamp, stamp
from data.sources.editing.csv_file import BusyError, CsvFile
from data.sources.editing.edit_log import Edit, EditLog
from data.sources.manifest import ID_SUFFIX
from data.sources.reading import read_source
from data.sources.rows import PROPOSED, Row, unlabelled, with_final_ids
from data.sources.tables import LabelFile
from data.sources.writing import LabelText, label_text, safe_text, with_label_text

_SETTLING_SECONDS = 0.25  # A spreadsheet may write its file in place, a part at a time.
_LOCK_SECONDS = 30
_NOT_COPIED = {"first_cycle": "", PROPOSED: "", ID_SUFFIX: ""}  # to the row of a further subject


class ConflictError(PipelineError):
    """The labels to change are no longer those that the editor saw."""


class LayoutError(PipelineError):
    """The file lists videos, but does not have one row for each."""


class OpenManifest:
    """A manifest that is open for editing.

    Each row has a key, SEGMENT-NUMBER, which stays the same when rows are sorted or relabelled.

    Where another program's save disagrees with a logged edit, the file keeps that program's
    labels, and `conflicts` holds the edited ones until `resolve_conflicts` is called.

    A further subject of a video is in `rows`, with no `origin`, before the file has its row.
    Its first edit writes that row.
    """

    def __init__(
        self,
        path: Path,
        videos: Path | None = None,
        first_cycles: Path | None = None,
        fps: float | None = None,
    ) -> None:
        self.path, self._options, self._fps = path, (videos, first_cycles), fps
        self.rows: dict[str, Row] = {}
        self.labels: dict[str, LabelText] = {}
        self.conflicts: dict[str, LabelText] = {}
        self.restored = 0  # How many rows got their edits back after an older copy was saved.
        self._stamp: Stamp | None = None
        self._thread_lock = threading.RLock()
        home = Path("~").expanduser()
        self.id = xxhash.xxh64_hexdigest(os.fsencode(f"{home}{path.resolve()}"))
        self._process_lock = FileLock(_lock_file(home, self.id))
        with self._locked():
            self._read()
            # The user may have restored an older copy on purpose, so edits are not applied again.
            self.conflicts = self._edits_not_in_file()

    def refresh(self) -> None:
        """Merge what other programs have saved with the logged edits."""
        with self._locked():
            if self._stamp == stamp(self.path) and self._log.is_current():
                return
            try:
                self._read()
            except PipelineError as error:
                raise BusyError(str(error)) from error
            restored = {}
            for key, ours in self._edits_not_in_file().items():
                theirs = self.labels[key]
                merged, conflicts = merge(self._log.base_of(key, theirs), ours, theirs)
                lost_edits = {n: merged[n] for n in ours if merged.get(n, theirs[n]) != theirs[n]}
                # An unreadable cell only looks blank, and a row may have been deleted on purpose.
                is_unclear = self.rows[key].fault or not self.rows[key].origin
                if lost_edits and not (conflicts or key in self.conflicts or is_unclear):
                    restored[key] = lost_edits
            self._save(restored)
            self.restored += len(restored)

    def edit(self, key: str, seen: LabelText, changes: LabelText) -> Row:
        """Change some of a row's labels, unless they were changed elsewhere since being `seen`."""
        with self._locked():
            self.refresh()
            if key not in self.rows:
                raise ConflictError(f"Its row is no longer in {self.path.name}.")
            wanted = label_text(with_label_text(self.rows[key], seen | changes))
            merged, conflicts = merge(seen, wanted, self.labels[key])
            if conflicts:
                raise ConflictError("This video's labels were changed elsewhere.")
            self._save({key: {name: merged[name] for name in changes}})
            return self.rows[key]

    def is_set_aside(self, key: str) -> bool:
        return key in self._log.set_aside

    def set_aside(self, key: str, wanted: bool) -> None:
        with self._locked():
            self.refresh()
            self._log.append([Edit(key, self.rows[key].id, set_aside=wanted)])

    def subjects_of(self, key: str) -> list[str]:
        """The keys of all rows that show the same segment of the same file as this one."""
        segment = key.partition("-")[0]
        return sorted(other for other in self.rows if other.startswith(segment))

    def add_subjects(self, key: str, crops: list[Crop]) -> None:
        """List further subjects of a video, unless it has several rows already."""
        with self._locked():
            self.refresh()
            if self.subjects_of(key) == [key]:
                segment, _, number = key.partition("-")
                numbered = enumerate(crops, start=int(number) + 1)
                video = self.rows[key].id
                self._log.append([Edit(f"{segment}-{n}", video, subject=c) for n, c in numbered])
                self._set_rows(self.rows)

    def resolve_conflicts(self, keys: list[str], keep_edits: bool) -> None:
        with self._locked():
            self.refresh()
            chosen = self.conflicts if keep_edits else self.labels
            pending = (key for key in keys if key in self.conflicts)
            self._save({key: {n: chosen[key][n] for n in self.conflicts[key]} for key in pending})

    def _save(self, changes: Mapping[str, LabelText]) -> None:
        """Write the changes to the manifest and to the log, and find the conflicts that remain."""
        read_at, self._stamp = self._stamp, None  # After a failure, the file must be read again.
        edits, written = [], False
        for key, text in changes.items():
            row, now = self.rows[key], self.labels[key]
            for names in (names for names in (COUNT_FIELDS, ["action"]) if text.keys() & names):
                before, after = ({n: side[n] for n in names} for side in (now, now | text))
                edits.append(Edit(key, row.id, before, after))
            if new := {n: value for n, value in text.items() if value != now[n] or row.fault}:
                self._write_cells(key, new)
                written = True
        try:
            if written:
                self._file.save()
                read_at = stamp(self.path)
            if edits:
                self._log.append(edits)
        except OSError as error:
            raise BusyError(
                f"{self.path.name} or its log cannot be written: {error.strerror}. If a "
                "spreadsheet has it open, close it there."
            ) from error
        for key, text in changes.items():
            self.rows[key] = with_label_text(self.rows[key], text)
            self.labels[key] = self.labels[key] | text
        if any(self.rows[key].fault or not self.rows[key].origin for key in changes):
            self._read()
        elif self._file.is_current():
            self._stamp = read_at
        self.conflicts = self._edits_not_in_file()

    def _write_cells(self, key: str, text: LabelText) -> None:
        def number_of(row: Row) -> int:
            return int(row.origin.rpartition(" ")[2])

        if self.rows[key].origin:
            self._file.set(number_of(self.rows[key]), safe_text(text, self._file.reads_escapes))
        else:
            cells = safe_text(self.labels[key] | text, self._file.reads_escapes) | _NOT_COPIED
            rows = (self.rows[other] for other in self.subjects_of(key))
            self._file.add_row(cells, like=next(number_of(row) for row in rows if row.origin))

    def _edits_not_in_file(self) -> dict[str, LabelText]:
        """The logged edits that the file does not hold."""
        listed = ((key, text) for key, text in self._log.latest.items() if key in self.labels)
        return {key: dict(text) for key, text in listed if text.items() - self.labels[key].items()}

    def _read(self) -> None:
        now = self._settled_stamp()
        file = LabelFile(self.path)
        dataset = read_source(self.path, *self._options).with_fps(self._fps)
        if not dataset.is_editable:
            raise LayoutError(f"{self.path} does not have one row for each video.")
        self._file, self._log = CsvFile(file), EditLog(self.path)
        self.dataset, self._stamp = dataset, now
        self._set_rows(dict(zip(self._keys(dataset.rows), dataset.rows, strict=True)))

    def _set_rows(self, known: Mapping[str, Row]) -> None:
        """Set `rows` to these, and to the further subjects that the file has no rows for."""
        rows, by_segment = dict(known), {key.partition("-")[0]: row for key, row in known.items()}
        for key, crop in self._log.subjects.items():
            if key not in rows and (row := by_segment.get(key.partition("-")[0])):
                row = replace(unlabelled(row), id=row.file_id, id_suffix=None, first_cycle=None)
                [rows[key]] = with_final_ids([replace(row, crop=crop)])
        self.labels, self.rows = {key: label_text(row) for key, row in rows.items()}, rows

    def _keys(self, rows: list[Row]) -> list[str]:
        """Rows of one segment are told apart by the crops that they have had, and else by order."""
        earlier = [(key, text) for key, texts in self._log.versions.items() for text in texts]
        earlier += [*self._log.latest.items(), *self.labels.items()]
        known = {(key.partition("-")[0], text.get("crop")): key for key, text in earlier}
        segments, keys = [], dict[str, int]()
        for i, row in enumerate(rows):
            # A path from the manifest stays the same when the two are moved together.
            path = os.fspath(row.path).removeprefix(os.fspath(self.path.parent))
            segments.append(xxhash.xxh64_hexdigest(os.fsencode(f"{path}@{row.start}-{row.end}")))
            if row.crop and (key := known.get((segments[i], label_text(row)["crop"]))):
                keys.setdefault(key, i)
        numbers = defaultdict[str, Iterator[int]](lambda: itertools.count(1))
        for i in sorted(set(range(len(rows))) - set(keys.values())):
            numbered = (f"{segments[i]}-{number}" for number in numbers[segments[i]])
            keys[next(key for key in numbered if key not in keys)] = i
        return sorted(keys, key=keys.__getitem__)

    def _settled_stamp(self) -> Stamp:
        while True:
            before = stamp(self.path)
            age = (time.time_ns() - before[3]) / 1e9
            time.sleep(min(max(_SETTLING_SECONDS - age, 0), _SETTLING_SECONDS))
            if stamp(self.path) == before:
                return before

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._thread_lock, self._process_lock.acquire(_LOCK_SECONDS):
            yield


def _lock_file(home: Path, manifest_id: str) -> Path:
    """One of a user's 16 lock files, which all their manifests share.

    Lock files stay, because two processes could each lock a different file if one were removed.
    """
    user = xxhash.xxh64_hexdigest(os.fsencode(home))
    return Path(tempfile.gettempdir()) / f"pipeline-{user}-{manifest_id[0]}.lock"
