"""A Zarr store on S3."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from data.errors import PipelineError
from data.store.formats.base import Attributes, Features, check_size, is_entry, join
from data.store.formats.remote import FIRST_WAIT, LONGEST_WAIT, RETRIES, RemoteZarr
from data.store.formats.zarr_objects import INDEX, METADATA, encode

_PROCESS = os.getpid()


class S3Zarr(RemoteZarr):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        backoff = {
            "init_backoff": timedelta(seconds=FIRST_WAIT),
            "max_backoff": timedelta(seconds=LONGEST_WAIT),
            "base": 3,  # Each wait is drawn at random, up to this multiple of the last.
        }
        options: Any = {
            "client_options": {"allow_http": True, "timeout": timedelta(minutes=10)},
            "retry_config": {"max_retries": RETRIES, "backoff": backoff},
        }
        with self._reporting():
            self.remote = S3Store.from_url(self.url, **options, **self._aws_options())

    def _aws_options(self) -> dict[str, Any]:
        """Take credentials and endpoint from wherever the AWS tools would, and ask the region."""
        try:
            import boto3
            from botocore import UNSIGNED
            from botocore.config import Config
            from botocore.exceptions import BotoCoreError, ClientError
            from obstore.auth.boto3 import Boto3CredentialProvider
        except ImportError as error:
            raise PipelineError(f"{self.url} needs boto3. Install the 's3' extra.") from error
        options: dict[str, Any] = {}
        try:
            session, config = boto3.Session(), Config(retries={"total_max_attempts": 2})
            if session.get_credentials():
                # Only boto3 knows when a role's credentials expire, so it is asked every time.
                provider = Boto3CredentialProvider(session, ttl=timedelta(minutes=1))
                provider.config, options["credential_provider"] = {}, provider
            else:
                config = config.merge(Config(signature_version=UNSIGNED))
                options["skip_signature"] = True
            client = session.client("s3", config=config)
            try:
                reply = client.head_bucket(Bucket=urlsplit(self.url).netloc)
            except ClientError as refusal:  # It names the region too.
                reply = refusal.response
        except (BotoCoreError, ValueError) as error:
            raise self._unreachable(error) from error
        headers = reply["ResponseMetadata"]["HTTPHeaders"]
        options["region"] = headers.get("x-amz-bucket-region") or session.region_name or "us-east-1"
        if not client.meta.endpoint_url.endswith(".amazonaws.com"):
            options["endpoint"] = client.meta.endpoint_url
        return options

    def _keys(self, prefix: str | None = None) -> list[str]:
        with self._reporting():
            return [found["path"] for page in obstore.list(self.remote, prefix) for found in page]

    def _fetch(self, key: str) -> bytes:
        with self._reporting():
            response = obstore.get(self.remote, key)
            check_size(key, response.meta["size"])
            return bytes(response.bytes())

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        parent, _, name = path.rpartition("/")
        if path and name in self._tree[parent]:
            return
        # Of racing writers the first stays. An entry's chunks and checksum go together, and a dead
        # writer may have left chunks, so an entry cannot be put on condition.
        if not (is_entry(path) and join(path, METADATA) in self._keys(path)):
            for key, content in encode(attributes, features):
                self._put(join(path, key), content, "overwrite" if is_entry(path) else "create")
        if path:
            self._tree[parent].add(name)

    def renew_header(self, attributes: Attributes) -> None:
        self._put(METADATA, dict(encode(attributes, None))[METADATA])
        self._metadata.pop(METADATA, None)

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            with self._reporting():
                obstore.delete(self.remote, join(path, METADATA))
                obstore.delete(self.remote, self._keys(path))
            parent, _, name = path.rpartition("/")
            self._tree[parent].discard(name)
            self._metadata.pop(join(path, METADATA), None)
        self.commit()

    def commit(self, index: bool = False) -> None:
        self._put(INDEX, json.dumps([k for k in self._keys() if k.endswith(METADATA)]).encode())

    def _put(self, key: str, content: bytes, mode: Any = "overwrite") -> None:
        with self._reporting(), suppress(AlreadyExistsError):
            obstore.put(self.remote, key, content, mode=mode, use_multipart=False)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        if os.getpid() != _PROCESS:  # A fork lacks obstore's threads, and would wait for ever.
            raise PipelineError(
                f"{self.url} cannot be read in a forked process. Give the DataLoader "
                "multiprocessing_context='spawn', or copy the store with 'pipeline store copy'."
            )
        try:
            yield
        except BaseError as error:
            raise self._unreachable(error) from error
