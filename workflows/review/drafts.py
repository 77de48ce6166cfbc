"""Counting the open video and the unchecked ones in the background."""

import itertools
import threading
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace

from data.errors import PipelineError
from data.prediction import Prediction, Subject
from data.records import Crop
from data.sources.editing.manifest import OpenManifest
from data.sources.rows import Row, unlabelled
from workflows.counter import Counter
from workflows.naming.vocabulary import Names
from workflows.review.checks import Checks

Draft = Subject | str  # a count, or the reason why there is none

_LARGEST_BATCH = 16  # A batch's drafts appear only when all of it is counted.
_IDLE_SECONDS = 1


def crop_of(draft: Draft, row: Row) -> Crop | None:
    """The crop for a draft's label. If a video has several subjects, it is the first's region."""
    return row.crop or (draft.region if isinstance(draft, Prediction) and draft.others else None)


class Drafts:
    """A draft is valid for one crop of one version of a file."""

    def __init__(
        self, manifest: OpenManifest, counter: Counter, checks: Checks, names: Names = False
    ) -> None:
        self._names = names
        self._manifest, self._counter, self._checks = manifest, counter, checks
        self._drafts: dict[Hashable, tuple[Draft, int]] = {}
        self._numbers = itertools.count(1)
        self._started: set[Hashable] = set()
        self._open_key = ""
        self._opened, self._stopped = threading.Event(), threading.Event()
        self._choosing = threading.Lock()

    def start(self) -> None:
        for work in (self._count_the_open_video, self._count_the_rest, self._examine_files):
            threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._opened.set()

    def of(self, row: Row) -> Draft | None:
        return self._drafts.get(self._draft_key(row), (None, 0))[0]

    def version(self, row: Row) -> int:
        return self._drafts.get(self._draft_key(row), (None, 0))[1]

    def store(self, key: str, row: Row, draft: Draft) -> None:
        """Set or replace a row's draft. Open pages show it at their next poll."""
        if isinstance(draft, Prediction) and crop_of(draft, row) != row.crop:
            for subject in draft.subjects:
                self.store(key, replace(row, crop=subject.region), subject)
            with suppress(PipelineError, OSError):  # Saving reports a log that cannot be written.
                crops = [subject.region for subject in draft.others if subject.region]
                if not row.is_checked:
                    self._manifest.add_subjects(key, crops)
        self._drafts[self._draft_key(row)] = draft, next(self._numbers)

    def count_first(self, key: str) -> None:
        self._open_key = key
        self._opened.set()

    def count(self, rows: list[Row]) -> list[Draft]:
        dataset = self._manifest.dataset
        try:
            result = self._counter.predict(
                replace(dataset, rows=[unlabelled(row) for row in rows]), names=self._names
            )
        except Exception as error:  # Otherwise the thread would end, with no message on the page.
            return [str(error) or type(error).__name__] * len(rows)
        reasons = {problem.id: problem.reason for problem in result.failed}
        made = {prediction.id: prediction for prediction in result.predictions}
        return [made.get(row.id) or reasons.get(row.id, "it was not counted") for row in rows]

    def _draft_key(self, row: Row) -> Hashable:
        return row.part, row.fps, row.first_cycle, self._checks.versions.get(row.path)

    def _needs_draft(self, row: Row) -> bool:
        is_examined = row.path in self._checks.versions
        return is_examined and self.of(row) is None and self._draft_key(row) not in self._started

    def _examine_files(self) -> None:
        while not self._stopped.is_set():
            for path in dict.fromkeys(row.path for row in self._manifest.rows.values()):
                self._checks.examine(path)
            self._stopped.wait(_IDLE_SECONDS * (1 + len(self._manifest.rows) / 1000))

    def _count_the_open_video(self) -> None:
        while self._opened.wait() and not self._stopped.is_set():
            self._opened.clear()
            rows = self._manifest.rows
            self._count_some([(key, rows[key]) for key in rows.keys() & {self._open_key}], 1)

    def _count_the_rest(self) -> None:
        batch = 1
        while not self._stopped.is_set():
            rows, is_aside = self._manifest.rows.items(), self._manifest.is_set_aside
            wanted = ((key, row) for key, row in rows if not (row.is_checked or is_aside(key)))
            if self._count_some(wanted, batch):
                batch = min(2 * batch, _LARGEST_BATCH)
            else:
                self._stopped.wait(_IDLE_SECONDS)

    def _count_some(self, rows: Iterable[tuple[str, Row]], most: int) -> bool:
        """Count the first `most` rows that have no draft yet. Return whether there were any."""
        with self._choosing:
            waiting = (
                (key, row, self._draft_key(row)) for key, row in rows if self._needs_draft(row)
            )
            chosen = list(itertools.islice(waiting, most))
            # The later rows of a batch are counted a second time if they are opened meanwhile.
            started = {draft_key for _, _, draft_key in chosen[:1]}
            self._started |= started
        drafts = self.count([row for _, row, _ in chosen]) if chosen else []
        for (key, row, draft_key), draft in zip(chosen, drafts, strict=True):
            if draft_key == self._draft_key(row):  # The file was not replaced meanwhile.
                self.store(key, row, draft)
        self._started -= started
        return bool(chosen)
