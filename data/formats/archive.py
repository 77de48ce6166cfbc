"""A Zarr folder's objects in one zip file. Members are read in place, never unpacked."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from data.formats.base import Attributes, Features, check_size, is_entry, join
from data.formats.single_file import Reader, SingleFile
from data.formats.zarr_objects import METADATA, ZarrObjects, tree_of


class ZipReader(ZarrObjects):
    def __init__(self, path: Path) -> None:
        self.archive = zipfile.ZipFile(path)
        names = self.archive.namelist()
        # Zipping a store's folder by hand puts everything under that folder's name.
        root = min((n for n in names if n.rpartition("/")[2] == METADATA), key=len, default="")
        self.prefix = root.removesuffix(METADATA)
        self.keys = [
            name.removeprefix(self.prefix) for name in names if name.startswith(self.prefix)
        ]
        self.tree = tree_of(self.keys)

    def _names(self, path: str) -> Iterable[str]:
        return self.tree[path]

    def get(self, key: str) -> bytes:
        try:
            member = self.archive.getinfo(self.prefix + key)
        except KeyError:
            raise FileNotFoundError(key) from None
        check_size(key, member.file_size)
        with self.archive.open(member) as stream:
            return stream.read(member.file_size)

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        raise PermissionError("a zip file is never changed in place")

    def remove(self, paths: list[str]) -> None:
        raise PermissionError("a zip file is never changed in place")


class ZipFile(SingleFile):
    def _open(self) -> Reader:
        return ZipReader(self.path)

    def _write(self, target: Path, added: list[str], removed: set[str]) -> None:
        with zipfile.ZipFile(target, "w") as archive:
            if self.path.exists():
                old = ZipReader(self.path)
                for key in old.keys:
                    if (
                        key
                        and not key.endswith("/")
                        and "/".join(key.split("/")[:3]) not in removed
                    ):
                        archive.writestr(key, old.get(key))
            for path in added:
                folder = self.pending.root / path
                members = folder.rglob("*") if is_entry(path) else [folder / METADATA]
                for file in filter(Path.is_file, members):
                    archive.write(file, join(path, file.relative_to(folder).as_posix()))
