"""Nodes as Zarr 3 objects, wherever the bytes are kept."""

import json
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from data.errors import DamagedError
from data.formats.base import Attributes, Features, Format, check_shape, join

METADATA = "zarr.json"
INDEX = "index.json"
_CHUNK_BYTES = 8 << 20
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
        import zarr
        from zarr.core.buffer.cpu import Buffer

        document = self.get(join(path, METADATA))
        metadata = json.loads(document)
        shape = tuple(metadata["shape"])
        check_shape(shape)
        chunk = _chunk_shape(shape)
        # Zarr would load any codec that a teammate's file names.
        layout = metadata["codecs"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
        if layout != (_CODECS, list(chunk)) or metadata["data_type"] != "float16":
            raise DamagedError("its codecs, chunks or data type are not this format's")
        objects = {METADATA: document}
        # Zarr reads a missing chunk as zeros, so each is fetched here.
        for key in (f"c/{i}/0/0/0" for i in range(math.ceil(shape[0] / chunk[0]))):
            try:
                objects[key] = self.get(f"{path}/{key}")
            except FileNotFoundError:
                raise DamagedError(f"its chunk {key} is missing") from None
            if int.from_bytes(objects[key][4:8], "little") != 2 * math.prod(chunk):
                raise DamagedError(f"its chunk {key} declares the wrong size")
        buffers: Any = {key: Buffer.from_bytes(value) for key, value in objects.items()}
        return np.asarray(zarr.open_array(buffers, mode="r", zarr_format=3)[:])


def encode(attributes: Attributes, features: Features | None) -> dict[str, bytes]:
    """Return a node's objects by relative key, the metadata last."""
    if features is None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        return {METADATA: json.dumps(group).encode()}
    import zarr

    buffers: dict[str, Any] = {}
    zarr.create_array(
        buffers,
        data=features,
        chunks=_chunk_shape(features.shape),
        compressors=_CODECS[1:],
        attributes=attributes,
        dimension_names=("token", "row", "column", "channel"),
        config={"write_empty_chunks": True},
    )
    # Zarr's indentation would put each frame number on a line of its own.
    metadata = json.dumps(json.loads(buffers.pop(METADATA).to_bytes())).encode()
    return {key: buffers.pop(key).to_bytes() for key in list(buffers)} | {METADATA: metadata}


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
