"""Bringing a run up to date."""

from pathlib import Path
from typing import Literal

import msgspec

from data.errors import PipelineError
from data.records import Problem
from data.store.store import Store, open_store
from data.support.console import log, progress
from heads.catalog import plan_of
from heads.request import TrainRequest
from heads.runs import folder as run_folder
from heads.runs.records import Epoch, Recipe, RunRecord, fingerprint, recipe_for, what_changed
from heads.settings import Settings, validate
from heads.splits import Roles, assign_roles

_CHECKPOINT = "checkpoint.safetensors"
_SKIPPED_SHOWN = 10


class Trained(msgspec.Struct, frozen=True):
    run: Path
    head: str
    state: Literal["trained", "up to date"]
    epochs: int
    best: Epoch
    fit: int  # videos
    choose: int
    skipped: list[Problem]


def plan_training(request: TrainRequest, store: Store) -> tuple[Settings, Roles, Recipe]:
    settings, plan = validate(request), plan_of(request.head)
    roles = assign_roles(store, plan, settings.views(plan), settings.holdout)
    return settings, roles, recipe_for(request.head, settings, store, roles)


def train(request: TrainRequest, force: bool = False) -> Trained:
    """Train, resume, or leave a fresh run alone. Only `force` replaces a finished run."""
    validate(request)
    store, folder = open_store(request.store, request.labels), request.folder
    settings, roles, recipe = plan_training(request, store)
    if not force and (record := _fresh_record(folder, recipe)):
        return _summary(folder, record, "up to date")
    with run_folder.training_in(folder):
        if not force and (record := _fresh_record(folder, recipe)):  # Another trainer finished it.
            return _summary(folder, record, "up to date")
        _announce(roles)
        return _summary(folder, _train(folder, recipe, settings, store, roles), "trained")


def _fresh_record(folder: Path, recipe: Recipe) -> RunRecord | None:
    record = run_folder.read_record(folder)
    if record and (reason := why_stale(folder, record, recipe)):
        raise PipelineError(
            f"{folder} holds a finished run that differs: {reason}. Pass --force to replace it, "
            "or --out to train elsewhere."
        )
    return record


def why_stale(folder: Path, record: RunRecord, recipe: Recipe) -> str | None:
    weights = run_folder.current(folder, run_folder.BEST)
    if not weights.is_file() or fingerprint(weights.read_bytes()) != record.weights:
        return f"{run_folder.BEST} is missing or damaged"
    return what_changed(record.recipe, recipe)


def _announce(roles: Roles) -> None:
    for problem in roles.skipped[:_SKIPPED_SHOWN]:
        log.warning("Skipping %s: %s.", problem.id, problem.reason)
    if len(roles.skipped) > _SKIPPED_SHOWN:
        log.warning("%d videos are skipped in all; run.json lists them.", len(roles.skipped))
    for notice in roles.notices:
        log.warning("%s", notice)
    choice = f"{len(roles.choose)} others choose" if roles.choose else "the last epoch is"
    log.info("Training on %d videos; %s the checkpoint.", len(roles.fit), choice)


def _train(
    folder: Path, recipe: Recipe, settings: Settings, store: Store, roles: Roles
) -> RunRecord:
    from safetensors.torch import save

    from heads.training.checkpoint import resume
    from heads.training.loop import Trainer

    trainer = Trainer(recipe, settings, store, roles)
    path = run_folder.inside(folder, run_folder.UNFINISHED) / _CHECKPOINT
    state = resume(path, recipe)
    with progress(f"Epochs of {recipe.head}", sum(trainer.phases.values())) as advance:
        advance(len(state.history))
        for _ in trainer.epochs(state):
            state.save(path)
            advance()
    best = save(state.best)
    record = RunRecord(
        store=run_folder.remembered(store.location, folder),
        labels=store.labels,
        weights=fingerprint(best),
        best_epoch=state.best_epoch,
        recipe=recipe,
        skipped=roles.skipped,
        history=state.history,
    )
    run_folder.publish(folder, record, best, save(state.last))
    return record


def _summary(folder: Path, record: RunRecord, state: Literal["trained", "up to date"]) -> Trained:
    roles = [video.role for video in record.recipe.videos]
    best = record.history[record.best_epoch - 1]
    counts = roles.count("fit"), roles.count("choose")
    return Trained(
        folder, record.recipe.head, state, len(record.history), best, *counts, record.skipped
    )
