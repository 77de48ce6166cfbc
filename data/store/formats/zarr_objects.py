"""Nodes as Zarr 3 objects, wherever the bytes are kept."""

import json
import math
import struct
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from data.errors import DamagedError
from data.store.formats.base import Attributes, Features, Format, check_shape, join

METADATA = "zarr.json"
INDEX = "index.json"
_CHUNK_BYTES = 8 << 20
_CRC_OF_INTACT_CHUNK = 0x48674BC7  # Any bytes give this, when their own CRC-32C follows them.
_BLOSC = {"typesize": 2, "cname": "zstd", "clevel": 1, "shuffle": "shuffle", "blocksize": 0}
_CODECS: list[dict[str, Any]] = [
    {"name": "bytes", "configuration": {"endian": "little"}},
    {"name": "blosc", "configuration": _BLOSC},
    {"name": "crc32c"},
]


class ZarrObjects(Format):
    @abstractmethod
    def get(self, key: str) -> bytes: ...

    def attributes(self, path: str) -> Attributes:
        return dict(json.loads(self.get(join(path, METADATA)))["attributes"])

    def features(self, path: str) -> Features:
        metadata = json.loads(self.get(join(path, METADATA)))
        shape = tuple(metadata["shape"])
        check_shape(shape)
        chunk = _chunk_shape(shape)
        layout = metadata["codecs"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
        if layout != (_CODECS, list(chunk)) or metadata["data_type"] != "float16":
            raise DamagedError("its codecs, chunks or data type are not this format's")
        return self._read_chunks(path, shape)

    def _read_chunks(self, path: str, shape: tuple[int, ...]) -> Features:
        # The last chunk is stored as long as the others.
        padded = np.empty((shape[0] + -shape[0] % _chunk_shape(shape)[0], *shape[1:]), np.float16)
        for key, tokens in _chunks(shape):
            try:
                _decode(key, self.get(f"{path}/{key}"), padded[tokens])
            except FileNotFoundError:
                raise DamagedError(f"its chunk {key} is missing") from None
        return padded[: shape[0]]


def _decode(key: str, content: bytes, into: Features) -> None:
    """Zarr would read a missing chunk as zeros, and copy each of the others several times."""
    import google_crc32c
    from numcodecs import blosc

    if google_crc32c.value(content) != _CRC_OF_INTACT_CHUNK:
        raise DamagedError(f"the checksum of its chunk {key} does not match")
    packed = memoryview(content)[:-4]
    if struct.unpack_from("<4xI4xI", packed) != (into.nbytes, len(packed)):
        raise DamagedError(f"its chunk {key} declares the wrong size")
    blosc.decompress(packed, into)


def encode_group(attributes: Attributes) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def encode(attributes: Attributes, features: Features | None) -> Iterator[tuple[str, bytes]]:
    """Yield a node's objects with their relative keys, one at a time and the metadata last."""
    if features is None:
        yield METADATA, encode_group(attributes)
        return
    import zarr

    objects: dict[str, Any] = {}
    array = zarr.create_array(
        objects,
        shape=features.shape,
        dtype=features.dtype,
        chunks=_chunk_shape(features.shape),
        compressors=_CODECS[1:],
        attributes=attributes,
        dimension_names=("token", "row", "column", "channel"),
        config={"write_empty_chunks": True},
    )
    for key, tokens in _chunks(features.shape):
        array[tokens] = features[tokens]
        yield key, objects.pop(key).to_bytes()
    # Zarr's indentation would put each frame number on a line of its own.
    yield METADATA, json.dumps(json.loads(objects[METADATA].to_bytes())).encode()


def tree_of(keys: Iterable[str]) -> defaultdict[str, set[str]]:
    """Map each path to its children's names. Without its metadata, a node is not there yet."""
    tree = defaultdict(set)
    for key in keys:
        if key.endswith(f"/{METADATA}"):
            parent, _, name = key.removesuffix(f"/{METADATA}").rpartition("/")
            tree[parent].add(name)
    return tree


def _chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    chunks = math.ceil(2 * math.prod(shape) / _CHUNK_BYTES)
    return math.ceil(shape[0] / chunks), *shape[1:]


def _chunks(shape: tuple[int, ...]) -> Iterator[tuple[str, slice]]:
    """Each chunk's key and tokens. Taken all at once, they would triple an entry's memory."""
    length = _chunk_shape(shape)[0]
    for number, first in enumerate(range(0, shape[0], length)):
        yield f"c/{number}/0/0/0", slice(first, first + length)
