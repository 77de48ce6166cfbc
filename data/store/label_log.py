"""A label set is stored as a log of revisions, so that writers add nodes and never change one."""

import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from data.errors import DamagedError
from data.store import migrations
from data.store.label_set import LabelSet, Revision
from data.store.nodes import Nodes

_MOST_LOST_REVISIONS = 1000


class LabelLog:
    def __init__(self, nodes: Nodes, name: str) -> None:
        self._nodes, self._path = nodes, f"labels/{name}"
        self._current: LabelSet | None = None

    def current(self) -> LabelSet:
        """The label set after the last revision. It is read once."""
        self._current = self._current or self._caught_up(LabelSet())
        return self._current

    def replay(self, labels: LabelSet) -> Iterator[Revision]:
        """Yield the revisions that `labels` lacks. Each is applied when the next is asked for."""
        for path in self.paths()[labels.revisions :]:
            with self._nodes.reading(path):
                # A revision's number is how many revisions its writer saw.
                if _number_of(path) > labels.revisions:
                    raise DamagedError("a revision before it is missing")
            revision = self._read(path, labels)
            yield revision
            labels.apply(revision)
            labels.revisions += 1

    def paths(self) -> list[str]:
        """The revisions' paths, with those that a partial copy lacks. Reading those fails."""
        present = (f"{self._path}/{name}" for name in self._nodes.children(self._path))
        return sorted({*present, *self._nodes.lost(self._path)})

    def append(self, revision: Revision) -> bool:
        """Add the next revision. If another writer came first, read theirs and return False.

        Label a video before writing its features, or `store clean` could remove them.
        """
        current, now = self.current(), datetime.now(UTC).isoformat(timespec="seconds")
        revision = msgspec.structs.replace(revision, time=now)
        stamp = self._add(current.revisions, revision)
        path = self._path_of(current.revisions)
        if self._nodes.read(path, lambda stored: stored.get("stamp")) == stamp:
            current.apply(revision)
            current.revisions += 1
            return True
        self._nodes.format.clear_listing_cache()
        self._caught_up(current)
        return False

    def damaged(self) -> dict[str, str]:
        """Why each damaged revision cannot be read, by its path."""
        damaged, seen = dict[str, str](), 0
        for path in self.paths():
            try:
                with self._nodes.reading(path):
                    skipped = range(seen, _number_of(path))
                    if len(skipped) > _MOST_LOST_REVISIONS:
                        raise DamagedError("its number is far past the others'")
                damaged |= {self._path_of(number): "it is missing" for number in skipped}
                seen += len(skipped) + 1
                self._read(path, LabelSet())
            except DamagedError as error:
                damaged[path] = str(error)
        return damaged

    def repair(self) -> None:
        """Put empty revisions in the place of damaged ones, so that later ones can be read."""
        damaged, format = list(self.damaged()), self._nodes.format
        length, self._current = len({*damaged, *self.paths()}), None
        with self._nodes.writing():
            format.remove(damaged)
        for number in sorted({*range(length)} - {*map(_number_of, self.paths())}):
            if any(path.startswith(self._path_of(number)) for path in damaged):
                self._add(number, Revision(cause="lost"))
        with self._nodes.writing():
            format.commit()

    def _caught_up(self, labels: LabelSet) -> LabelSet:
        for _ in self.replay(labels):
            pass
        return labels

    def _read(self, path: str, before: LabelSet) -> Revision:
        return self._nodes.read(path, lambda stored: migrations.read_revision(stored, before))

    def _add(self, number: int, revision: Revision) -> str:
        """Write a revision under a new stamp, unless its number is taken. Return the stamp."""
        stamp = uuid.uuid4().hex[:16]
        self._nodes.write_header()
        self._nodes.add("labels", {})
        self._nodes.add(self._path, {})
        self._nodes.add(self._path_of(number), msgspec.to_builtins(revision) | {"stamp": stamp})
        return stamp

    def _path_of(self, number: int) -> str:
        return f"{self._path}/{number:06}"


def _number_of(path: str) -> int:
    return migrations.revision_number(path.rpartition("/")[2])
