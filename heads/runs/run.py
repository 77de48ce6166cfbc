"""A finished run, or the shipped one. Torch is imported only when its head is loaded."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from data import defaults, limits
from data.errors import DamagedError, PipelineError, UsageError
from data.grids import Pooling, pooled_further
from data.records import IMPORTED, FeatureSpec, Video
from data.store.store import NoStoreError, Store, open_store
from data.support.console import log
from data.support.plugins import PluginError
from data.views import DENSE_GRID, View
from heads import catalog
from heads.models.settings import Settings, as_trained, recorded, resolve
from heads.request import RUNS
from heads.runs.code import code_fingerprint
from heads.runs.folder import (
    RECORD,
    UNFINISHED,
    current,
    read_bounded,
    read_record,
    recalled,
    runs_under,
    weights_name,
)
from heads.runs.records import Recipe, RunRecord, coarseness, fingerprint, proposals_in

if TYPE_CHECKING:
    from heads.base import Head
    from heads.inputs.samples import Sample


@dataclass(frozen=True)
class Run:
    folder: Path | None  # None for `builtin`
    record: RunRecord
    settings: Settings
    device: str = "auto"
    fold: int | None = None  # Its weights count, in place of those trained on every video.

    @property
    def name(self) -> str:
        return str(self.folder or catalog.BUILTIN)

    @property
    def plan(self) -> str:
        return catalog.plan_of(self.record.recipe.head)

    @property
    def views(self) -> tuple[View, ...]:
        return self.settings.views(self.plan)

    @property
    def kind(self) -> FeatureSpec:
        """The features that it was trained on, which name the encoder for new videos."""
        return self.record.recipe.kind

    @property
    def grid(self) -> int:
        """The grid that its head was built for."""
        return self.record.recipe.grid

    @property
    def extraction_grid(self) -> int | None:
        """The grid to extract new videos at, as the training store was. None leaves it open."""
        return self.pooling(self.kind)[0] if self.record.recipe.videos else None

    @property
    def needs_first_cycle(self) -> bool:
        return catalog.needs_first_cycle(self.record.recipe.head)

    @property
    def takes_any_features(self) -> bool:
        return catalog.spec_of(self.record.recipe.head).any_features

    @cached_property
    def seen(self) -> frozenset[str]:
        """The content hashes of the videos that fitted it or chose its checkpoint."""
        return frozenset(video.content for video in self.record.recipe.videos)

    def for_fold(self, fold: int | None) -> "Run":
        return self if fold == self.fold else replace(self, fold=fold)

    def pooling(self, kind: FeatureSpec) -> Pooling:
        """The grids that finer features of a kind are pooled to, in turn."""
        recipe = self.record.recipe
        if self.takes_any_features and (not recipe.pooling or self.kind.difference(kind)):
            return (self.settings.grid,)
        return recipe.pooling or (recipe.grid,)

    def poolings_of(self, store: Store) -> list[Pooling]:
        """For each view, all the pooling between the encoder and the head."""
        poolings = [store.pooling(view) for view in self.views]
        for grid in self.pooling(store.kind):
            poolings = [pooled_further(pooling, grid, store.kind) for pooling in poolings]
        return poolings

    def read_sample(self, store: Store, video: Video) -> "Sample":
        from heads.inputs.samples import read_sample

        return read_sample(store, video, self.views, *self.pooling(store.kind))

    def require_kind(self, kind: FeatureSpec) -> None:
        if self.takes_any_features or not (difference := self.kind.difference(kind)):
            return
        remedy = f"Extract with --encoder {self.kind.name} and the same weights"
        if self.kind.name == IMPORTED:
            remedy = "Import features that were made the same way"
        raise PipelineError(
            f"{self.name} was trained on another kind of feature ({difference}). "
            f"{remedy}, or train on these features."
        )

    def require_features_of(self, store: Store) -> None:
        self.require_kind(store.kind)
        for view in set(self.views) & set(store.views()):
            if store.grid(view) < self.grid and not self.takes_any_features:
                raise PipelineError(
                    f"{self.name} needs a grid of {self.grid}, and {store.location} has "
                    f"{store.grid(view)}. Extract a new store with --grid {self.extraction_grid}."
                )

    def caveats(self, store: Store) -> list[str]:
        """What to know about its counts of a store that has its views."""
        recipe = self.record.recipe
        notes, trained = coarseness(recipe) + proposals_in(recipe), recipe.pooling
        if trained and not self.takes_any_features and set(self.poolings_of(store)) != {trained}:
            notes.append(
                "This store was pooled by way of other grids than the run's own, so counts may "
                f"differ a little. A store made with --grid {self.extraction_grid} gives the same."
            )
        return notes

    def open_store(self, store: str | Path | Store | None, labels: str | None = None) -> Store:
        """Open a store, by default the run's own. The run's label set is preferred."""
        if store is None:
            own = recalled(self.record.store, self.folder) if self.folder else defaults.STORE
            try:
                store = open_store(own)
            except NoStoreError:
                raise PipelineError(
                    f"The store of {self.name} is not at {own}. Name one with --store."
                ) from None
        elif not isinstance(store, Store):
            store = open_store(store)
        elif labels is None:
            return store
        if labels is None and self.record.labels in store.label_sets():
            labels = self.record.labels
        return with_labels(store, labels)

    @cached_property
    def head(self) -> "Head":
        import safetensors.torch

        from heads.base import build_head, pick_device

        head = build_head(self.record.recipe.head, self.settings, self.kind.channels, self.grid)
        if self.folder:  # The dense head starts out with the shipped weights.
            path = current(self.folder, weights_name(self.fold))
            trained = self.record.folds[self.fold - 1] if self.fold else self.record
            content = read_bounded(path, limits.ENTRY_BYTES)
            try:
                if fingerprint(content) != trained.weights:
                    raise RuntimeError("its checksum does not match")
                head.load_state_dict(safetensors.torch.load(content))
            except (RuntimeError, safetensors.SafetensorError) as error:
                raise DamagedError(
                    f"{path} is damaged: {' '.join(str(error).split())[:200]}. Copy the run "
                    "again, or train with --force."
                ) from error
        return head.to(pick_device(self.device)).eval()


def open_run(name_or_path: str | Path | None = None, device: str = "auto") -> Run:
    """Open a run's folder, `builtin`, or by default the latest run under `runs/`."""
    if str(name_or_path) == catalog.BUILTIN:
        return _builtin(device)
    folder = Path(name_or_path).expanduser() if name_or_path else _latest()
    record = read_record(folder)
    if record is None:
        if (folder / UNFINISHED).is_dir():
            raise PipelineError(f"{folder} is unfinished. Repeat its 'pipeline train' to resume.")
        raise PipelineError(f"{folder}: no run is there. Make one with 'pipeline train'.")
    try:
        settings = as_trained(record.recipe.head, record.recipe.settings)
    except catalog.UnknownHeadError as error:
        origin = f" It came from the package {record.package}." if record.package else ""
        raise PluginError(
            f"{folder} needs the head '{record.recipe.head}', which is not installed.{origin}"
        ) from error
    except UsageError as error:
        raise DamagedError(f"{folder / RECORD} cannot be used. {error}") from error
    return Run(folder, record, settings, device)


def with_labels(store: Store, labels: str | None) -> Store:
    """The store as one of its label sets sees it. What has been read of it is kept if possible."""
    if labels is None or store.label_sets() == [labels] == [store.labels]:
        return store
    return Store(store.location, labels)


def _latest() -> Path:
    if not (folders := runs_under(RUNS)):
        raise PipelineError(f"There is no run under {RUNS}/. Name one, or run 'pipeline train'.")
    folder = max(folders, key=lambda folder: current(folder, RECORD).stat().st_mtime_ns)
    log.info("Using the latest run, %s.", folder)
    return folder


def _builtin(device: str) -> Run:
    settings = resolve("dense", {})
    recipe = Recipe(
        "dense", recorded(settings), FeatureSpec("", "", 768, "imagenet"), DENSE_GRID, []
    )
    weights = code_fingerprint("dense")
    record = RunRecord(store="", labels="", weights=weights, best_epoch=0, recipe=recipe)
    return Run(None, record, settings, device)
