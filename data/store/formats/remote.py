"""A Zarr store on S3 or a plain HTTP server, with arrays cached on the local disk."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import HTTPStore, S3Store

from data.errors import PipelineError, ReadOnlyError
from data.store.formats.base import Attributes, Features, check_seal, check_size, is_entry, join
from data.store.formats.zarr_objects import INDEX, METADATA, ZarrObjects, encode, tree_of
from data.support import cache


class RemoteZarr(ZarrObjects):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        scheme = url.partition("://")[0]
        if scheme not in {"s3", "http", "https"} or self.url.endswith((".h5", ".hdf5", ".zip")):
            raise PipelineError(
                f"{url}: a remote store is a Zarr folder at s3://, http:// or https://. "
                "Download a .h5 or .zip file first."
            )
        self.writable = scheme == "s3"
        options: Any = {
            "client_options": {"allow_http": True, "timeout": timedelta(minutes=10)},
            "retry_config": {"max_retries": 4},
        }
        with self._reporting():
            self.remote = (
                _open_s3(self.url, options) if self.writable else HTTPStore(self.url, **options)
            )
        self._metadata: dict[str, bytes] = {}

    @functools.cached_property
    def _tree(self) -> defaultdict[str, set[str]]:
        if self.writable:
            return tree_of(self._list(None))
        try:
            return tree_of(json.loads(self.get(INDEX)))
        except FileNotFoundError:
            raise PipelineError(
                f"{self.url} has no {INDEX}, and HTTP cannot list. "
                "Serve a folder that 'pipeline store copy' wrote."
            ) from None

    def _names(self, path: str) -> Iterable[str]:
        return self._tree[path]

    def get(self, key: str) -> bytes:
        if key in self._metadata:
            return self._metadata[key]
        with self._reporting():
            response = obstore.get(self.remote, key)
            check_size(key, response.meta["size"])
            content = bytes(response.bytes())
        if key.endswith(METADATA):
            self._metadata[key] = content
        return content

    def cached_features(self, path: str) -> Features:
        checksum = str(self.attributes(path).get("checksum"))  # Named by that, it cannot be stale.
        if (features := cache.recall_array("remote", checksum)) is None:
            features = self.features(path)
            check_seal(self.attributes(path), features)
            cache.remember_array("remote", checksum, features)
        return features

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        parent, _, name = path.rpartition("/")
        if not (path and name in self._tree[parent]):
            for key, content in encode(attributes, features):
                # Of racing writers the first stays. An entry's chunks and checksum go together.
                self._put(join(path, key), content, "overwrite" if is_entry(path) else "create")
            if path:
                self._tree[parent].add(name)

    def renew_header(self, attributes: Attributes) -> None:
        self._put(METADATA, dict(encode(attributes, None))[METADATA])
        self._metadata.pop(METADATA, None)

    def forget(self) -> None:
        self.__dict__.pop("_tree", None)

    def remove(self, paths: list[str]) -> None:
        self._require_writable()
        for path in paths:
            with self._reporting():
                obstore.delete(self.remote, join(path, METADATA))
                obstore.delete(self.remote, self._list(path))
            parent, _, name = path.rpartition("/")
            self._tree[parent].discard(name)
            self._metadata.pop(join(path, METADATA), None)
        self.commit()

    def commit(self, index: bool = False) -> None:
        self._require_writable()
        keys = [key for key in self._list(None) if key.endswith(METADATA)]
        self._put(INDEX, json.dumps(keys).encode())

    def _list(self, prefix: str | None) -> list[str]:
        with self._reporting():
            return [found["path"] for page in obstore.list(self.remote, prefix) for found in page]

    def _put(self, key: str, content: bytes, mode: Any = "overwrite") -> None:
        self._require_writable()
        with self._reporting(), suppress(AlreadyExistsError):
            obstore.put(self.remote, key, content, mode=mode, use_multipart=False)

    def _require_writable(self) -> None:
        if not self.writable:
            raise ReadOnlyError(f"{self.url} is read-only. Copy it with 'pipeline store copy'.")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BaseError as error:
            cause = str(error).partition("\n")[0]
            raise PipelineError(
                f"{self.url} cannot be reached: {cause}. Check the address and the credentials."
            ) from error


def _open_s3(url: str, options: dict[str, Any]) -> Any:
    """Take credentials, region and endpoint from wherever the AWS tools would."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError as error:
        raise PipelineError(f"{url} needs boto3. Install the 's3' extra.") from error
    try:
        session = boto3.Session()
        endpoint = session.client("s3").meta.endpoint_url
        if not endpoint.endswith(".amazonaws.com"):
            options["endpoint"] = endpoint
        if session.get_credentials():
            options["credential_provider"] = Boto3CredentialProvider(session)
        else:
            options["skip_signature"] = True
    except BotoCoreError as error:
        raise PipelineError(f"{url}: {error}. Check your AWS settings.") from error
    return S3Store.from_url(url, **options)
