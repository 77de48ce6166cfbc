"""Counting unchecked videos in the background, the one on the screen first."""

import itertools
import threading
from collections.abc import Iterator
from dataclasses import replace

from data.prediction import Prediction
from data.records import Crop
from data.sources.editing.manifest import OpenManifest
from data.sources.rows import Row
from workflows.counter import Counter

_LARGEST_BATCH = 16  # A call shows nothing until it ends.
_IDLE_SECONDS = 1


def is_checked(row: Row) -> bool:
    return (row.count is not None or bool(row.cycles)) and not row.draft


def unlabelled(row: Row) -> Row:
    return replace(row, count=None, cycles=(), sets=(), draft=False, fault=None, origin="")


class Drafts:
    """A draft is a prediction, or the reason why there is none. It holds for one crop."""

    def __init__(self, manifest: OpenManifest, counter: Counter) -> None:
        self._manifest, self._counter = manifest, counter
        self._made: dict[tuple[str, Crop | None], Prediction | str] = {}
        self._started: set[tuple[str, Crop | None]] = set()
        self._shown: str | None = None
        self._changed, self._stopped = threading.Event(), threading.Event()
        self._choosing = threading.Lock()

    def start(self) -> None:
        for work in (self._count_the_shown, self._count_the_rest):
            threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._changed.set()

    def of(self, key: str, row: Row) -> Prediction | str | None:
        return self._made.get((key, row.crop))

    def hurry(self, key: str) -> None:
        self._shown = key
        self._changed.set()

    def count(self, rows: list[Row]) -> list[Prediction | str]:
        dataset = self._manifest.dataset
        try:
            result = self._counter.predict(replace(dataset, rows=[unlabelled(row) for row in rows]))
        except Exception as error:  # Nobody would see this thread die.
            return [str(error) or type(error).__name__] * len(rows)
        reasons = {problem.id: problem.reason for problem in result.failed}
        made = {prediction.id: prediction for prediction in result.predictions}
        return [made.get(row.id) or reasons.get(row.id, "it was not counted") for row in rows]

    def _count_the_shown(self) -> None:
        while self._changed.wait() and not self._stopped.is_set():
            self._changed.clear()
            self._draft(iter([self._shown or ""]), 1)

    def _count_the_rest(self) -> None:
        batch = 1
        while not self._stopped.is_set():
            if self._draft(iter(list(self._manifest.rows)), batch):
                batch = min(2 * batch, _LARGEST_BATCH)
            else:
                self._stopped.wait(_IDLE_SECONDS)

    def _draft(self, keys: Iterator[str], most: int) -> bool:
        rows = self._manifest.rows
        with self._choosing:
            unchecked = (key for key in keys if key in rows and not is_checked(rows[key]))
            waiting = (key for key in unchecked if (key, rows[key].crop) not in self._started)
            chosen = {(key, rows[key].crop): rows[key] for key in itertools.islice(waiting, most)}
            # Those further back in a batch may be overtaken, if they are asked for.
            self._started.update(itertools.islice(chosen, 1))
        if chosen:
            self._made.update(zip(chosen, self.count(list(chosen.values())), strict=True))
            self._started.update(chosen)
        return bool(chosen)
