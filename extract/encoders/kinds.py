"""Which weights a store was made with, answered without loading them wherever that is possible."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from data import defaults
from data.errors import PipelineError
from data.filling.content import Hashes, stamp
from data.records import IMPORTED, Kind
from data.store.store import Store
from data.support import files

if TYPE_CHECKING:
    from torch import Tensor

PREPROCESSING = "upright RGB, whole picture to 224x224 bilinear, ImageNet mean and deviation"


class _Seen(msgspec.Struct):
    """A weights file that was loaded on this machine. Stores never hold its path."""

    kind: Kind
    path: str


def weights_for(kind: Kind) -> str:
    """Name the weights that made features of this kind."""
    if kind.encoder == IMPORTED:
        raise PipelineError(
            "These features were imported, so videos cannot be encoded to match them. "
            "Use 'pipeline store import', or another store."
        )
    if kind.weights in defaults.NAMED_WEIGHTS:
        return kind.weights
    paths = [seen.path for seen in _seen() if seen.kind.encoder == kind.encoder]
    for path in (*paths, Path(kind.weights).name):
        if Path(path).is_file():
            return path
    raise PipelineError(
        f"These features were made with the weights file {kind.weights}. Pass --weights FILE."
    )


def check_weights(store: Store, weights: str) -> None:
    """Refuse weights other than the store's own."""
    if weights in defaults.NAMED_WEIGHTS and store.kind.weights in defaults.NAMED_WEIGHTS:
        encoder = store.kind.encoder if weights == store.kind.weights else ""
        store.require_kind(Kind(encoder, PREPROCESSING, store.kind.channels, weights))
        return
    kind = None
    if weights not in defaults.NAMED_WEIGHTS:
        with suppress(OSError, msgspec.DecodeError, PipelineError):
            kind = msgspec.json.decode(_note(Path(weights)).read_bytes(), type=_Seen).kind
    store.require_kind(kind or load(weights)[1])


def load(weights: str) -> tuple[dict[str, "Tensor"], Kind]:
    from extract.encoders.swin.weights import fingerprint, load_weights

    tensors, path = load_weights(weights), Path(weights)
    kind = Kind(fingerprint(tensors), PREPROCESSING, len(tensors["norm.weight"]), path.name)
    if weights not in defaults.NAMED_WEIGHTS:
        if path.name in defaults.NAMED_WEIGHTS:
            kind = msgspec.structs.replace(kind, weights=f"./{path.name}")
        with suppress(OSError):
            files.write_whole(_note(path), msgspec.json.encode(_Seen(kind, str(path.absolute()))))
    return tensors, kind


def _note(path: Path) -> Path:
    hashes = Hashes(path.absolute())
    content = hashes.of(path.absolute(), stamp(path))
    hashes.save()
    return files.cache_folder() / "weights" / f"{content}.json"


def _seen() -> Iterator[_Seen]:
    for note in (files.cache_folder() / "weights").glob("[!.]*.json"):
        with suppress(OSError, msgspec.DecodeError):
            yield msgspec.json.decode(note.read_bytes(), type=_Seen)
