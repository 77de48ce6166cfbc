"""A manifest that is edited row by row, while other programs may edit it too."""

import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import FileLock

from data.errors import PipelineError
from data.sources.content import Stamp, stamp
from data.sources.editing.cells import Cells, as_written, cells_of, with_cells
from data.sources.editing.journal import GROUPS, Journal
from data.sources.editing.sheet import BusyError, Sheet, is_plain_manifest
from data.sources.reading import read_source
from data.sources.rows import Row
from data.sources.workbooks import check_size

_SETTLING_SECONDS = 0.25  # A spreadsheet may write its file in place, a part at a time.
_LOCK_SECONDS = 30


class ConflictError(PipelineError):
    """The cells to change are no longer what the editor saw."""


class LayoutError(PipelineError):
    """The file lists videos, but is no plain manifest."""


class OpenManifest:
    """Rows have keys, which outlast sorting and any change to their labels."""

    def __init__(
        self,
        path: Path,
        videos: Path | None = None,
        first_cycles: Path | None = None,
        fps: float | None = None,
    ) -> None:
        self.path, self._options, self._fps = path, (videos, first_cycles), fps
        self.rows: dict[str, Row] = {}
        self.cells: dict[str, Cells] = {}
        self.restored = 0  # edits that were saved over while it was open, and put back
        self._stamp: Stamp | None = None
        self._journal, self._threads = Journal(path), threading.RLock()
        name = xxhash.xxh64_hexdigest(os.fsencode(f"{Path('~').expanduser()}{path.resolve()}"))
        self._processes = FileLock(Path(tempfile.gettempdir()) / f"pipeline-{name}.lock")
        with self._locked():
            self._read()
            # Edits that were saved over while it was closed, which may have been meant.
            self.lost = self._journal.undone(self.cells)

    def refresh(self) -> None:
        """Take in what other programs have saved, and put back what they saved over."""
        with self._locked():
            if self._stamp != stamp(self.path):
                try:
                    self._read()
                except PipelineError as error:
                    raise BusyError(str(error)) from error
                undone = self._journal.undone(self.cells)
                self.lost = {key: undone[key] for key in self.lost.keys() & undone.keys()}
                if fresh := {key: undone[key] for key in undone.keys() - self.lost.keys()}:
                    self._write(fresh)
                    self.restored += len(fresh)

    def edit(self, key: str, seen: Cells, changes: Cells) -> None:
        """Change some of a row's cells, provided that they still hold what was `seen`."""
        with self._locked():
            with suppress(BusyError):
                return self._edit(key, seen, changes)
            self._edit(key, seen, changes)

    def settle_lost(self, restore: bool) -> None:
        with self._locked():
            self.refresh()
            if restore:
                self._write(self.lost)
            else:
                for key in self.lost:
                    self._journal.forget(key)
                self._journal.save()
            self.lost = {}

    def _edit(self, key: str, seen: Cells, changes: Cells) -> None:
        self.refresh()
        if key not in self.rows:
            raise ConflictError(f"Its row is no longer in {self.path.name}.")
        now, row = self.cells[key], self.rows[key]
        touched = {name for names in GROUPS.values() if changes.keys() & names for name in names}
        # Only its crop tells a row from another of the same segment, once they have been sorted.
        if f"{key.partition('-')[0]}-2" in self.rows:
            touched.add("crop")
        wanted = cells_of(with_cells(row, seen | changes))
        if any(now[name] != seen[name] for name in touched):
            if all(now[name] == wanted[name] for name in touched):
                return
            raise ConflictError("This video's labels were changed elsewhere.")
        self._write({key: {name: wanted[name] for name in changes}})
        self.lost.pop(key, None)

    def _write(self, changes: Mapping[str, Cells]) -> None:
        after = {key: self.cells[key] | cells for key, cells in changes.items()}
        faulty = any(self.rows[key].fault for key in changes)
        self._stamp = None  # After a failure, the sheet holds what the file does not.
        try:
            for key, cells in changes.items():
                row, now = self.rows[key], self.cells[key]
                # A cell that could not be read looks blank, and is not.
                new = {n: text for n, text in cells.items() if text != now[n] or row.fault}
                number = int(row.origin.rpartition(" ")[2])
                self._sheet.set(number, as_written(new, self._sheet.takes_exact_text))
            self._sheet.save()
        except OSError as error:
            raise BusyError(
                f"{self.path.name} cannot be written: {error.strerror}. If a spreadsheet has it "
                "open, close it there."
            ) from error
        for key, cells in after.items():
            self._journal.note(key, self.cells[key], cells)
            self.rows[key], self.cells[key] = with_cells(self.rows[key], cells), cells
        self._journal.save()
        now_stamp = stamp(self.path)
        if faulty or not self._sheet.is_current():
            self._read()
        else:
            self._stamp = now_stamp

    def _read(self) -> None:
        now = self._settled()
        check_size(self.path, now[0])
        content = self.path.read_bytes()
        dataset = read_source(self.path, *self._options).with_fps(self._fps)
        if not is_plain_manifest(dataset):
            raise LayoutError(f"{self.path} does not have one row for each video.")
        sheet, rows, seen = Sheet(self.path, content), {}, Counter[str]()
        for row in dataset.rows:
            part = xxhash.xxh64_hexdigest(os.fsencode(f"{row.path}@{row.start}-{row.end}"))
            seen[part] += 1
            rows[f"{part}-{seen[part]}"] = row
        self._journal.load()
        self.cells = {key: cells_of(row) for key, row in rows.items()}
        self.dataset, self.rows, self._sheet, self._stamp = dataset, rows, sheet, now

    def _settled(self) -> Stamp:
        while True:
            before = stamp(self.path)
            age = (time.time_ns() - before[3]) / 1e9
            time.sleep(min(max(_SETTLING_SECONDS - age, 0), _SETTLING_SECONDS))
            if stamp(self.path) == before:
                return before

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, self._processes.acquire(_LOCK_SECONDS):
            yield
