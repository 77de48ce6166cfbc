"""Where a store's nodes are kept: a Zarr folder, one .h5 or .zip file, S3 or HTTP."""

from pathlib import Path

from data.errors import PipelineError
from data.store.formats.base import Format
from data.support.extras import import_extra


def open_format(location: str) -> Format:
    if "://" in location:
        return _open_remote(location)
    path = Path(location).expanduser()
    if path.suffix.lower() in {".h5", ".hdf5"}:
        from data.store.formats.hdf5 import Hdf5File

        return Hdf5File(path)
    if path.suffix.lower() == ".zip":
        from data.store.formats.zip_file import ZipFile

        return ZipFile(path)
    from data.store.formats.folder import ZarrFolder

    return ZarrFolder(path)


def _open_remote(url: str) -> Format:
    scheme = url.partition("://")[0]
    if scheme not in {"s3", "http", "https"} or url.rstrip("/").endswith((".h5", ".hdf5", ".zip")):
        raise PipelineError(
            f"{url}: a remote store is a Zarr folder at s3://, http:// or https://. "
            "Download a .h5 or .zip file first."
        )
    if scheme == "s3":
        for module in ("obstore", "boto3"):
            import_extra(module, "s3")
        from data.store.formats.s3 import S3Zarr

        return S3Zarr(url)
    from data.store.formats.web import WebZarr

    return WebZarr(url)
