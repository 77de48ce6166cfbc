"""The steps that make the weights of `builtin`: `python -m recipes STEP`. See README.md."""

from pathlib import Path
from typing import Any

import click
import torch

from data.support.console import stacked
from data.support.program import Program
from heads.dense.network import PeriodNetwork
from recipes import networks
from recipes.datasets import FOLDS, real_clips
from recipes.features import ENCODERS, made_features, real_features, refilmed_features
from recipes.footage.making import DRAWN
from recipes.training.loop import PRETRAINING, train_networks

_PATH, _EXISTING = click.Path(path_type=Path), click.Path(exists=True, path_type=Path)
_material = stacked(
    click.argument("datasets", type=_EXISTING),
    click.argument("work", type=_PATH),
    click.option(
        "--encoder", "encoders", type=click.Choice(ENCODERS), multiple=True, default=[*ENCODERS]
    ),
    click.option("--drawn", type=click.IntRange(0), default=DRAWN, help="Drawn videos to make."),
)


@click.group(cls=Program, context_settings={"show_default": True})
def main() -> None:
    """Make the weights of builtin. Each step can be interrupted, and run again."""


@main.command()
@click.argument("out", type=_PATH)
@click.option("--updates", type=click.IntRange(1), default=7000)
@click.option("--seed", default=0)
def pretrain(out: Path, updates: int, seed: int) -> None:
    """Train starting weights on generated trajectories alone, into the file OUT."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    checkpoint = out.with_name(f"{out.stem}-{seed}-{updates}.checkpoint")
    trained = train_networks(
        {None: PeriodNetwork()}, [], {}, PRETRAINING, updates, seed, checkpoint
    )
    networks.save_network(trained[None], out)
    checkpoint.unlink()


@main.command()
@_material
def features(datasets: Path, work: Path, encoders: tuple[str, ...], drawn: int) -> None:
    """Make the footage, and extract the features that WORK does not have yet."""
    clips = real_clips(datasets)
    real, made = real_features(clips, work, encoders), made_features(clips, work, encoders, drawn)
    others = len(made) + sum(map(len, refilmed_features(clips, work)))
    click.echo(f"{work} has the features of {len(real)} real and {others} made recordings.")


@main.command()
@_material
@click.argument("out", metavar="NETWORKS", type=_PATH)
@click.option("--updates", type=click.IntRange(1), default=1800)
@click.option("--seed", default=0)
@click.option("--continues", type=_EXISTING, help="Start the network on all folds from these.")
@click.option("--fold", "only_fold", type=click.IntRange(0, FOLDS - 1), help="Try one fold alone.")
@click.option("--start", type=_EXISTING, default=networks.START, show_default=False)
def train(datasets: Path, work: Path, out: Path, **options: Any) -> None:
    """Train a network for each fold, and one on all folds, into the folder NETWORKS."""
    networks.train(real_clips(datasets), work, out, **options)
    click.echo(f"Score them with: python benchmarks/counting.py {datasets} {out}")


@main.command()
@click.argument("datasets", type=_EXISTING)
@click.argument("folder", metavar="NETWORKS", type=_EXISTING)
def ship(datasets: Path, folder: Path) -> None:
    """Replace the package's weights with the network that was trained on all folds."""
    networks.ship(folder, real_clips(datasets))


if __name__ == "__main__":
    main()
