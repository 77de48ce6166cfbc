"""A Zarr store on S3."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import boto3
import obstore
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from obstore.auth.boto3 import Boto3CredentialProvider
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from data.errors import DamagedError, PipelineError
from data.store.formats.base import Attributes, Features, check_size, join, with_checksum
from data.store.formats.remote import FIRST_WAIT, LONGEST_WAIT, RETRIES, RemoteZarr
from data.store.formats.zarr_objects import INDEX, METADATA, encode, encode_group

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
        if features is None:
            self._create(join(path, METADATA), encode_group(attributes))
        elif join(path, METADATA) not in self._keys(path):
            try:
                self._add_entry(path, attributes, features)
            except DamagedError:  # A removal that was killed has left unreadable chunks.
                self.remove([path])
                self._add_entry(path, attributes, features)
        if path:
            self._tree[parent].add(name)

    def _add_entry(self, path: str, attributes: Attributes, features: Features) -> None:
        """Every object is put on condition that it is new, so the first writer's stays.

        Another writer may have sent some chunks of the same entry. Its features
        can differ by rounding, so the checksum is then taken over the chunks that are there.
        """
        is_all_ours = True
        for key, content in encode(attributes, features):
            if key == METADATA and not is_all_ours:
                checksummed = with_checksum(attributes, self._read_chunks(path, features.shape))
                content = json.dumps(json.loads(content) | {"attributes": checksummed}).encode()
            is_all_ours &= self._create(join(path, key), content)

    def renew_header(self, attributes: Attributes) -> None:
        self._put(METADATA, encode_group(attributes))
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

    def _put(self, key: str, content: bytes) -> None:
        with self._reporting():
            obstore.put(self.remote, key, content, use_multipart=False)

    def _create(self, key: str, content: bytes) -> bool:
        """Put an object unless it exists, and return whether it was put."""
        with self._reporting(), suppress(AlreadyExistsError):
            obstore.put(self.remote, key, content, mode="create", use_multipart=False)
            return True
        return False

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
