"""Nodes as HDF5 groups and datasets, each with its attributes in the attribute `json`."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from data.errors import DamagedError
from data.store.formats.base import Attributes, Features, Format, check_shape, is_entry
from data.store.formats.single_file import SingleFile

# From 1.10 on, HDF5 checksums its own structures and takes attributes of any size.
_VERSIONS = ("v110", "v110")


class Hdf5Reader(Format):
    def __init__(self, path: Path) -> None:
        self.path = path

    def _names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError), self._node(path) as group:
            return list(group)
        return []

    def attributes(self, path: str) -> Attributes:
        with self._node(path) as node:
            return dict(json.loads(node.attrs["json"])) if "json" in node.attrs else {}

    def features(self, path: str) -> Features:
        with self._node(path) as dataset:
            check_shape(dataset.shape)
            # Filters, virtual and external data would load plugins or read other files.
            plain = not (dataset.chunks or dataset.external or dataset.is_virtual)
            if not plain or dataset.dtype != np.float16:
                raise DamagedError("it is not a plain float16 dataset")
            size = dataset.file.id.get_filesize()
            if not dataset.id.get_storage_size() == dataset.nbytes <= size:
                raise DamagedError("its data is missing")
            return dataset[()]

    @contextmanager
    def _node(self, path: str) -> Iterator[Any]:
        with h5py.File(self.path, "r", locking=False) as node:
            for name in filter(None, path.split("/")):
                link = node.get(name, getlink=True)
                if link is None:
                    raise FileNotFoundError(path)
                if not isinstance(link, h5py.HardLink):
                    raise DamagedError("it is a link, which is never followed")
                node = node[name]
            yield node


class Hdf5File(SingleFile):
    def _open(self) -> Format:
        return Hdf5Reader(self.path)

    def _write(self, target: Path, added: list[str], removed: set[str]) -> None:
        source: Format = self.pending
        if removed:  # HDF5 does not give deleted space back, so the file is written afresh.
            source, added = self, [path for path in self.walk() if path not in removed]
        elif self.path.exists():
            shutil.copyfile(self.path, target)
        # Through a Python file, a full disk is an OSError and not a crash on closing.
        mode = "r+" if target.exists() else "w"
        with (
            target.open("r+b" if mode == "r+" else "w+b") as stream,
            h5py.File(stream, mode, libver=_VERSIONS) as file,
        ):
            for path in added:
                if is_entry(path):
                    node = file.create_dataset(path, data=source.features(path))
                else:
                    node = file.create_group(path) if path else file
                node.attrs["json"] = np.bytes_(json.dumps(source.attributes(path)))
