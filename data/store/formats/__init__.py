"""Where a store's nodes are kept: a Zarr folder, one .h5 or .zip file, S3 or HTTP."""

from pathlib import Path

from data.store.formats.base import Format


def open_format(location: str) -> Format:
    if "://" in location:
        from data.store.formats.remote import RemoteZarr

        return RemoteZarr(location)
    path = Path(location).expanduser()
    if path.suffix.lower() in {".h5", ".hdf5"}:
        from data.store.formats.hdf5 import Hdf5File

        return Hdf5File(path)
    if path.suffix.lower() == ".zip":
        from data.store.formats.archive import ZipFile

        return ZipFile(path)
    from data.store.formats.folder import ZarrFolder

    return ZarrFolder(path)
