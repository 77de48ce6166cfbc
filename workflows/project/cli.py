"""The commands `init`, `status` and `run`."""

from pathlib import Path
from typing import Any

import click

from data import defaults
from data.support.console import curves_option, emit, json_option
from extract.cli import device_options, ray_option

_config_argument = click.argument("config", default=defaults.PROJECT)


@click.command()
@click.argument("source", default="labels.csv")
@click.option("--videos", type=Path, metavar="DIR", help="The videos' folder, as for extract.")
@click.option("--weights", metavar="kinetics400|imagenet|FILE", help="The store's weights.")
@click.option("--encoder", help="The store's encoder, as for extract.")
@json_option
def init(
    source: str, videos: Path | None, weights: str | None, encoder: str | None, as_json: bool
) -> None:
    """Write a commented pipeline.yaml for SOURCE."""
    from workflows.project.template import write_template

    write_template(Path(defaults.PROJECT), Path(source), weights, encoder, videos)
    text = f"Wrote {defaults.PROJECT}. Edit it, then type 'pipeline run'."
    emit({"config": defaults.PROJECT}, text, as_json)


@click.command()
@_config_argument
@json_option
def status(config: str, as_json: bool) -> None:
    """Say which stages of a pipeline.yaml are out of date, and why."""
    from workflows.project import stages

    result = stages.status(config)
    emit(result, result.describe(), as_json)


@click.command()
@_config_argument
@click.option("--dry-run", is_flag=True, help="Only say what would run, and what it needs.")
@click.option("--force", is_flag=True, help="Train, score and report again, even if up to date.")
@click.option("--keep-going", is_flag=True, help="After a failure, do what does not depend on it.")
@click.option("--allow-outside", is_flag=True, help="Let it write outside the file's own folder.")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Runs to train at once. By default one for each GPU, or else for each core.",
)
@curves_option
@device_options
@ray_option
@json_option
def run(config: str, as_json: bool, **options: Any) -> None:
    """Extract, train, evaluate and report whatever is out of date in a pipeline.yaml."""
    from workflows.project import stages

    result = stages.run(config, **options)
    emit(result, result.describe(), as_json, failed=result.failed)
