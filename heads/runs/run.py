"""A finished run: a model that training made, with its folder and its record."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from data import defaults, limits
from data.errors import DamagedError, PipelineError, UsageError
from data.grids import Pooling
from data.prediction import Signature
from data.records import IMPORTED, FeatureSpec
from data.store.store import NoStoreError, Store, open_store
from data.support.console import log
from data.support.plugins import PluginError
from heads import catalog
from heads.exemplars.records import TENSOR_PREFIX, Exemplar, tensor_name
from heads.request import RUNS
from heads.runs.folder import (
    RECORD,
    UNFINISHED,
    current,
    read_bounded,
    read_record,
    resolve_location,
    runs_under,
    weights_name,
)
from heads.runs.migration import Tensors, upgrade_weights
from heads.runs.model import Builtin, Model
from heads.runs.records import Fold, RunRecord, coarse_grid_notes, fingerprint, proposed_cycle_notes
from heads.settings import as_trained

if TYPE_CHECKING:
    from heads.base import Head


@dataclass(frozen=True)
class Run(Model):
    folder: Path
    record: RunRecord
    fold: int | None = None  # If set, this fold's weights count, and not the run's own.

    @property
    def kind(self) -> FeatureSpec:
        """The features that it was trained on, which name the encoder for new videos."""
        return self.record.recipe.kind

    @property
    def grid(self) -> int:
        """The grid that its head was built for."""
        return self.record.recipe.grid

    @property
    def extraction_grid(self) -> int:
        """The grid that the training store was extracted at."""
        return self.pooling(self.kind)[0]

    @property
    def takes_any_features(self) -> bool:
        """A correction is recognised only in the features that it was taught on."""
        rules = self.record.exemplars
        return super().takes_any_features and not any(rule.is_correction for rule in rules)

    @cached_property
    def exemplars(self) -> list[Exemplar]:
        if not self._trained.exemplars:
            return []
        exemplars = []
        with self._reading_weights() as tensors:
            for number, rule in enumerate(self._trained.exemplars):
                parts = (tensors[tensor_name(number, part)] for part in Signature._fields)
                exemplars.append(Exemplar(rule, Signature(*(one.float().numpy() for one in parts))))
        return exemplars

    def for_fold(self, fold: int | None) -> "Run":
        return self if fold == self.fold else replace(self, fold=fold)

    def pooling(self, kind: FeatureSpec) -> Pooling:
        recipe = self.record.recipe
        if self.takes_any_features and (not recipe.pooling or self.kind.difference(kind)):
            return super().pooling(kind)
        return recipe.pooling or (recipe.grid,)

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
        recipe = self.record.recipe
        notes, trained = coarse_grid_notes(recipe) + proposed_cycle_notes(recipe), recipe.pooling
        if trained and not self.takes_any_features and set(self.poolings_of(store)) != {trained}:
            notes.append(
                "This store was pooled by way of other grids than the run's own, so counts may "
                f"differ a little. A store made with --grid {self.extraction_grid} gives the same."
            )
        return notes

    @property
    def _trained(self) -> RunRecord | Fold:
        return self.record.folds[self.fold - 1] if self.fold else self.record

    def _load_head(self) -> "Head":
        from heads.base import build_head

        head = build_head(self.head_name, self.settings, self.kind.channels, self.grid)
        with self._reading_weights() as tensors:
            own = {name: one for name, one in tensors.items() if not name.startswith(TENSOR_PREFIX)}
            head.load_state_dict(upgrade_weights(own, self.record, head))
        return head

    @contextmanager
    def _reading_weights(self) -> Iterator[Tensors]:
        import safetensors.torch

        path = current(self.folder, weights_name(self.fold))
        content = read_bounded(path, limits.ENTRY_BYTES)
        try:
            if fingerprint(content) != self._trained.weights:
                raise RuntimeError("its checksum does not match")
            yield safetensors.torch.load(content)
        except (RuntimeError, KeyError, safetensors.SafetensorError) as error:
            raise DamagedError(
                f"{path} is damaged: {' '.join(str(error).split())[:200]}. Copy the run "
                "again, or train with --force."
            ) from error


def open_run(name_or_path: str | Path | None = None, device: str = "auto") -> Model:
    """Open a run's folder, `builtin`, or by default the latest run under `runs/`."""
    if str(name_or_path) == catalog.BUILTIN:
        return Builtin(device)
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
    return Run(str(folder), record.recipe.head, settings, device, folder, record)


def open_store_for(
    model: Model, store: str | Path | Store | None = None, labels: str | None = None
) -> Store:
    """Open a store for a model. A run's own store and label set are the defaults."""
    run = model if isinstance(model, Run) else None
    if store is None:
        if run and not run.record.store:
            raise PipelineError(
                f"{model.name} was taught from videos, and has no store. Make one with 'pipeline "
                "extract LABELS --encoder light --plan dense', and name it with --store."
            )
        own = resolve_location(run.record.store, run.folder) if run else defaults.STORE
        try:
            store = open_store(own)
        except NoStoreError:
            raise PipelineError(
                f"The store of {model.name} is not at {own}. Name one with --store."
            ) from None
    elif not isinstance(store, Store):
        store = open_store(store)
    elif labels is None:
        return store
    if labels is None and run and run.record.labels in store.label_sets():
        labels = run.record.labels
    return with_labels(store, labels)


def with_labels(store: Store, labels: str | None) -> Store:
    """Return the store with a label set selected. It is reopened only if that is needed."""
    if labels is None or store.label_sets() == [labels] == [store.labels]:
        return store
    return Store(store.location, labels)


def _latest() -> Path:
    if not (folders := runs_under(RUNS)):
        raise PipelineError(f"There is no run under {RUNS}/. Name one, or run 'pipeline train'.")
    folder = max(folders, key=lambda folder: current(folder, RECORD).stat().st_mtime_ns)
    log.info("Using the latest run, %s.", folder)
    return folder
