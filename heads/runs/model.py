"""A trained model: all that counting needs. Torch is imported only when the head is loaded.

There are two kinds: `Builtin`, which ships with the package, and `heads.runs.run.Run`, which
training made.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from data.grids import Pooling, pooled_further
from heads import catalog
from heads.settings import Settings, resolve

if TYPE_CHECKING:
    from data.records import FeatureSpec, Video
    from data.store.store import Store
    from data.views import View
    from heads.base import Head
    from heads.exemplars.records import Exemplar
    from heads.inputs.samples import Sample


@dataclass(frozen=True)
class Model(ABC):
    name: str  # `builtin`, or a run's folder
    head_name: str  # as in the catalogue
    settings: Settings
    device: str

    @property
    def plan(self) -> str:
        return catalog.plan_of(self.head_name)

    @property
    def views(self) -> tuple[View, ...]:
        return self.settings.views(self.plan)

    @property
    def needs_first_cycle(self) -> bool:
        return catalog.needs_first_cycle(self.head_name)

    @property
    def takes_any_features(self) -> bool:
        return catalog.spec_of(self.head_name).any_features

    @property
    def kind(self) -> FeatureSpec | None:
        """The features that it was trained on, if they were of one kind."""
        return None

    @property
    def extraction_grid(self) -> int | None:
        """The grid to extract new videos at, or None if any grid will do."""
        return None

    @cached_property
    def head(self) -> Head:
        from heads.base import pick_device

        return self._load_head().to(pick_device(self.device)).eval()

    @cached_property
    def exemplars(self) -> list[Exemplar]:
        """The checked videos whose rules it applies."""
        return []

    def with_exemplars(self, exemplars: list[Exemplar]) -> Self:
        """A model with the same head, which applies these exemplars in place of its own."""
        model = copy.copy(self)
        vars(model).update(head=self.head, exemplars=exemplars)
        return model

    @abstractmethod
    def _load_head(self) -> Head:
        """Build the head on the CPU, with its trained weights."""

    def pooling(self, kind: FeatureSpec) -> Pooling:
        """The grids that finer features of a kind are pooled to, in turn."""
        return (self.settings.grid,)

    def poolings_of(self, store: Store) -> list[Pooling]:
        """For each view, all the pooling between the encoder and the head."""
        poolings = [store.pooling(view) for view in self.views]
        for grid in self.pooling(store.kind):
            poolings = [pooled_further(pooling, grid, store.kind) for pooling in poolings]
        return poolings

    def read_sample(self, store: Store, video: Video) -> Sample:
        from heads.inputs.samples import read_sample

        return read_sample(store, video, self.views, *self.pooling(store.kind))

    def without_first_cycle(self) -> str:
        """Why a video that has no first cycle cannot be counted, and what to do."""
        return (
            f"it has no first cycle, which {self.name} needs; mark one with --first-cycle A-B, or "
            "pass --propose-first-cycles if builtin can count the video"
        )

    def require_kind(self, kind: FeatureSpec) -> None:  # noqa: B027
        """Raise `PipelineError` unless the model can count features of this kind."""

    def require_features_of(self, store: Store) -> None:
        """Raise `PipelineError` unless the model can count this store's features."""
        self.require_kind(store.kind)

    def caveats(self, store: Store) -> list[str]:
        """Notes for the user about the model's counts of a store that has its views."""
        return []


class Builtin(Model):
    """The dense head with the shipped weights. It counts any encoder's features."""

    def __init__(self, device: str = "auto") -> None:
        super().__init__(catalog.BUILTIN, "dense", resolve("dense", {}), device)

    def _load_head(self) -> Head:
        from heads.dense.head import DenseHead

        return DenseHead(self.settings)
