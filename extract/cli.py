"""The commands `download` and `dataset`, and the options that choose an encoder."""

import click

from data import defaults
from data.support.console import emit, json_option, source_options, stacked

device_options = stacked(
    click.option(
        "--precision",
        type=click.Choice(defaults.PRECISIONS),
        default="auto",
        help="auto uses 16 bits for swin and light if the device supports them, and else fp32.",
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
    "The default is the store's or run's own, else light to count and swin to extract.",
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
@click.argument("encoders", metavar="[ENCODER]...", nargs=-1)
@click.option(
    "--weights",
    type=click.Choice(defaults.NAMED_WEIGHTS),
    help="Which of swin's weights. By default both.",
)
@json_option
def download(encoders: tuple[str, ...], weights: str | None, as_json: bool) -> None:
    """Fetch encoders' weights, for later use offline.

    ENCODER is light, swin, hf:REPO or timm:NAME. The default is light, which predict, live and
    review use. `names` fetches the model of --names and --action.
    """
    from extract.encoders.download import download

    result = download(encoders, weights)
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
