"""Makes a run's weights: those of each fold in turn, and then the run's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from data.store.store import Store
from data.support.console import log, progress
from data.support.words import counted
from heads.catalog import package_of
from heads.inputs.splits import Roles
from heads.request import TrainRequest
from heads.runs import folder as run_folder
from heads.runs.migration import Tensors
from heads.runs.records import (
    Epoch,
    Fold,
    Recipe,
    RunRecord,
    fingerprint,
    recipe_for,
)
from heads.settings import Settings, may_keep_start
from heads.training import curves

EXEMPLAR_HEAD = "dense"  # Only this head keeps exemplars.


@dataclass(frozen=True)
class TrainingJob:
    """All that is needed to train one set of weights."""

    request: TrainRequest
    recipe: Recipe
    settings: Settings
    store: Store
    roles: Roles
    after_epoch: Callable[[], None]
    fold: int = 0  # Folds are numbered from 1, and 0 is the run's own weights.

    def folds(self) -> list["TrainingJob"]:
        head, settings, store = self.recipe.head, self.settings, self.store
        return [
            replace(self, recipe=recipe_for(head, settings, store, roles), roles=roles, fold=number)
            for number, roles in enumerate(self.roles.folds, start=1)
        ]


def train_all(job: TrainingJob) -> tuple[RunRecord, dict[str, bytes]]:
    """Return the run's record, and the content of each weights file by its name."""
    curves.clear(job.request.folder)
    folds, weights = [], {}
    for fold_job in job.folds():
        fold, best, _ = _train_weights(fold_job)
        weights[run_folder.weights_name(fold_job.fold)] = best
        folds.append(fold)
    whole, best, last = _train_weights(job)
    record = RunRecord(
        store="",
        labels=job.store.labels,
        weights=whole.weights,
        best_epoch=whole.best_epoch,
        recipe=job.recipe,
        skipped=job.roles.skipped,
        history=whole.history,
        start=whole.start,
        package=package_of(job.recipe.head),
        folds=folds,
        exemplars=whole.exemplars,
        left_out=whole.left_out,
    )
    return record, weights | {run_folder.BEST: best, run_folder.LAST: last}


def _train_weights(job: TrainingJob) -> tuple[Fold, bytes, bytes]:
    """Return the record of one training, and the files of its best and last weights."""
    from safetensors.torch import save

    train = _train_with_exemplars if job.recipe.head == EXEMPLAR_HEAD else _run_epochs
    training, best, last = train(job)
    content = save(best)
    return msgspec.structs.replace(training, weights=fingerprint(content)), content, save(last)


def _train_with_exemplars(job: TrainingJob) -> tuple[Fold, Tensors, Tensors]:
    from heads.base import build_head, pick_device
    from heads.training.teaching import InTraining, add_exemplars

    recipe, settings, roles = job.recipe, job.settings, job.roles
    head = build_head(recipe.head, settings, recipe.kind.channels, recipe.grid)
    if roles.validation or not may_keep_start(recipe.head, settings):
        training, best, last = _run_epochs(job)
        head.load_state_dict(best)
    else:  # No video could show that fine-tuning helps.
        best = last = head.state_dict()
        training = Fold("", 0, [], Epoch(0, "start", None, None, None))
    model = InTraining(head.to(pick_device(settings.device)).eval(), recipe, settings)
    training, best = add_exemplars(training, best, model, job.store, roles.train + roles.validation)
    return training, best, last


def _run_epochs(job: TrainingJob) -> tuple[Fold, Tensors, Tensors]:
    """Run the epochs, or those that an interrupted training left."""
    from heads.training.checkpoint import resume
    from heads.training.loop import Trainer

    folder, recipe = job.request.folder, job.recipe
    _announce(job)
    trainer = Trainer(recipe, job.settings, job.store, job.roles, scratch=folder)
    name = f"checkpoint-{job.fold}" if job.fold else "checkpoint"
    path = run_folder.inside(folder, run_folder.UNFINISHED) / f"{name}.safetensors"
    state = resume(path, recipe)
    with (
        curves.drawing(job.request.curves, folder, job.fold, recipe) as draw,
        progress(f"Training {recipe.head}", sum(trainer.phases.values())) as advance,
    ):
        for epoch in state.history:
            draw(epoch)
        advance(len(state.history))
        for epoch in trainer.epochs(state):
            state.save(path)
            draw(epoch)
            advance()
            job.after_epoch()
    return Fold("", state.best_epoch, state.history, trainer.start), state.best, state.last


def _announce(job: TrainingJob) -> None:
    if job.roles.validation:
        choice = f"validating on {counted(len(job.roles.validation), 'other')}"
    elif may_keep_start(job.recipe.head, job.settings):
        choice = "none can be held out, so the starting weights are kept"
    else:
        choice = "none is held out for validation, so the last epoch is kept"
    part = f"fold {job.fold} of {job.settings.folds} " if job.fold else ""
    log.info("Training %son %s; %s.", part, counted(len(job.roles.train), "video"), choice)
