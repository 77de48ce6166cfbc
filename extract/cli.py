"""The commands that open videos."""

import re
from typing import Any

import click

from data import defaults
from data.support.console import (
    emit,
    json_option,
    labels_option,
    plan_option,
    prune_option,
    replace_option,
    source_options,
    stacked,
    store_option,
)


def _parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write I/N, with I from 0 to N - 1, such as 0/4.")
    return int(match[1]), int(match[2])


device_options = stacked(
    click.option(
        "--precision",
        type=click.Choice(defaults.PRECISIONS),
        default="auto",
        help="auto is the fastest within tolerance.",
    ),
    click.option(
        "--device",
        metavar="D",
        help="cpu, cuda:0 or cuda:0,cuda:1. By default every GPU, else the CPU.",
    ),
)
encoder_option = click.option(
    "--encoder",
    metavar="E",
    help="swin, light, hf:REPO, timm:NAME, mmaction2:NAME or a plug-in's name. "
    "By default that of the store or run; for a new store, swin.",
)
encoder_options = stacked(
    click.option(
        "--weights",
        metavar="kinetics400|imagenet|FILE",
        help="By default those of the store or run; for a new store of swin, kinetics400.",
    ),
    device_options,
)
ray_option = click.option("--ray", metavar="ADDRESS", help="Encode on this Ray cluster.")


@click.command()
@click.argument("source")
@store_option
@plan_option(defaults.DEFAULT_PLANS)
@click.option(
    "--grid",
    type=click.IntRange(1),
    help="Pool to N x N. By default the store's own, else the encoder's (3 for dense).",
)
@encoder_option
@encoder_options
@click.option(
    "--engine",
    type=click.Choice(defaults.ENGINES),
    default="tuned",
    help="For swin, mmaction2 is the slow reference.",
)
@source_options
@labels_option
@replace_option
@prune_option
@click.option("--split", metavar="S", help="Only this split.")
@click.option("--limit", type=click.IntRange(1), help="Only the first N videos.")
@click.option("--skip-missing", is_flag=True, help="Do not fail on videos that are not there.")
@click.option("--shard", metavar="I/N", callback=_parse_shard, help="Only part I of N, from 0.")
@ray_option
@json_option
def extract(as_json: bool, **options: Any) -> None:
    """Encode videos into a feature store.

    SOURCE is a video, a folder of videos, a manifest or a benchmark's folder. Only what is new or
    changed is computed.
    """
    from extract import extraction

    result = extraction.extract(extraction.ExtractRequest(**options))
    emit(result, result.describe(), as_json, failed=bool(result.failed))


@click.group()
def dataset() -> None:
    """Look at a dataset before extracting it."""


@dataset.command()
@click.argument("source")
@source_options
@click.option("--skip-missing", is_flag=True, help="Do not list videos that are not there.")
@json_option
def check(
    source: str,
    videos: str | None,
    first_cycles: str | None,
    fps: float | None,
    skip_missing: bool,
    as_json: bool,
) -> None:
    """Show splits, counts, missing videos and suspect labels."""
    from data.checking import check_dataset
    from data.sources.reading import read_source
    from extract.video.probe import probe

    result = check_dataset(
        read_source(source, videos, first_cycles).with_fps(fps), probe, skip_missing
    )
    emit(result, result.describe(), as_json, failed=not result.usable)
