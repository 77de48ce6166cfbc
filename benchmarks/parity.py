"""Measure how far the encoder's features lie from mmaction2's in fp32, on real videos.

    python benchmarks/parity.py FOLDER_OF_REAL_VIDEOS

Each video gives a quarter of its windows at each scale of the plan `htrm`.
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
@click.option("--weights", default="imagenet", show_default=True)
def main(source: str, videos: int, weights: str) -> None:
    cpu, tensors = torch.device("cpu"), load_weights(weights)
    clips = [[s[::4].clone() for s in htrm_windows(p)] for p in spread_videos(source, videos)]
    exact = ReferenceSwin(tensors, cpu, torch.float32)
    pairs = [(windows, run_model(exact, windows, 1)) for windows in clips]
    rows = []
    for precision in dict.fromkeys(["fp32", fastest_precision(cpu)]):
        model = VideoSwin(tensors, cpu, DTYPES[precision])
        found = [errors(run_model(model, windows, 2), truth) for windows, truth in pairs]
        for name, summary in (("median", np.median), ("worst", np.max)):
            rows.append([precision, name, *(f"{error:.2g}" for error in summary(found, 0))])
    click.echo(f"Relative L2 error on {len(clips)} videos")
    click.echo(table(["precision", "video", "scale 1", "scale 4", "scale 8"], rows))


if __name__ == "__main__":
    main()
