"""Bringing a run up to date."""

from pathlib import Path
from typing import Literal

import msgspec

from data.errors import PipelineError
from data.records import Problem
from data.store.store import Store, open_store
from data.support.console import log, progress
from data.support.words import counted
from heads.catalog import package_of, plan_of
from heads.request import TrainRequest
from heads.runs import folder as run_folder
from heads.runs.records import (
    Epoch,
    Recipe,
    RunRecord,
    coarseness,
    fingerprint,
    recipe_for,
    what_changed,
)
from heads.settings import Settings, guards_start, validate
from heads.splits import Roles, assign_roles

_CHECKPOINT = "checkpoint.safetensors"
_SKIPPED_SHOWN = 10


class Trained(msgspec.Struct, frozen=True):
    run: Path
    head: str
    state: Literal["trained", "up to date"]
    epochs: int
    best: Epoch  # Epoch 0 is the starting weights.
    fit: int  # videos
    choose: int
    skipped: list[Problem]


def plan_training(request: TrainRequest, store: Store) -> tuple[Settings, Roles, Recipe]:
    settings, plan = validate(request), plan_of(request.head)
    roles = assign_roles(store, plan, settings.views(plan), settings.holdout)
    return settings, roles, recipe_for(request.head, settings, store, roles)


def train(request: TrainRequest, force: bool = False, by_project: bool = False) -> Trained:
    """Train, resume, or leave a fresh run alone.

    Only `force` replaces a finished run, except that a project may replace one that a project made.
    """
    validate(request)
    store, folder = open_store(request.store, request.labels), request.folder
    settings, roles, recipe = plan_training(request, store)
    if not force and (record := _fresh_record(folder, recipe, by_project)):
        return _summary(folder, record, "up to date")
    with run_folder.training_in(folder):
        # Another trainer may have finished since.
        if not force and (record := _fresh_record(folder, recipe, by_project)):
            return _summary(folder, record, "up to date")
        _announce(recipe, settings, roles)
        record = _train(folder, recipe, settings, store, roles, by_project)
        return _summary(folder, record, "trained")


def _fresh_record(folder: Path, recipe: Recipe, by_project: bool) -> RunRecord | None:
    record = run_folder.read_record(folder)
    if record is None or not (reason := why_stale(folder, record, recipe)):
        return record
    if not by_project:
        raise PipelineError(
            f"{folder} holds a finished run that differs: {reason}. Pass --force to replace it, "
            "or --out to train elsewhere."
        )
    if not run_folder.is_made_by_project(folder, record):
        raise PipelineError(
            f"{folder} holds a run that was trained by hand and differs: {reason}. Move it, or "
            "pass --force to replace it."
        )
    return None


def why_stale(folder: Path, record: RunRecord, recipe: Recipe) -> str | None:
    weights = run_folder.current(folder, run_folder.BEST)
    if not weights.is_file() or fingerprint(weights.read_bytes()) != record.weights:
        return f"{run_folder.BEST} is missing or damaged"
    return what_changed(record.recipe, recipe)


def _announce(recipe: Recipe, settings: Settings, roles: Roles) -> None:
    for problem in roles.skipped[:_SKIPPED_SHOWN]:
        log.warning("Skipping %s: %s.", problem.id, problem.reason)
    if len(roles.skipped) > _SKIPPED_SHOWN:
        log.warning("%d videos are skipped in all; run.json lists them.", len(roles.skipped))
    for notice in (*roles.notices, *coarseness(recipe)):
        log.warning("%s", notice)
    if roles.choose:
        choice = f"the checkpoint is chosen on {counted(len(roles.choose), 'other')}"
    elif guards_start(recipe.head, settings):
        choice = "none can be held out, so the starting weights are kept"
    else:
        choice = "the last epoch is the checkpoint"
    log.info("Training on %s; %s.", counted(len(roles.fit), "video"), choice)


def _train(
    folder: Path, recipe: Recipe, settings: Settings, store: Store, roles: Roles, by_project: bool
) -> RunRecord:
    from safetensors.torch import save

    from heads.training.checkpoint import resume
    from heads.training.loop import Trainer

    trainer = Trainer(recipe, settings, store, roles, scratch=folder)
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
        start=trainer.start,
        package=package_of(recipe.head),
        by_project=by_project,
    )
    run_folder.publish(folder, record, best, save(state.last))
    return record


def _summary(folder: Path, record: RunRecord, state: Literal["trained", "up to date"]) -> Trained:
    roles = [video.role for video in record.recipe.videos]
    best = next(e for e in (record.start, *record.history) if e and e.epoch == record.best_epoch)
    counts = roles.count("fit"), roles.count("choose")
    return Trained(
        folder, record.recipe.head, state, len(record.history), best, *counts, record.skipped
    )
