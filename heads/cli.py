"""The commands of stage two. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Any

import click

from data.defaults import TABLE_FORMATS
from data.errors import PipelineError
from data.support.console import (
    curves_option,
    emit,
    json_option,
    labels_option,
    store_option,
)
from heads.catalog import HEADS

run_argument = click.argument("run", required=False)
scored_store_option = click.option("--store", help="The store to score.  [default: the run's own]")
split_option = click.option("--split", help="A split, or 'all'.  [default: test, else val]")


@click.command()
@store_option
@click.option("--head", metavar="NAME", default="htrm", help=f"{', '.join(HEADS)}, or a plug-in's.")
@click.option(
    "--out", type=click.Path(path_type=Path), help="The run's folder.  [default: runs/HEAD]"
)
@click.option(
    "--stem",
    type=click.Choice(["light", "paper"]),
    help="The head's first layers.  [default: light]",
)
@click.option("--preset", help="'paper' for its paper's stem and schedule, or 'overfit'.")
@labels_option
@click.option("--config", type=click.Path(path_type=Path), help="A YAML file of settings.")
@click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True, help="Change one setting.")
@click.option("--epochs", type=int, help="[default: the head's own schedule]")
@click.option("--folds", type=int, metavar="K", help="Cross-validate over all videos, by group.")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--device", help="cpu, cuda or cuda:N.  [default: cuda where there is one]")
@click.option("--force", is_flag=True, help="Replace a finished run, once the new one is done.")
@curves_option
@json_option
def train(
    store: str,
    head: str,
    out: Path | None,
    preset: str | None,
    labels: str | None,
    config: Path | None,
    pairs: tuple[str, ...],
    force: bool,
    curves: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Train a head on a store's features, or resume an interrupted training."""
    from heads import training
    from heads.request import TrainRequest
    from heads.settings import read_settings
    from heads.training.summary import training_text

    chosen = {name: value for name, value in options.items() if value is not None}
    settings = read_settings(config, pairs) | chosen
    request = TrainRequest(store, head, out, labels, preset, settings, curves)
    result = training.train(request, force)
    emit(result, training_text(result), as_json)


@click.command()
@run_argument
@scored_store_option
@split_option
@labels_option
@click.option("--hints", is_flag=True, help="Give the dense head the labelled first cycles.")
@json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Score RUN: a run's folder or 'builtin', by default the latest run."""
    from heads import evaluation
    from heads.evaluation.summary import evaluation_text

    result = evaluation.evaluate(**options)
    emit(result, evaluation_text(result), as_json)


@click.command()
@click.argument("runs", nargs=-1, required=True)
@scored_store_option
@split_option
@labels_option
@click.option("--format", "form", type=click.Choice(TABLE_FORMATS), default="text")
@click.option("--by-action", is_flag=True, help="Give a row for each action and run.")
@json_option
def compare(
    runs: tuple[str, ...], form: str, by_action: bool, as_json: bool, **options: Any
) -> None:
    """Score runs, folders of runs and 'builtin' in one table, each against the first."""
    from heads import evaluation
    from heads.comparisons import comparison_text

    result = evaluation.compare(runs, **options)
    if by_action and not result.actions:
        raise PipelineError(
            "No scored video has an action. Add the column 'action' to the manifest, and extract "
            "again."
        )
    emit(result, comparison_text(result, form, by_action), as_json)


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--store", help="The store to take a video from.  [default: the run's own]")
@labels_option
@click.option("--device", default="auto", help="cpu, cuda or cuda:N.")
@json_option
def cost(as_json: bool, **options: Any) -> None:
    """Give the parameters, operations and latency of runs, or folders of runs."""
    from heads.report import cost

    result = cost.cost(**options)
    emit(result, result.describe(), as_json)
