"""Measure the encoder's relative L2 error on real videos, at each scale of the plan `htrm`.

    python benchmarks/parity.py FOLDER_OF_REAL_VIDEOS

fp32 is compared with mmaction2 in fp32, which is slow, on some of each video's windows. The
default precision is compared with that fp32 over whole views, as `extract` stores them: its limit
holds for a view, and a single window can pass it.
"""

from collections import defaultdict

import click
import numpy as np
import torch
from measuring import errors, htrm_windows, run_encoder, run_model, spread_videos

from data.support.console import table
from extract.encoders.choice import Choice
from extract.encoders.swin.encoder import Swin
from extract.encoders.swin.reference import ReferenceSwin
from extract.engine.runner import EncoderRunner, fastest_precision

CPU = torch.device("cpu")


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True))
@click.option("--videos", default=26, show_default=True)
@click.option("--every", default=16, show_default=True, help="mmaction2 takes 1 window in so many.")
@click.option("--weights", default="imagenet", show_default=True)
def main(source: str, videos: int, every: int, weights: str) -> None:
    encoder, default = Swin(Choice("swin", weights)), fastest_precision(CPU)
    reference = ReferenceSwin(encoder.tensors, CPU, torch.float32)
    exact, paths = encoder.network(CPU, torch.float32), spread_videos(source, videos)
    found = defaultdict(list)
    for path in paths:
        windows = htrm_windows(path)
        some = [scale[every // 2 :: every] for scale in windows]
        ours, theirs = (run_model(model, some, 1) for model in (exact, reference))
        found["fp32", f"mmaction2, 1 window in {every}"].append(errors(ours, theirs))
        if default != "fp32":
            views = []
            for precision in (default, "fp32"):
                with EncoderRunner(encoder, "cpu", precision) as runner:
                    views.append([view.float() for view in run_encoder(runner, windows)])
            found[default, "fp32, whole views"].append(errors(*views))
    rows = [
        [*compared, name, *(f"{error:.2g}" for error in summary(by_video, 0))]
        for compared, by_video in found.items()
        for name, summary in (("median", np.median), ("worst", np.max))
    ]
    click.echo(f"Relative L2 error on {len(paths)} videos")
    click.echo(table(["precision", "against", "video", "scale 1", "scale 4", "scale 8"], rows))


if __name__ == "__main__":
    main()
