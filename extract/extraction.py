"""`extract`: bring a store up to date with a source. Torch is loaded only if there is work."""

import functools
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from data import defaults
from data.errors import MiscountError, UsageError, VideoError, nearest_hint
from data.filling.filling import (
    Filled,
    Gap,
    Job,
    find_gap,
    known_timelines,
    select,
    some,
    summarise,
)
from data.filling.survey import FRAME_FOLDER_FPS, Length, Probe
from data.project.freshness import FRESH, Foreseen, Freshness
from data.records import Problem
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Dataset, Row
from data.store.store import Store
from data.support.console import log, megabytes, progress
from data.support.parallel import cores, in_parallel
from data.views import FULL_GRID, default_grid
from extract.encoders import kinds

if TYPE_CHECKING:
    from torch import Tensor

    from extract.engine.batching import Outcome

_Encode = Callable[[list[Job], Callable[[int], None]], Generator["Outcome", None, None]]


@dataclass(frozen=True)
class ExtractRequest:
    """The options of `pipeline extract`, under the same names."""

    source: AnyPath | Dataset
    store: AnyPath = defaults.STORE
    plans: Sequence[str] = defaults.DEFAULT_PLANS
    weights: str | None = None
    grid: int | None = None
    precision: str = "auto"
    engine: str = "tuned"
    device: str | None = None
    videos: AnyPath | None = None
    first_cycles: AnyPath | None = None
    labels: str | None = None
    fps: float | None = None
    split: str | None = None
    limit: int | None = None
    skip_missing: bool = False
    prune: bool = False
    shard: tuple[int, int] | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        choices = [(plan, defaults.PLANS) for plan in self.plans]
        for name, valid in [
            *choices,
            (self.precision, defaults.PRECISIONS),
            (self.engine, defaults.ENGINES),
        ]:
            if name not in valid:
                raise UsageError(f"'{name}' is unknown. {nearest_hint(name, valid)}")
        if self.grid is not None and not 1 <= self.grid <= FULL_GRID:
            raise UsageError(f"The grid is from 1 to {FULL_GRID}, not {self.grid}.")


def extract(request: ExtractRequest) -> Filled:
    """Store the views that are lacking. Videos that fail are in the result, not raised."""
    work = _Work(request)
    gap = work.gap(work.rows, _probe)
    if untimed := [f.row.id for f in gap.survey.found if not f.row.fps and f.row.path.is_dir()]:
        log.info(
            "Taking %g frames a second for %s; --fps sets it.", FRAME_FOLDER_FPS, some(untimed)
        )
    failed, miscounted = work.fill(gap)
    if miscounted:
        # Their packets were not their frames, so they are measured again by decoding.
        rows = [found.row for found in gap.survey.found if found.video.content in miscounted]
        again = work.gap(rows, functools.partial(_probe, thorough=True), doubted=miscounted)
        ids = {row.id for row in rows}
        failed = [problem for problem in failed if problem.id not in ids]
        failed += again.survey.failed + work.fill(again)[0]
    return summarise(work.store, gap, request.plans, failed, request.skip_missing)


def extraction_freshness(request: ExtractRequest, store: Store | None = None) -> Freshness:
    """Say whether `extract` would change anything, without opening a video.

    If only labels would change, the `store` object shows them from then on. Nothing is written.
    """

    def unopened(path: Path) -> Length:
        raise VideoError("it is new, replaced, or could not be read")

    work = _Work(request, store)
    if not work.store.exists():
        return Freshness("missing", f"{request.store} has not been extracted")
    gap = work.gap(work.rows, unopened)
    problems = gap.survey.failed + ([] if request.skip_missing else gap.survey.missing)
    if problems:
        return Freshness("stale", f"{some([p.id for p in problems])}: {problems[0].reason}")
    if gap.jobs:
        views = sorted({entry.view for job in gap.jobs for entry in job.entries})
        return Freshness("stale", f"{some(sorted(gap.lacking))} lack the views {', '.join(views)}")
    if changed := work.store.foresee(gap.rows, gap.dropped):
        return Foreseen("stale", f"the labels of {some(changed)} changed; nothing needs encoding")
    return FRESH


def _probe(path: Path, thorough: bool = False) -> Length:
    from extract.video.probe import probe

    return probe(path, thorough)


class _Work:
    def __init__(self, request: ExtractRequest, store: Store | None = None) -> None:
        self.request, dataset = request, request.source
        if not isinstance(dataset, Dataset):
            dataset = read_source(dataset, request.videos, request.first_cycles)
        self.dataset = dataset.with_fps(request.fps)
        self.rows, self.unselected = select(
            self.dataset, request.split, request.limit, request.shard, request.skip_missing
        )
        self.store = store = store or Store(request.store, request.labels or dataset.labels)
        stored = store.views() if store.exists() else []
        if request.weights and store.exists():
            kinds.check_weights(store, request.weights)
        self.grids = {}
        for view in (view for plan in request.plans for view in defaults.PLANS[plan]):
            if request.grid and view in stored:
                store.require_grid(view, request.grid)
            self.grids[view] = (
                store.grid(view) if view in stored else request.grid or default_grid(view)
            )

    def gap(self, rows: list[Row], probe: Probe, doubted: Collection[str] = ()) -> Gap:
        store, request = self.store, self.request
        known = {c: timeline for c, timeline in known_timelines(store).items() if c not in doubted}
        return find_gap(
            store,
            self.dataset,
            rows,
            request.plans,
            self.grids,
            probe,
            known,
            self.unselected,
            request.prune,
        )

    def fill(self, gap: Gap) -> tuple[list[Problem], set[str]]:
        """Return the videos that failed, and the contents whose frames were miscounted."""
        store, errors = self.store, {}
        # Even an empty shard makes its store, so that all of them can be merged.
        if gap.jobs or (self.request.shard and not store.exists()):
            errors = self._encode(gap)
        elif store.exists():
            gap.label(store)
        if store.exists():
            store.commit()
        return gap.problems(errors), {c for c, e in errors.items() if isinstance(e, MiscountError)}

    def _encode(self, gap: Gap) -> dict[str, VideoError]:
        store, weights = self.store, self.request.weights
        weights = weights or (kinds.weights_for(store.kind) if store.exists() else "kinetics400")
        tensors, kind = kinds.load(weights)
        oversized = gap.drop_oversized(kind.channels)
        size = 2 * gap.cells() * kind.channels
        store.require_space(size)
        log.info(
            "Videos to encode: %d, which need up to %s of disk.", len(gap.lacking), megabytes(size)
        )
        with self._engine(tensors) as encode:
            store.prepare(kind, {e.view: e.grid for job in gap.jobs for e in job.entries})
            gap.label(store)
            with (
                progress("Encoding tokens", sum(job.tokens for job in gap.jobs)) as advance,
                closing(encode(gap.jobs, advance)) as outcomes,
            ):
                writers = max(3, cores() // 4)  # They mostly wait for the disk.
                written = in_parallel(self._write, outcomes, writers, finish=True)
                return oversized | {job.content: error for job, error in written if error}

    @contextmanager
    def _engine(self, tensors: dict[str, "Tensor"]) -> Iterator[_Encode]:
        options = self.request.device, self.request.precision, self.request.engine
        if self.request.ray:
            from extract.engine.cluster import Cluster, connected

            with connected(self.request.ray) as ray:
                yield Cluster(ray, tensors, *options).encode
        else:
            from extract.engine.batching import encode
            from extract.engine.lanes import Encoder

            with Encoder(tensors, *options) as encoder:
                yield functools.partial(encode, encoder)

    def _write(self, outcome: "Outcome") -> tuple[Job, VideoError | None]:
        try:
            if not outcome.error:
                for entry, features in zip(outcome.job.entries, outcome.features, strict=True):
                    self.store.write(entry.video, entry.view, entry.cut, features, outcome.made_by)
        except VideoError as error:
            return outcome.job, error
        return outcome.job, outcome.error
