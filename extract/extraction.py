"""`extract`: bring a store up to date with a source. Torch is loaded only if there is work."""

import functools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from data import defaults
from data.errors import require_choice
from data.records import FeatureSpec
from data.store.store import Store
from data.support.parallel import cores
from data.support.stage_status import Freshness, Needs
from data.sync.jobs import Encode
from data.sync.request import SyncRequest, SyncResult
from data.sync.survey import Length
from data.sync.sync import Sync
from extract.encoders import loading
from extract.encoders.choice import PUBLISHED_SPECS, Choice, choose
from extract.engine.lazy_encoder import LazyEncoder

_CORE_SECONDS_A_TOKEN = {"swin": 0.05, "light": 0.004}  # on the CPU of docs/speed.md


@dataclass(frozen=True, kw_only=True)
class ExtractRequest(SyncRequest):
    """The options of `pipeline extract`, under the same names."""

    encoder: str | Choice | None = None  # A `Choice` brings its own weights.
    weights: str | None = None
    precision: str = "auto"
    engine: str = "tuned"
    device: str | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice(self.precision, defaults.PRECISIONS)
        require_choice(self.engine, defaults.ENGINES)


def extract(request: ExtractRequest) -> SyncResult:
    """Store the views that are lacking. Videos that fail are in the result, not raised."""
    sync = Sync(request)
    start = functools.partial(_start_encoder, request, _choose(request, sync.store))
    return sync.run(_probe, start, functools.partial(_probe, thorough=True))


def extraction_freshness(request: ExtractRequest, store: Store | None = None) -> Freshness:
    sync = Sync(request, store)
    _choose(request, sync.store)
    return sync.freshness()


def extraction_needs(request: ExtractRequest) -> Needs:
    """Estimate time and disk space. A new hub model is not downloaded, so its size is unknown."""
    sync = Sync(request)
    choice = _choose(request, sync.store)
    if sync.store.exists():
        spec: FeatureSpec | None = sync.store.kind
    elif choice.path:
        spec = loading.load_encoder(choice).spec
    else:  # A family's named weights all have one shape.
        spec = next((spec for spec in PUBLISHED_SPECS if spec.name == choice.name), None)
    core_seconds = _CORE_SECONDS_A_TOKEN.get(choice.name)
    return sync.needs(_probe, spec, core_seconds and core_seconds / cores())


def _choose(request: ExtractRequest, store: Store) -> Choice:
    """Choose the encoder. For an existing store, refuse any but the one that filled it."""
    spec, choice = store.kind if store.exists() else None, request.encoder
    if not isinstance(choice, Choice):
        choice = choose(spec, choice, request.weights)
    if spec:
        store.require_spec(loading.spec_to_compare(choice, spec))
    return replace(choice, engine=request.engine)


def _probe(path: Path, thorough: bool = False) -> Length:
    from extract.video.probe import probe

    return probe(path, thorough)


@contextmanager
def _start_encoder(
    request: ExtractRequest, choice: Choice, paths: list[Path]
) -> Iterator[tuple[FeatureSpec, Encode]]:
    with closing(LazyEncoder(choice, request.device, request.precision, announce=True)) as local:
        if not request.ray:
            from extract.engine.multi_gpu import is_worth_processes

            if not (choice.spec or is_worth_processes(len(paths), request.device)):
                local.runner()  # A wrong --device is refused before a new store is made.
            yield local.spec, local.encode
            return
        from extract.engine.cluster import connected, encode_on_cluster

        encoder, options = local.encoder, (request.device, request.precision)
        with connected(request.ray) as ray:
            yield encoder.spec, functools.partial(encode_on_cluster, ray, encoder, *options)
