"""The demo's project: drawn clips, their manifest and a pipeline.yaml."""

from pathlib import Path

from data import defaults
from data.errors import PipelineError
from data.support.console import log
from workflows.demo.drawing import draw_dataset
from workflows.project.config import write_template

CLIPS = {"train": 24, "test": 9}
_OURS = ".made-by-pipeline-run"


def draw_project(folder: Path, weights: str) -> Path:
    """Return the project's file. One that an earlier demo left may have been edited, and stays."""
    config = folder / defaults.PROJECT
    if not (folder / _OURS).exists() and any(folder.glob("*")):
        raise PipelineError(f"{folder} holds other files. Name a new folder with --out.")
    (folder / _OURS).mkdir(parents=True, exist_ok=True)
    if config.exists():
        log.info("Going on with %s as it is, with the weights that it names.", config)
    else:
        log.info("Drawing %d clips in %s.", sum(CLIPS.values()), folder)
        write_template(config, draw_dataset(folder, CLIPS), weights)
    return config
