"""Fit the classifiers of `heads/scenes/`: `python -m recipes.scenes DATASETS WORK`."""

from pathlib import Path

import click
import torch
from safetensors.numpy import save_file

from heads.scenes.classifiers import WEIGHTS
from recipes.datasets import real_clips
from recipes.scenes.cuts import cut_examples
from recipes.scenes.perceptron import fit_classifier
from recipes.scenes.subjects import cell_examples, cluster_examples, known_windows
from recipes.scenes.videos import known_videos


@click.command()
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default=WEIGHTS, help="The file to write.")
def main(datasets: Path, work: Path, out: Path) -> None:
    """Make the videos that WORK lacks, and replace the package's classifiers."""
    videos = known_videos(real_clips(datasets), work)
    torch.set_num_threads(1)
    windows = list(known_windows(videos))
    cells = fit_classifier(cell_examples(windows), units=24, ridge=1e-4)
    fitted = {
        "cells": cells,
        "clusters": fit_classifier(cluster_examples(windows, cells), units=16, ridge=2e-3),
        "cuts": fit_classifier(cut_examples(videos), units=2, ridge=1e-4),
    }
    parts = {name: classifier._asdict().items() for name, classifier in fitted.items()}
    save_file({f"{name}.{part}": one for name in parts for part, one in parts[name]}, out)
    click.echo(f"{out} is fitted to {len(videos)} videos.")


if __name__ == "__main__":
    main()
