"""Measure how far the encoder's features lie from mmaction2's in fp32, on real videos.

    python benchmarks/parity.py FOLDER_OF_REAL_VIDEOS

The limits hold over a whole view, which `--every 1` measures. Fewer windows are quicker, and
their worst error is higher.
"""

import click
import numpy as np
import torch
from measuring import errors, htrm_windows, run_model, spread_videos

from data.support.console import table
from extract.encoders.swin.model import VideoSwin
from extract.encoders.swin.reference import ReferenceSwin
from extract.encoders.swin.weights import load_weights
from extract.engine.lanes import DTYPES, fastest_precision


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True))
@click.option("--videos", default=26, show_default=True)
@click.option("--every", default=4, show_default=True, help="Take one window in this many.")
@click.option("--weights", default="imagenet", show_default=True)
def main(source: str, videos: int, every: int, weights: str) -> None:
    cpu, tensors = torch.device("cpu"), load_weights(weights)
    exact = ReferenceSwin(tensors, cpu, torch.float32)
    models = {
        name: VideoSwin(tensors, cpu, DTYPES[name]) for name in ("fp32", fastest_precision(cpu))
    }
    found: dict[str, list[list[float]]] = {name: [] for name in models}
    paths = spread_videos(source, videos)
    for path in paths:
        windows = [scale[::every] for scale in htrm_windows(path)]
        truth = run_model(exact, windows, 1)
        for name, model in models.items():
            found[name].append(errors(run_model(model, windows, 2), truth))
    rows = [
        [precision, name, *(f"{error:.2g}" for error in summary(by_video, 0))]
        for precision, by_video in found.items()
        for name, summary in (("median", np.median), ("worst", np.max))
    ]
    click.echo(f"Relative L2 error on {len(paths)} videos, one window in {every}")
    click.echo(table(["precision", "video", "scale 1", "scale 4", "scale 8"], rows))


if __name__ == "__main__":
    main()
