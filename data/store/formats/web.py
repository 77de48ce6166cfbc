"""A Zarr store on a plain HTTP server, which can neither list nor be written."""

import json
from http import HTTPStatus
from typing import NoReturn

import requests
from requests.adapters import HTTPAdapter, Retry

from data.errors import PipelineError, ReadOnlyError
from data.store.formats.base import Attributes, Features, check_size
from data.store.formats.remote import FIRST_WAIT, LONGEST_WAIT, RETRIES, RemoteZarr
from data.store.formats.zarr_objects import INDEX

_BUSY = (429, 500, 502, 503, 504)
_RECONNECTIONS = 2
_SILENT_SECONDS = 60


class WebZarr(RemoteZarr):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        retry = Retry(
            RETRIES,
            connect=_RECONNECTIONS,
            read=_RECONNECTIONS,
            other=0,
            status_forcelist=_BUSY,
            backoff_factor=FIRST_WAIT,
            backoff_max=LONGEST_WAIT,
            respect_retry_after_header=False,  # It could ask for hours.
        )
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def _keys(self) -> list[str]:
        try:
            return list(json.loads(self.get(INDEX)))
        except FileNotFoundError:
            raise PipelineError(
                f"{self.url} has no {INDEX}, and HTTP cannot list. "
                "Serve a folder that 'pipeline store copy' wrote."
            ) from None

    def _fetch(self, key: str, reconnections: int = _RECONNECTIONS) -> bytes:
        content = bytearray()
        try:
            address = f"{self.url}/{key}"
            with self._session.get(address, stream=True, timeout=_SILENT_SECONDS) as reply:
                if reply.status_code == HTTPStatus.NOT_FOUND:
                    raise FileNotFoundError(key)
                reply.raise_for_status()
                for part in reply.iter_content(1 << 20):  # A reply need not say how long it is.
                    content += part
                    check_size(key, len(content))
        except requests.RequestException as error:
            if reconnections and isinstance(error, requests.exceptions.ChunkedEncodingError):
                return self._fetch(key, reconnections - 1)  # The reply broke off.
            raise self._unreachable(error) from error
        return bytes(content)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ReadOnlyError(f"{self.url} is read-only. Copy it with 'pipeline store copy'.")

    renew_header = remove = commit = _refuse

    def add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        parent, _, name = path.rpartition("/")
        if name not in self._tree[parent]:
            self._refuse()
