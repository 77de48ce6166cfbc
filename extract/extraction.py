"""`extract`: bring a store up to date with a source. Torch is loaded only if there is work."""

import functools
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from data import defaults
from data.records import IMPORTED, FeatureSpec
from data.store.store import Store
from data.support.console import log
from data.support.freshness import Freshness
from data.support.needs import Needs
from data.support.parallel import cores
from data.sync.jobs import Encode, Job, JobResult
from data.sync.request import SyncRequest, SyncResult, require_choice
from data.sync.survey import Length
from data.sync.sync import Sync
from extract.encoders import loading
from extract.encoders.choice import PUBLISHED_SPECS, Choice, choose

if TYPE_CHECKING:
    from extract.engine.runner import EncoderRunner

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
    start = functools.partial(_start, request, _choose(request, sync.store))
    return sync.run(_probe, start, functools.partial(_probe, thorough=True))


def extraction_freshness(request: ExtractRequest, store: Store | None = None) -> Freshness:
    sync = Sync(request, store)
    _choose(request, sync.store)
    return sync.freshness()


def extraction_needs(request: ExtractRequest) -> Needs:
    """It measures new videos, but downloads nothing, so a new hub model's sizes are unknown."""
    sync = Sync(request)
    choice = _choose(request, sync.store)
    if sync.store.exists():
        kind: FeatureSpec | None = sync.store.kind
    elif choice.path:
        kind = loading.load_encoder(choice).spec
    else:  # A family's named weights all have one shape.
        kind = next((kind for kind in PUBLISHED_SPECS if kind.name == choice.name), None)
    core_seconds = _CORE_SECONDS_A_TOKEN.get(choice.name)
    return sync.needs(_probe, kind, core_seconds and core_seconds / cores())


def _choose(request: ExtractRequest, store: Store) -> Choice:
    """Refuse any encoder but the store's own."""
    kind, choice = store.kind if store.exists() else None, request.encoder
    if not isinstance(choice, Choice):
        choice = choose(kind, choice, request.weights)
    if kind:
        store.require_kind(loading.spec_to_compare(choice, kind))
    return replace(choice, engine=request.engine)


def _probe(path: Path, thorough: bool = False) -> Length:
    from extract.video.probe import probe

    return probe(path, thorough)


@contextmanager
def _start(
    request: ExtractRequest, choice: Choice, _: list[Path]
) -> Iterator[tuple[FeatureSpec, Encode]]:
    from extract.engine.batching import encode
    from extract.engine.multi_gpu import encode_apart, threads_would_contend

    options = request.device, request.precision
    load = functools.cache(lambda: loading.load_encoder(choice))
    with ExitStack() as stack:

        @functools.cache
        def open_runner() -> "EncoderRunner":
            encoder = load()
            from extract.engine.runner import EncoderRunner

            runner = stack.enter_context(EncoderRunner(encoder, *options))
            if not request.cache_as:  # A count may come here again for each of its subjects.
                log.info("Encoding on %s.", runner.describe())
            return runner

        def encode_here(
            jobs: list[Job], advance: Callable[[int], None]
        ) -> Generator[JobResult, None, None]:
            if threads_would_contend(jobs) and len((runner := open_runner()).devices) > 1:
                return encode_apart(load(), runner.devices, runner.precision, jobs, advance)
            return encode(kind, open_runner, jobs, advance)

        if request.ray:
            from extract.engine.cluster import connected, encode_on

            encoder, ray = load(), stack.enter_context(connected(request.ray))
            yield encoder.spec, functools.partial(encode_on, ray, encoder, *options)
        else:
            kind = choice.spec if choice.spec and choice.name != IMPORTED else open_runner().spec
            yield kind, encode_here
