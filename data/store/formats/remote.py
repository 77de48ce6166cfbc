"""A Zarr store on another machine, with arrays cached on the local disk."""

import functools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable

from data.errors import PipelineError
from data.store.formats.base import Features, verify_checksum
from data.store.formats.zarr_objects import METADATA, ZarrObjects, tree_of
from data.support import cache

RETRIES = 10  # while a server replies that it is busy
FIRST_WAIT, LONGEST_WAIT = 0.25, 15  # seconds; they double in between


class RemoteZarr(ZarrObjects):
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._metadata: dict[str, bytes] = {}

    @abstractmethod
    def _keys(self) -> list[str]: ...

    @abstractmethod
    def _fetch(self, key: str) -> bytes: ...

    @functools.cached_property
    def _tree(self) -> defaultdict[str, set[str]]:
        return tree_of(self._keys())

    def _names(self, path: str) -> Iterable[str]:
        return self._tree[path]

    def get(self, key: str) -> bytes:
        if key in self._metadata:
            return self._metadata[key]
        content = self._fetch(key)
        if key.endswith(METADATA):
            self._metadata[key] = content
        return content

    def cached_features(self, path: str) -> Features:
        checksum = str(self.attributes(path).get("checksum"))  # With this key, it is never stale.
        if (features := cache.recall_array("remote", checksum)) is None:
            features = self.features(path)
            verify_checksum(self.attributes(path), features)
            cache.remember_array("remote", checksum, features)
        return features

    def clear_listing_cache(self) -> None:
        self.__dict__.pop("_tree", None)

    def _unreachable(self, error: Exception) -> PipelineError:
        cause = str(error).partition("\n")[0]
        return PipelineError(
            f"{self.url} cannot be reached: {cause}. Check the address and the credentials."
        )
