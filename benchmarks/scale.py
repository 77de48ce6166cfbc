"""Time the commands that have nothing to encode, on 1,000 and on 10,000 videos.

    python benchmarks/scale.py

The videos are tiny files, labelled with 15 cycles each, as RepCount-A's are on average. Their
entries are written without the encoder, since none of the timed commands reads features.
"""

from pathlib import Path

import av
import click
import numpy as np
from measuring import Cost, command, enter_scratch

from data.defaults import PLANS
from data.filling.filling import find_gap
from data.records import Kind
from data.sources.reading import read_source
from data.store.store import Store
from data.support.console import table
from data.support.parallel import in_parallel
from data.timeline import Timeline
from extract.encoders.kinds import PREPROCESSING

FRAMES = 150
CONFIG = """
datasets: {all: {source: labels.csv, store: features}}
stores: {features: {weights: imagenet}}
runs: {htrm: {dataset: all, settings: {epochs: 1}}}
"""
COMMANDS = (["status"], ["run"], ["extract", "labels.csv", "--plan", "htrm"], ["store", "info"])


def build(videos: int) -> None:
    with av.open("one.mp4", "w") as output:
        stream = output.add_stream("libx264", 30, width=16, height=16)
        for _ in range(FRAMES):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        output.mux(stream.encode())
    Path("videos").mkdir()
    clip, lines = Path("one.mp4").read_bytes(), ["video,split,count,cycles"]
    cycles = " ".join(f"{start}-{start + 10}" for start in range(0, FRAMES, 10))
    for i in range(videos):
        Path(f"videos/{i}.mp4").write_bytes(clip + b"\0\0\0\x0cfree" + i.to_bytes(4))
        lines.append(f"videos/{i}.mp4,{(['train'] * 6 + ['val', 'test'])[i % 8]},15,{cycles}")
    Path("labels.csv").write_text("\n".join(lines))
    Path("pipeline.yaml").write_text(CONFIG)

    store, dataset, grids = (
        Store("features.zarr"),
        read_source("labels.csv"),
        dict.fromkeys(PLANS["htrm"], 1),
    )
    store.prepare(Kind("generated", PREPROCESSING, 4, "imagenet"), grids)
    gap = find_gap(
        store, dataset, dataset.rows, ["htrm"], grids, lambda _: Timeline.constant(FRAMES, 30), {}
    )
    store.label(gap.rows)
    features = np.random.default_rng(0).normal(size=(64, 1, 1, 4)).astype(np.float16)
    entries = (entry for job in gap.jobs for entry in job.entries)
    list(in_parallel(lambda e: store.write(e.video, e.view, e.cut, features, {}), entries, 8))
    command("run")


@click.command(help=__doc__)
def main() -> None:
    costs: list[list[Cost]] = []
    for videos in (1_000, 10_000):
        with enter_scratch():
            build(videos)
            tries = [[command(*line) for _ in range(3)] for line in COMMANDS]
            costs.append([sorted(three, key=lambda cost: cost.seconds)[1] for three in tries])
    rows = [
        (" ".join(line), *small.cells(), *large.cells(), f"{large.seconds / small.seconds:.1f}x")
        for line, small, large in zip(COMMANDS, *costs, strict=True)
    ]
    click.echo(table(["command", "1,000: s", "MB", "10,000: s", "MB", "growth"], rows))


if __name__ == "__main__":
    main()
