"""What each edit replaced, to tell when a program has saved an older copy over it."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import xxhash

from data.sources.editing.cells import Cells
from data.support import cache

# The cells of a group mean something only together.
GROUPS = {"marks": ("count", "cycles", "sets", "draft"), "action": ("action",), "crop": ("crop",)}


class Change(msgspec.Struct):
    replaced: set[int]  # digests of what the group held before
    written: Cells


class Journal:
    """It lies in the user's cache, where it outlives a kill and a second server sees it."""

    def __init__(self, manifest: Path) -> None:
        self._name = str(manifest.resolve())
        self._rows: dict[str, dict[str, Change]] = {}

    def load(self) -> None:
        saved = cache.recall("edits", self._name, dict[str, dict[str, Change]])
        self._rows = self._rows if saved is None else saved

    def save(self) -> None:
        cache.remember("edits", self._name, self._rows)

    def note(self, key: str, before: Cells, after: Cells) -> None:
        for group, names in GROUPS.items():
            written = {name: after[name] for name in names}
            if not written.items() <= before.items():
                change = self._rows.setdefault(key, {}).setdefault(group, Change(set(), written))
                change.replaced = {*change.replaced, _digest(before, group)}
                change.replaced.discard(_digest(after, group))
                change.written = written

    def undone(self, cells: Mapping[str, Cells]) -> dict[str, Cells]:
        """By row, the edits whose cells are back to what an edit replaced."""
        found: dict[str, Cells] = {}
        for key in self._rows.keys() & cells.keys():
            for group, change in self._rows[key].items():
                if _digest(cells[key], group) in change.replaced:
                    found.setdefault(key, {}).update(change.written)
        return found

    def forget(self, key: str) -> None:
        self._rows.pop(key, None)


def _digest(cells: Cells, group: str) -> int:
    return xxhash.xxh64_intdigest(msgspec.json.encode([cells[name] for name in GROUPS[group]]))
