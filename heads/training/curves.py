"""Sending a training's curves to TensorBoard, W&B or MLflow, through mmengine's backends."""

import logging
import os
import pkgutil
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from data.errors import PipelineError
from data.support.console import log
from heads.runs.folder import CURVES, inside
from heads.runs.records import Epoch, Recipe, RunRecord

_PROJECT = "repcount-pipeline"


def clear(run: Path) -> None:
    """Curves are always drawn from the first epoch, so older ones would only be in the way."""
    shutil.rmtree(inside(run, CURVES), ignore_errors=True)


def draw_finished(services: Sequence[str], run: Path, record: RunRecord) -> None:
    clear(run)
    for fold, history in enumerate([record.history, *(fold.history for fold in record.folds)]):
        with drawing(services, run, fold, record.recipe) as draw:
            for epoch in history:
                draw(epoch)


@contextmanager
def drawing(
    services: Sequence[str], run: Path, fold: int, recipe: Recipe
) -> Iterator[Callable[[Epoch], None]]:
    """Yield a function that adds an epoch. If a service fails later, training goes on."""
    part = [f"fold-{fold}"] if fold else []
    folder = Path(run, CURVES, *part)
    name = "/".join([*run.parts[-2 if "=" in run.name else -1 :], *part])  # with its sweep's
    settings = {"head": recipe.head, **recipe.settings}
    backends: dict[str, Any] = {}

    def add(epoch: Epoch) -> None:
        values = {"loss": epoch.loss, "choose/mae": epoch.mae, "choose/obo": epoch.obo}
        known = {key: value for key, value in values.items() if value is not None}
        for service, backend in list(backends.items()):
            try:
                backend.add_scalars(known | {"epoch": epoch.epoch}, epoch.epoch)
            except Exception as error:
                log.warning("No more curves go to %s: %s", service, error)
                del backends[service]

    with ExitStack() as stack:
        for service in dict.fromkeys(services):
            try:
                backends[service], end = _STARTS[service](str(folder), name, settings)
            except Exception as error:
                is_absent = isinstance(error, ImportError)
                remedy = f"Install the '{service}' extra" if is_absent else "See to its settings"
                raise PipelineError(
                    f"Curves cannot go to {service} ({error}). {remedy}, or leave out --curves."
                ) from error
            stack.callback(_finish, service, end)
        yield add


def _finish(service: str, end: Callable[[], object]) -> None:
    try:
        with redirect_stdout(sys.stderr):  # MLflow prints its links.
            end()
    except Exception as error:
        log.warning("The curves in %s may be incomplete: %s", service, error)


Started = tuple[Any, Callable[[], object]]


def _backend(name: str, folder: str, **options: Any) -> Any:
    return pkgutil.resolve_name(f"mmengine.visualization:{name}VisBackend")(folder, **options)


def _tensorboard(folder: str, name: str, settings: dict[str, Any]) -> Started:
    backend = _backend("Tensorboard", folder)
    backend.experiment.add_text("settings", "\n".join(f"- {k}: {v}" for k, v in settings.items()))
    return backend, backend.close


# mmengine's own `add_config` and `close` would upload code and files, so neither is called below.
def _wandb(folder: str, name: str, settings: dict[str, Any]) -> Started:
    run = {"project": os.environ.get("WANDB_PROJECT", _PROJECT), "name": name, "config": settings}
    backend = _backend("Wandb", folder, init_kwargs=run, define_metric_cfg=[_BY_EPOCH])
    return backend, backend.experiment.finish


def _mlflow(folder: str, name: str, settings: dict[str, Any]) -> Started:
    import mlflow
    from mmengine.logging import MMLogger

    MMLogger.get_current_instance().setLevel(logging.ERROR)  # It would warn among the results.
    backend = _backend(
        "MLflow",
        folder,
        exp_name=os.environ.get("MLFLOW_EXPERIMENT_NAME", _PROJECT),
        run_name=name,
        params=settings,
        tracking_uri=mlflow.get_tracking_uri(),
    )
    return backend, backend.experiment.end_run


_BY_EPOCH = {"name": "*", "step_metric": "epoch"}
_STARTS = {"tensorboard": _tensorboard, "wandb": _wandb, "mlflow": _mlflow}
