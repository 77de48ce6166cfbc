"""Train every head of the papers on one store, and score it there and on another.

    python benchmarks/real_heads.py ucf.zarr quva.zarr

Both hold the plans `htrm` and `fca`. docs/results.md says how they are made.
"""

import tempfile
from pathlib import Path

import click

from data.support.console import show_notices
from heads.catalog import PAPER_HEADS
from heads.evaluation import compare
from heads.request import TrainRequest
from heads.settings import read_settings
from heads.summaries import comparison_text
from heads.training import train


@click.command(help=__doc__)
@click.argument("store")
@click.argument("others", nargs=-1)
@click.option("--head", "heads", type=click.Choice(PAPER_HEADS), multiple=True, default=PAPER_HEADS)
@click.option("--seeds", default=3, show_default=True)
@click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True)
@click.option("--work", type=click.Path(path_type=Path), help="Keep the runs here.")
def main(
    store: str,
    others: tuple[str, ...],
    heads: tuple[str, ...],
    seeds: int,
    pairs: tuple[str, ...],
    work: Path | None,
) -> None:
    show_notices()
    settings = read_settings(None, pairs)
    with tempfile.TemporaryDirectory() as temporary:
        folder = work or Path(temporary)
        requests = [
            TrainRequest(store, head, folder / f"{head}-{seed}", settings=settings | {"seed": seed})
            for head in heads
            for seed in range(seeds)
        ]
        runs = [train(request).run for request in requests]
        for scored in (store, *others):
            click.echo(comparison_text(compare(runs, scored)) + "\n")


if __name__ == "__main__":
    main()
