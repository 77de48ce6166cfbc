"""Train a run, or resume its training."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, cast

import msgspec

from data.errors import PipelineError
from data.records import Problem
from data.store.store import Store, open_store
from data.support.console import log
from heads.catalog import plan_of
from heads.evaluation.metrics import Score, score
from heads.exemplars.records import Rule
from heads.inputs.folds import assign_folds
from heads.inputs.splits import Roles, assign_roles
from heads.recipes import DenseSettings
from heads.request import TrainRequest
from heads.runs import folder as run_folder
from heads.runs.records import (
    Epoch,
    Fold,
    LeftOut,
    Recipe,
    RunRecord,
    coarse_grid_notes,
    fingerprint,
    proposed_cycle_notes,
    recipe_for,
    what_changed,
)
from heads.settings import Settings, validate
from heads.training import curves
from heads.training.job import EXEMPLAR_HEAD, TrainingJob, train_all

_SKIPPED_SHOWN = 10


class Trained(msgspec.Struct, frozen=True):
    run: Path
    head: str
    state: Literal["trained", "up to date"]
    epochs: int
    best: Epoch  # Epoch 0 is the starting weights.
    train: int = msgspec.field(name="fit")  # the number of training videos
    validation: int = msgspec.field(name="choose")
    skipped: list[Problem]
    folds: list[Epoch] = []  # the best epoch of each fold
    exemplars: list[Rule] = []
    # Each training video is left out in turn. There are no scores where the network saw them all.
    left_out: list[LeftOut] = []
    before: Score | None = None
    after: Score | None = None


def plan_training(request: TrainRequest, store: Store) -> tuple[Settings, Roles, Recipe]:
    settings, plan = validate(request), plan_of(request.head)
    asked = store, plan, settings.views(plan), settings.holdout
    fewest = cast(DenseSettings, settings).min_validation if request.head == EXEMPLAR_HEAD else 0
    if settings.folds:
        roles = assign_folds(*asked, settings.folds, fewest)
    else:
        roles = assign_roles(*asked, fewest)
    return settings, roles, recipe_for(request.head, settings, store, roles)


def train(
    request: TrainRequest,
    force: bool = False,
    by_project: bool = False,
    after_epoch: Callable[[], None] = lambda: None,
    names_store: bool = True,
) -> Trained:
    """Train, resume, or leave a fresh run alone.

    Only `force` replaces a finished run, except that a project may replace one that a project made,
    and that the dense head may be taught again. A temporary store is not named in the record.
    """
    validate(request)
    store, folder = open_store(request.store, request.labels), request.folder
    settings, roles, recipe = plan_training(request, store)
    if not force and (record := _fresh_record(folder, recipe, by_project)):
        if request.curves:
            curves.draw_finished(request.curves, folder, record)
        return _summary(folder, record, "up to date")
    with run_folder.training_in(folder):
        # Another trainer may have finished since.
        if not force and (record := _fresh_record(folder, recipe, by_project)):
            return _summary(folder, record, "up to date")
        _warn(recipe, roles)
        job = TrainingJob(request, recipe, settings, store, roles, after_epoch)
        record, weights = train_all(job)
        location = run_folder.portable_location(store.location, folder) if names_store else ""
        record = msgspec.structs.replace(record, store=location, by_project=by_project)
        run_folder.publish(folder, record, weights)
        return _summary(folder, record, "trained")


def _fresh_record(folder: Path, recipe: Recipe, by_project: bool) -> RunRecord | None:
    record = run_folder.read_record(folder)
    if record is None or not (reason := why_stale(folder, record, recipe)):
        return record
    if not by_project and _is_taught_again(record, recipe):
        return None
    if not by_project:
        raise PipelineError(
            f"{folder} holds a finished run that differs: {reason}. Pass --force to replace it, "
            "or --out to train elsewhere."
        )
    if not record.by_project:
        raise PipelineError(
            f"{folder} holds a run that was trained by hand and differs: {reason}. Move it, or "
            "pass --force to replace it."
        )
    return None


def _is_taught_again(old: RunRecord, new: Recipe) -> bool:
    """Whether a dense run only gets more or newer labels, or has no trained weights to lose."""
    if old.by_project or {old.recipe.head, new.head} != {EXEMPLAR_HEAD}:
        return False
    shared = {one.content for one in old.recipe.videos} & {one.content for one in new.videos}
    same_but_labels = msgspec.structs.replace(old.recipe, videos=new.videos)
    is_continued = bool(shared and old.left_out) and not what_changed(same_but_labels, new)
    return is_continued or not (old.best_epoch or any(fold.best_epoch for fold in old.folds))


def why_stale(folder: Path, record: RunRecord, recipe: Recipe) -> str | None:
    for fold, checksum in enumerate([record.weights, *(fold.weights for fold in record.folds)]):
        weights = run_folder.current(folder, run_folder.weights_name(fold))
        if not weights.is_file() or fingerprint(weights.read_bytes()) != checksum:
            return f"{weights.name} is missing or damaged"
    if recipe.head == EXEMPLAR_HEAD and not record.left_out:
        return "it was made before runs kept exemplars"
    return what_changed(record.recipe, recipe)


def _warn(recipe: Recipe, roles: Roles) -> None:
    for problem in roles.skipped[:_SKIPPED_SHOWN]:
        log.warning("Skipping %s: %s.", problem.id, problem.reason)
    if len(roles.skipped) > _SKIPPED_SHOWN:
        log.warning("%d videos are skipped in all; run.json lists them.", len(roles.skipped))
    for notice in (*roles.notices, *coarse_grid_notes(recipe), *proposed_cycle_notes(recipe)):
        log.warning("%s", notice)


def _summary(folder: Path, record: RunRecord, state: Literal["trained", "up to date"]) -> Trained:
    roles = [video.role for video in record.recipe.videos]
    counts = roles.count("fit"), roles.count("choose")
    head, epochs, folds = record.recipe.head, len(record.history), [*map(_best_epoch, record.folds)]
    facts = folder, head, state, epochs, _best_epoch(record), *counts, record.skipped, folds
    if record.best_epoch or not record.left_out:
        return Trained(*facts, record.exemplars)
    truths, *answers = zip(*((v.labelled, v.before, v.after) for v in record.left_out), strict=True)
    before, after = (score(truths, counted) for counted in answers)
    return Trained(*facts, record.exemplars, record.left_out, before, after)


def _best_epoch(training: RunRecord | Fold) -> Epoch:
    return next(
        e for e in (training.start, *training.history) if e and e.epoch == training.best_epoch
    )
