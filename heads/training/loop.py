"""The training loop."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from data.errors import PipelineError
from data.records import Video
from data.store.store import Store
from data.support import memory
from heads import catalog
from heads.base import Phase, build_head, pick_device
from heads.counting import count_features, count_sample, stored_features
from heads.dense.head import DenseHead
from heads.evaluation import metrics
from heads.inputs.samples import Sample, read_sample
from heads.inputs.splits import Roles
from heads.runs.records import Epoch, Recipe
from heads.settings import Settings, may_keep_start
from heads.training.checkpoint import Checkpoint, Tensors
from heads.training.feeding import Feeder
from heads.training.optimisation import Optimisation
from heads.training.teaching import InTraining

_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|STATUS_ALLOC_FAILED")


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        settings: Settings,
        store: Store,
        roles: Roles,
        scratch: Path | None = None,
    ) -> None:
        """`scratch` is a folder for the pooled features that do not fit in memory."""
        self.recipe, self.settings, self.roles = recipe, settings, roles
        self._store = store
        self.device = pick_device(settings.device)
        with self._seeded(0):
            head = build_head(recipe.head, settings, recipe.kind.channels, recipe.grid)
        with self._explaining_memory():
            self.head = head.to(self.device)
        views = settings.views(catalog.plan_of(recipe.head))
        is_pooled = any(store.grid(view) > recipe.grid for view in views)
        self._feeder = Feeder(
            lambda video: read_sample(store, video, views, *recipe.pooling),
            memory.cache_megabytes() if settings.cache_mb is None else settings.cache_mb,
            scratch if is_pooled else None,
        )
        self.batches = math.ceil(len(roles.train) / settings.batch_size)
        epochs = max(settings.epochs, math.ceil(settings.steps / self.batches))
        self.phases = {phase: math.ceil(phase.length * epochs) for phase in head.phases()}
        self.start: Epoch | None = None  # the starting weights' score, if they may be kept
        self._start_counts: list[int] = []
        self._truths = [video.labels.truth or 0 for video in roles.validation]

    def epochs(self, state: Checkpoint) -> Iterator[Epoch]:
        """Go on from `state`, which is up to date whenever an epoch is yielded."""
        if may_keep_start(self.recipe.head, self.settings):
            with self._explaining_memory():
                validation = self._count_validation()
            self.start = Epoch(0, "start", None, *self._score(validation))
            self._start_counts = [count for count, _ in validation]
            state.best = state.best or self._weights()
        start = 0
        for phase, length in self.phases.items():
            if len(state.history) < start + length:
                with catalog.blaming_plugin(self.recipe.head), self._explaining_memory():
                    yield from self._phase(state, phase, start, length)
            start += length

    def _phase(self, state: Checkpoint, phase: Phase, start: int, length: int) -> Iterator[Epoch]:
        done = len(state.history) - start
        if state.history:
            self.head.load_state_dict(state.last if done else state.best)
        steps, own_rates = length * self.batches, self.head.own_rates()
        optimisation = Optimisation(self.head, self.settings, phase.lr, steps, own_rates)
        if done:
            optimisation.restore(state.optimiser, done * self.batches)
        else:
            self._refresh(phase)
        first_candidate = start + max(1, math.ceil(self.settings.choose_after * length))
        for number in range(start + done + 1, start + length + 1):
            loss = self._train_epoch(number, optimisation)
            self._refresh(phase)
            validation = self._count_validation()
            epoch = Epoch(number, phase.name, loss, *self._score(validation))
            state.last, state.optimiser = self._weights(), optimisation.state()
            has_candidate = state.best_epoch and number > first_candidate
            best = state.history[state.best_epoch - 1].mae if has_candidate else None
            is_best = epoch.mae is None or best is None or epoch.mae <= best
            if is_best and self._is_better_than_start(validation):
                state.best, state.best_epoch = state.last, number
            state.history.append(epoch)
            yield epoch

    def _train_epoch(self, number: int, optimisation: Optimisation) -> float:
        self.head.train()
        losses = []
        with self._seeded(number) as rng:
            order = rng.permutation(len(self.roles.train))
            samples = self._samples(self.roles.train[i] for i in order)
            for batch in np.array_split(order, self.batches):
                loss = self.head.loss(list(itertools.islice(samples, len(batch))), rng)
                optimisation.step(loss)
                losses.append(loss.detach())
        if not all(tensor.isfinite().all() for tensor in (*losses, *self.head.parameters())):
            raise PipelineError(f"Training diverged in epoch {number}. Set a lower lr.")
        return torch.stack(losses).mean().item()

    def _refresh(self, phase: Phase) -> None:
        with torch.no_grad():
            self.head.eval().refresh(phase, self._samples(self.roles.train))

    def _count_validation(self) -> list[tuple[int, float]]:
        """Return the count and the estimate of each validation video, as `predict` gives them."""
        head, videos = self.head.eval(), self.roles.validation
        if not isinstance(head, DenseHead):
            # `count_features` leaves these heads' counts as they are, so cached samples will do.
            shown = catalog.needs_first_cycle(self.recipe.head)
            counts = [count_sample(head, sample, shown) for sample in self._samples(videos)]
            return [(count.whole, count.estimate) for count in counts]
        model = InTraining(head, self.recipe, self.settings)
        features = (stored_features(model, self._store, video) for video in videos)
        return [(p.count, p.estimate) for p in (count_features(model, one) for one in features)]

    def _samples(self, videos: Iterable[Video]) -> Iterator[Sample]:
        return self._feeder.stream(videos, ahead=self.settings.batch_size)

    def _score(self, validation: list[tuple[int, float]]) -> tuple[float | None, float | None]:
        """The unrounded MAE, and OBO."""
        if not validation:
            return None, None
        counts, estimates = zip(*validation, strict=True)
        return metrics.score(self._truths, estimates).mae, metrics.score(self._truths, counts).obo

    def _is_better_than_start(self, validation: list[tuple[int, float]]) -> bool:
        counts = [count for count, _ in validation]
        return not self.start or metrics.is_clearly_better(self._truths, counts, self._start_counts)

    def _weights(self) -> Tensors:
        weights = self.head.state_dict().items()
        return {name: tensor.cpu().contiguous().clone() for name, tensor in weights}

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:  # Only CUDA's allocator raises a class of its own.
            if not _OUT_OF_MEMORY.search(str(error)):
                raise
            elsewhere = "" if self.device.type == "cpu" else ", or use --device cpu"
            raise PipelineError(
                f"Training ran out of memory on {self.device}. Set a smaller batch_size (it is "
                f"{self.settings.batch_size}) or grid (it is {self.recipe.grid}). To go on from "
                f"the last whole epoch instead, stop what else runs there{elsewhere}."
            ) from error

    @contextmanager
    def _seeded(self, epoch: int) -> Iterator[np.random.Generator]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        devices = [self.device] if self.device.type == "cuda" else []
        with (
            torch.random.fork_rng(devices),
            torch.backends.cudnn.flags(
                torch.backends.cudnn.enabled, deterministic=True, allow_tf32=False
            ),
        ):
            torch.manual_seed(int(rng.integers(2**63)))
            yield rng
