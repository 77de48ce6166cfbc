"""Where a store's nodes are kept: a Zarr folder, one .h5 or .zip file, S3 or HTTP."""

from pathlib import Path

from data.formats.base import Format


def open_format(location: str) -> Format:
    if "://" in location:
        from data.formats.remote import RemoteZarr

        return RemoteZarr(location)
    path = Path(location).expanduser()
    if path.suffix.lower() in {".h5", ".hdf5"}:
        from data.formats.hdf5 import Hdf5File

        return Hdf5File(path)
    if path.suffix.lower() == ".zip":
        from data.formats.archive import ZipFile

        return ZipFile(path)
    from data.formats.folder import ZarrFolder

    return ZarrFolder(path)
