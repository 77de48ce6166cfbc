"""The `pipeline` command, and the public Python names.

Each name is imported when it is first used, so that `pipeline --help` starts quickly.
"""

# ruff: noqa: E402
from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

for _package in ("data", "extract", "heads", "workflows"):
    _found = getattr(find_spec(_package), "origin", None)
    if _found and Path(_found).resolve().parent.parent != Path(__file__).resolve().parent:
        raise ImportError(
            f"{_found} hides repcount-pipeline's own package '{_package}'. Rename it, or work "
            "from another folder."
        )

from data import cli as data_cli
from data.support.program import Program
from extract import cli as extract_cli
from heads import cli as heads_cli
from workflows import cli
from workflows.demo import cli as demo_cli
from workflows.project import cli as project_cli
from workflows.review.cli import review
from workflows.streaming import cli as live_cli

if TYPE_CHECKING:
    from data.errors import PipelineError as PipelineError
    from data.prediction import Prediction as Prediction
    from workflows.counter import Counter as Counter
    from workflows.counter import count as count
    from workflows.counter import predict as predict
    from workflows.project.stages import run as run
    from workflows.project.stages import status as status
    from workflows.streaming.live import live as live
    from workflows.teaching import teach as teach


_PUBLIC = {
    "Counter": "workflows.counter",
    "count": "workflows.counter",
    "predict": "workflows.counter",
    "live": "workflows.streaming.live",
    "teach": "workflows.teaching",
    "run": "workflows.project.stages",
    "status": "workflows.project.stages",
    "Prediction": "data.prediction",
    "PipelineError": "data.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'pipeline' has no attribute '{name}'")
    return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_PUBLIC]


@click.group(
    cls=Program, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="repcount-pipeline")
def main() -> None:
    """Count repeated actions in video.

    \b
    For a count:    pipeline predict workout.mp4
    To label:       pipeline review videos/
    To teach it:    pipeline teach videos.labels.csv
    To train:       pipeline extract labels.csv, then pipeline train
    To look around: pipeline demo
    """


for _command in (
    *(cli.predict, cli.teach, cli.extract, live_cli.live, review),
    *(extract_cli.download, extract_cli.dataset, data_cli.store),
    *(heads_cli.train, heads_cli.evaluate, heads_cli.compare, cli.report, heads_cli.cost),
    *(project_cli.init, project_cli.status, project_cli.run, demo_cli.demo),
):
    main.add_command(_command)


if __name__ == "__main__":
    main()
