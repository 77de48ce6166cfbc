"""pipeline.yaml: datasets, stores, runs and evaluations. Its paths start at its own folder."""

import functools
import itertools
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from data import defaults, limits
from data.errors import PipelineError, UsageError, nearest_hint
from data.sources.reading import read_source
from data.sources.rows import Dataset, normalise_split
from data.store.formats.base import NAME
from data.store.store import Store
from data.support.settings import convert, read_yaml
from heads.inputs.splits import ALL, UNSEEN


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class DatasetSpec(_Section, frozen=True):
    source: str | None = None  # Without one, the store is used as it is.
    store: str | None = None
    videos: str | None = None
    first_cycles: str | None = None
    propose_first_cycles: bool = False
    labels: str | None = None
    fps: Annotated[float, msgspec.Meta(gt=0)] | None = None
    skip_missing: bool = False


class StoreSpec(_Section, frozen=True):
    path: str | None = None
    encoder: str | None = None
    weights: str | None = None
    grid: int | None = None


class RunSpec(_Section, frozen=True):
    dataset: str
    head: str = "htrm"
    preset: str | None = None
    settings: dict[str, Any] | None = None
    folds: int | None = None
    sweep: dict[str, Annotated[list[Any], msgspec.Meta(min_length=1)]] | None = None
    seeds: Annotated[list[int], msgspec.Meta(min_length=1)] | None = None


class EvaluationSpec(_Section, frozen=True):
    runs: list[str]
    dataset: str | None = None
    split: str | None = None


_SECTIONS: dict[str, type[_Section]] = {
    "datasets": DatasetSpec,
    "stores": StoreSpec,
    "runs": RunSpec,
    "evaluations": EvaluationSpec,
}


class _File(_Section, frozen=True):
    datasets: dict[str, DatasetSpec]
    stores: dict[str, StoreSpec] | None = None
    runs: dict[str, RunSpec] | None = None
    evaluations: dict[str, EvaluationSpec] | None = None
    reports: bool = True


@dataclass(frozen=True)
class PlannedRun:
    name: str  # `htrm`, or `htrm/stem=paper,seed=0` in a sweep
    spec: RunSpec
    folder: Path
    settings: dict[str, Any]

    @property
    def is_builtin(self) -> bool:
        return self.spec.head == defaults.BUILTIN


@dataclass(frozen=True)
class PlannedScore:
    run: PlannedRun
    dataset: str
    split: str | None

    @property
    def name(self) -> str:
        return ":".join(filter(None, [self.run.name, self.dataset, self.split]))


class Project:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise PipelineError(f"{path}: no such file. 'pipeline init' writes one.")
        self.file = path
        self.source = functools.cache(self._read_source)
        self.opened = functools.cache(self._open_store)  # It is cleared when a store is written.
        spec = _read_file(path)
        self.datasets, self._stores, self.reports = spec.datasets, spec.stores or {}, spec.reports
        entries = (spec.runs or {}).items()
        runs_by_entry = {name: list(self._expand(name, run)) for name, run in entries}
        every_run = [run for group in runs_by_entry.values() for run in group]
        self.runs = [run for run in every_run if not run.is_builtin]
        self.tables = {
            title: self._scores_of(evaluation, runs_by_entry)
            for title, evaluation in (spec.evaluations or {}).items()
        }
        scored = {score.run.name for score in self.scores}
        if unscored := [run for run in every_run if run.name not in scored]:
            self.tables[""] = [PlannedScore(run, run.spec.dataset, None) for run in unscored]
        self.tables_folder = path.parent / "runs" / f"{path.stem}.tables"

    @property
    def scores(self) -> list[PlannedScore]:
        return list({score.name: score for rows in self.tables.values() for score in rows}.values())

    def _read_source(self, dataset: str) -> Dataset:
        spec = self.datasets[dataset]
        videos, first_cycles = (
            path and self._locate(path) for path in (spec.videos, spec.first_cycles)
        )
        return read_source(self._locate(str(spec.source)), videos, first_cycles).with_fps(spec.fps)

    def store(self, dataset: str) -> StoreSpec:
        name = self.datasets[dataset].store or dataset
        spec = self._stores.get(name, StoreSpec())
        weights = spec.weights
        if weights and weights not in defaults.NAMED_WEIGHTS:
            weights = self._locate(weights)
        encoder = spec.encoder
        if encoder and encoder.startswith(("hf:./", "hf:../")):
            encoder = f"hf:{Path(self._locate(encoder.removeprefix('hf:'))).absolute()}"
        path = spec.path or (
            name if Path(name).suffix in {".zarr", ".h5", ".zip"} else f"{name}.zarr"
        )
        return StoreSpec(self._locate(path), encoder, weights, spec.grid)

    def _open_store(self, dataset: str) -> Store:
        spec = self.datasets[dataset]
        labels = spec.labels or (self.source(dataset).labels if spec.source else None)
        return Store(str(self.store(dataset).path), labels)

    def runs_on(self, dataset: str) -> list[PlannedRun]:
        trained = [run for run in self.runs if run.spec.dataset == dataset]
        return trained + [score.run for score in self.scores if score.dataset == dataset]

    def require_own_labels(self, dataset: str) -> None:
        """Two datasets in one label set would be trained and scored as one."""
        for other, spec in self.datasets.items():
            shared = (
                other != dataset
                and spec.source
                and self.store(other).path == self.store(dataset).path
            )
            if shared and self.opened(other).labels == self.opened(dataset).labels:
                raise UsageError(
                    f"{self.file}: {dataset} and {other} fill the same label set of one store. "
                    "Give one of them 'labels: NAME', or a store of its own."
                )

    def require_scored_splits(self, dataset: str) -> None:
        """Refuse a split that the source lacks, before any time is spent on training."""
        splits = {row.split for row in self.source(dataset).rows if row.split} | {ALL}
        for split in (score.split for score in self.scores if score.dataset == dataset):
            if split and normalise_split(split) not in splits | {UNSEEN}:
                hint = nearest_hint(split, splits)
                raise UsageError(f"{self.file}: {dataset} has no split '{split}'. {hint}")

    def require_inside(self) -> None:
        """Refuse a config that would write outside the project's folder."""
        stores = [str(self.store(name).path) for name, spec in self.datasets.items() if spec.source]
        folders = [run.folder for run in self.runs] + [self.tables_folder] * bool(self.tables)
        root = self.file.parent.resolve()
        for target in (*stores, *map(str, folders)):
            if "://" in target or not Path(target).resolve().is_relative_to(root):
                raise PipelineError(
                    f"{self.file} would write to {target}, outside its own folder. "
                    "If you mean that, pass --allow-outside."
                )

    def _locate(self, written: str) -> str:
        if "://" in written:
            return written
        return os.path.normpath(self.file.parent / Path(written.replace("\\", "/")).expanduser())

    def _require_defined(self, name: str, valid: dict[str, Any]) -> str:
        if name not in valid:
            raise UsageError(f"{self.file}: '{name}' is not defined. {nearest_hint(name, valid)}")
        return name

    def _scores_of(
        self, evaluation: EvaluationSpec, runs_by_entry: dict[str, list[PlannedRun]]
    ) -> list[PlannedScore]:
        scores = []
        for name in evaluation.runs:
            for run in self._runs_named(name, evaluation, runs_by_entry):
                dataset = evaluation.dataset or run.spec.dataset
                self._require_defined(dataset, self.datasets)
                scores.append(PlannedScore(run, dataset, evaluation.split))
        return scores

    def _runs_named(
        self, name: str, scoring: EvaluationSpec, runs_by_entry: dict[str, list[PlannedRun]]
    ) -> list[PlannedRun]:
        """`builtin` needs no entry. It is scored on the other runs' datasets, or else on all."""
        if name != defaults.BUILTIN or name in runs_by_entry:
            return runs_by_entry[self._require_defined(name, runs_by_entry)]
        beside = [
            runs_by_entry[other][0].spec.dataset for other in scoring.runs if other in runs_by_entry
        ]
        datasets = [scoring.dataset] if scoring.dataset else dict.fromkeys(beside or self.datasets)
        return [run for one in datasets for run in self._expand(name, RunSpec(one, name))]

    def _expand(self, name: str, spec: RunSpec) -> Iterator[PlannedRun]:
        self._require_defined(spec.dataset, self.datasets)
        if spec.head == defaults.BUILTIN and spec != RunSpec(spec.dataset, spec.head):
            raise UsageError(f"{self.file}: builtin is not trained, so give {name} only a dataset.")
        settings = (spec.settings or {}) | ({} if spec.folds is None else {"folds": spec.folds})
        axes, seen = _sweep_axes(spec), set()
        for values in itertools.product(*axes.values()):
            point = dict(zip(axes, values, strict=True))
            label = ",".join(f"{_slug(key)}={_slug(value)}" for key, value in point.items())
            if label.lower() in seen:
                raise UsageError(f"{self.file}: the sweep of {name} holds {label} twice. Keep one.")
            seen.add(label.lower())
            full_name = f"{name}/{label}" if label else name
            yield PlannedRun(
                full_name, spec, self.file.parent / "runs" / full_name, settings | point
            )


def _read_file(path: Path) -> _File:
    """Read pipeline.yaml, and check its names and its number of runs."""
    written = read_yaml(path)
    for section, schema in _SECTIONS.items():  # One by one, so that a message can name it.
        if isinstance(written.get(section), dict):
            for name, values in written[section].items():
                convert(values, schema, f"{path}, {section}.{name}")
    spec = convert(written, _File, str(path))
    stores, runs = spec.stores or {}, spec.runs or {}
    for name in (*spec.datasets, *stores, *runs):
        if not NAME.fullmatch(name):
            raise UsageError(f"{path}: '{name}' cannot be a name. Use letters, digits, - and _.")
    used = {dataset.store or name for name, dataset in spec.datasets.items()}
    if unused := sorted(stores.keys() - used):
        hint = nearest_hint(unused[0], used)
        raise UsageError(f"{path}: no dataset uses the store '{unused[0]}'. {hint}")
    if sum(math.prod(map(len, _sweep_axes(run).values())) for run in runs.values()) > limits.RUNS:
        raise UsageError(f"{path} asks for more than the limit of {limits.RUNS:,} runs.")
    return spec


def _sweep_axes(spec: RunSpec) -> dict[str, list[Any]]:
    return (spec.sweep or {}) | ({"seed": spec.seeds} if spec.seeds else {})


def _slug(value: object) -> str:
    return re.sub(r"[^\w.+-]+", "_", str(value)).strip("_") or "none"
