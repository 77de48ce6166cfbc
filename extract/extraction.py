"""`extract`: bring a store up to date with a source. Torch is loaded only if there is work."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data import defaults
from data.filling.filling import Filling
from data.filling.jobs import Encode
from data.filling.request import Filled, FillRequest, require_choice
from data.filling.survey import Length
from data.project.freshness import Freshness
from data.records import Kind
from data.store.store import Store
from extract.encoders import kinds


@dataclass(frozen=True, kw_only=True)
class ExtractRequest(FillRequest):
    """The options of `pipeline extract`, under the same names."""

    weights: str | None = None
    precision: str = "auto"
    engine: str = "tuned"
    device: str | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self.precision, defaults.PRECISIONS)
        require_choice(self.engine, defaults.ENGINES)


def extract(request: ExtractRequest) -> Filled:
    """Store the views that are lacking. Videos that fail are in the result, not raised."""
    filling = _filling(request)
    start = functools.partial(_start, request, filling.store)
    return filling.run(_probe, start, functools.partial(_probe, thorough=True))


def extraction_freshness(request: ExtractRequest, store: Store | None = None) -> Freshness:
    return _filling(request, store).freshness()


def _filling(request: ExtractRequest, store: Store | None = None) -> Filling:
    filling = Filling(request, store)
    if request.weights and filling.store.exists():
        kinds.check_weights(filling.store, request.weights)
    return filling


def _probe(path: Path, thorough: bool = False) -> Length:
    from extract.video.probe import probe

    return probe(path, thorough)


@contextmanager
def _start(request: ExtractRequest, store: Store, _: list[Path]) -> Iterator[tuple[Kind, Encode]]:
    weights = request.weights or (
        kinds.weights_for(store.kind) if store.exists() else "kinetics400"
    )
    tensors, kind = kinds.load(weights)
    options = request.device, request.precision, request.engine
    if request.ray:
        from extract.engine.cluster import Cluster, connected

        with connected(request.ray) as ray:
            yield kind, Cluster(ray, tensors, *options).encode
    else:
        from extract.engine.batching import encode
        from extract.engine.lanes import Encoder

        with Encoder(tensors, *options) as encoder:
            yield kind, functools.partial(encode, encoder)
