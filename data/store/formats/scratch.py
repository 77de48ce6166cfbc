"""A store that lasts for one command, so it neither compresses nor waits for the disk."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from data.store.formats.base import Attributes, Features, Format
from data.support import files


class Scratch(Format):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._nodes: dict[str, Attributes] = {}
        self._tree: defaultdict[str, set[str]] = defaultdict(set)

    def _names(self, path: str) -> Iterable[str]:
        return list(self._tree[path])

    def attributes(self, path: str) -> Attributes:
        if path not in self._nodes:
            raise FileNotFoundError(path)
        return self._nodes[path]

    def features(self, path: str) -> Features:
        return np.load(self._file(path))

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        if features is not None:
            np.save(self._file(path), features)
        self._nodes.setdefault(path, attributes)
        parent, _, name = path.rpartition("/")
        self._tree[parent].add(name)

    def free_bytes(self) -> float:
        return files.free_bytes(self._folder)

    def _file(self, path: str) -> Path:
        return self._folder / f"{path.replace('/', '-')}.npy"
