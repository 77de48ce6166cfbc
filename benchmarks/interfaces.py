"""Time each way to count, and each output, on a small input and on a large one.

    python benchmarks/interfaces.py REAL_CLIP LABELS [--only WORD]...

LABELS is a source of at least 16 short videos with counts. Each row is a new process with an empty
cache, so its time includes the start-up. The small video is 4 s of 360p, and the large one is
20 s of 720p.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import click
from measuring import PIPELINE, cost_table, enlarged, enter_scratch, uncached

from data.sources.reading import read_source

_EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)

# The video is a loop of four seconds, so only those are decoded and kept.
_FRAMES = """
import itertools, av, pipeline
with av.open("{video}") as video:
    loop = [f.to_ndarray(format="rgb24") for f in itertools.islice(video.decode(video=0), 120)]
frames = loop * ({seconds} // 4)
"""
_ON_FRAMES = {
    "Counter.count, a list of frames": "pipeline.Counter().count(frames, fps=30)",
    "Counter.count, an iterator of frames": "pipeline.Counter().count(iter(frames), fps=30)",
    "push": "stream = pipeline.Counter().stream(30); [*map(stream.push, frames)]; stream.close()",
}
_SIGNAL = """
import numpy as np, pipeline
times = np.arange({seconds} * 100) / 100
noise = np.random.default_rng(0).normal(size=(len(times), 3))
pipeline.Counter().count(np.sin(5 * times)[:, None] + noise / 4, fps=100)
"""
_OPTIONS = [], ["--report"], ["--overlay"], ["--names"], ["--fps", "240"]

Row = tuple[str, list[object]]  # its name, and its program with the arguments


def on_video(size: str, video: Path, seconds: int) -> Iterator[Row]:
    for options in _OPTIONS:
        yield " ".join(["predict", *options]) + f", {size}", [PIPELINE, "predict", video, *options]
    yield f"live, {size}", [PIPELINE, "live", video]
    frames = _FRAMES.format(video=video, seconds=seconds)
    for name, call in _ON_FRAMES.items():
        yield f"{name}, {size}", [sys.executable, "-c", frames + call]


def on_signal(seconds: int) -> Row:
    name = f"Counter.count, {seconds} s of a signal at 100 Hz"
    return name, [sys.executable, "-c", _SIGNAL.format(seconds=seconds)]


def on_labels(source: Path, videos: int) -> Iterator[Row]:
    rows = [row for row in read_source(source).rows if row.path.exists() and row.count][:videos]
    manifest = Path(f"{videos}.csv")
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([("video", "count"), *((row.path, row.count) for row in rows)])
    summary = ["--summary", f"summary-{videos}.csv"]
    yield f"predict --summary, {videos} videos", [PIPELINE, "predict", manifest, *summary]
    yield f"teach, {videos} videos", [PIPELINE, "teach", manifest, "--out", f"taught-{videos}"]


@click.command(help=__doc__)
@click.argument("clip", type=_EXISTING)
@click.argument("labels", type=_EXISTING)
@click.option("--only", metavar="WORD", multiple=True, help="Time the rows whose name holds it.")
def main(clip: Path, labels: Path, only: tuple[str, ...]) -> None:
    with enter_scratch():
        small = enlarged(clip, "small.mp4", 640, 360, 4)
        large = enlarged(clip, "large.mp4", 1280, 720, 20)
        uncached("predict", small)  # This fetches the weights, and writes the bytecode.
        rows = [
            *on_video("small", small, 4),
            *on_video("large", large, 20),
            *map(on_signal, (20, 600)),
            *on_labels(labels, 2),
            *on_labels(labels, 16),
        ]
        rows = [row for row in rows if not only or any(word in row[0] for word in only)]
        costs = {}
        for name, (program, *arguments) in rows:
            costs[name] = uncached(*arguments, program=str(program))
            click.echo(f"{name}: {costs[name].seconds:.1f} s", err=True)
    click.echo(cost_table("work", costs))


if __name__ == "__main__":
    main()
