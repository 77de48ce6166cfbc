"""A Zarr folder's objects in one zip file. Members are read in place, never unpacked."""

import copy
import json
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path

from data.store.formats.base import DEPTH, Format, check_size, is_entry, join
from data.store.formats.single_file import SingleFile, file_signature
from data.store.formats.zarr_objects import INDEX, METADATA, ZarrObjects, tree_of


class ZipReader(ZarrObjects):
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as stream:
            self._signature = file_signature(os.fstat(stream.fileno()))
            self._directory = zipfile.ZipFile(stream)
        names = self._directory.namelist()
        # Zipping a store's folder by hand puts everything under that folder's name.
        root = min((n for n in names if n.rpartition("/")[2] == METADATA), key=len, default="")
        self.prefix = root.removesuffix(METADATA)
        self.keys = [
            name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix)
        ]
        # A zip's own list of names has no checksum, so damage to it could hide a node.
        self.tree = tree_of(self.keys + (json.loads(self.get(INDEX)) if INDEX in self.keys else []))

    def _names(self, path: str) -> Iterable[str]:
        return self.tree[path]

    def get(self, key: str) -> bytes:
        with self.path.open("rb") as stream:
            if file_signature(os.fstat(stream.fileno())) != self._signature:
                return ZipReader(self.path).get(key)
            archive = copy.copy(self._directory)  # Parsing it for each read would be slow.
            archive.fp = stream
            try:
                member = archive.getinfo(self.prefix + key)
            except KeyError:
                raise FileNotFoundError(key) from None
            check_size(key, member.file_size)
            with archive.open(member) as content:
                return content.read(member.file_size)


class ZipFile(SingleFile):
    def _open(self) -> Format:
        return ZipReader(self.path)

    def _write(self, target: Path, added: list[str], removed: set[str]) -> None:
        exists = self.path.exists()
        prefix = ZipReader(self.path).prefix if exists else ""
        index = [join(path, METADATA) for path in self.walk() if path not in removed]
        renewed = {INDEX, *(join(path, METADATA) for path in added)}
        with zipfile.ZipFile(target, "w") as archive:
            archive.writestr(prefix + INDEX, json.dumps(index))
            if exists:  # Whatever else a user has put in the archive stays there.
                with zipfile.ZipFile(self.path) as old:
                    for member in old.infolist():
                        key = member.filename.removeprefix(prefix)
                        if key not in renewed and "/".join(key.split("/")[:DEPTH]) not in removed:
                            check_size(key, member.file_size)
                            archive.writestr(member.filename, old.read(member))
            for path in added:
                folder = self.pending.root / path
                members = folder.rglob("*") if is_entry(path) else [folder / METADATA]
                for file in filter(Path.is_file, members):
                    archive.write(file, prefix + join(path, file.relative_to(folder).as_posix()))
