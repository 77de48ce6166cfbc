"""Time the commands that have nothing to encode, on 1,000 and on 10,000 videos.

    python benchmarks/scale.py

The videos are tiny files, labelled with 15 cycles each, as RepCount-A's are on average. Their
entries are written without the encoder, since none of the timed commands reads features.
"""

from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path

import av
import click
import numpy as np
from measuring import Cost, command, enter_scratch

from data.records import FeatureSpec
from data.support.console import table
from data.sync.jobs import Job, JobResult
from data.sync.request import SyncRequest
from data.sync.sync import Sync
from data.timeline import Timeline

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

    features = np.random.default_rng(0).normal(size=(64, 1, 1, 4)).astype(np.float16)

    def encode(jobs: list[Job], _: object) -> Generator[JobResult, None, None]:
        return (JobResult(job, [features] * len(job.entries)) for job in jobs)

    start = nullcontext((FeatureSpec("generated", "none", 4, "imagenet"), encode))
    sync = Sync(SyncRequest("labels.csv", plans=["htrm"], grid=1))
    sync.run(lambda _: Timeline.constant(FRAMES, 30), lambda _: start)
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
