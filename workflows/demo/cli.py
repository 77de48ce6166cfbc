"""The command `demo`."""

from pathlib import Path
from typing import Any

import click

from data.errors import PipelineError
from data.support.console import emit, json_option
from extract.cli import device_options


@click.command()
@click.option("--out", type=click.Path(path_type=Path), default="demo", help="The working folder.")
@click.option("--weights", default="imagenet", help="imagenet, kinetics400 or a file.")
@click.option("--clips-only", is_flag=True, help="Only draw the clips and write their labels.")
@device_options
@json_option
def demo(out: Path, weights: str, clips_only: bool, as_json: bool, **encoding: Any) -> None:
    """Draw clips, extract them, train a head, and score it on clips that it has not seen."""
    from workflows.demo.drawing import LABELS, draw_project

    project = draw_project(out, weights)
    if clips_only:
        labels = out / LABELS
        emit({"labels": str(labels)}, f"The clips and their counts are listed in {labels}", as_json)
        return

    from heads.evaluation import Task
    from heads.evaluation.summary import evaluation_text
    from workflows.project.stages import run

    for stage in run(project, **encoding).stages:
        if stage.error:
            raise PipelineError(stage.error)
    folder = out / "runs" / "htrm"
    result = Task.of(folder, None).result()
    emit(result, f"{evaluation_text(result)}\nThe report is {folder / 'report.html'}", as_json)
