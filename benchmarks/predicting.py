"""Time `predict` as a whole command, on a real clip that is enlarged and looped.

python benchmarks/predicting.py REAL_CLIP [--hour | --mediapipe PYTHON]

Each command starts with an empty cache, but for the second look. PYTHON has
mediapipe==0.10.21, whose pose model is then timed in turns with `predict`.
"""

import os
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import click
from measuring import PIPELINE, Cost, command, enlarged, enter_scratch

from data.support.console import table

_LANDMARKS = Path(__file__).absolute().with_name("landmarks.py")


def first_look(*arguments: object, program: str = PIPELINE) -> Cost:
    os.environ["PIPELINE_CACHE"] = mkdtemp(dir=Path.cwd())
    return command(*arguments, program=program)


def beside_mediapipe(minute: Path, python: str) -> str:
    commands = {
        "MediaPipe's pose model": partial(command, _LANDMARKS, ".", minute, program=python),
        "predict": partial(first_look, "predict", minute),
        "predict --no-measures": partial(first_look, "predict", minute, "--no-measures"),
    }
    turns = [[run().seconds for run in commands.values()] for _ in range(3)]
    medians = [median(seconds) for seconds in zip(*turns, strict=True)]
    rows = [
        (name, f"{seconds:.2f}", f"{medians[0] / seconds:.1f}x")
        for name, seconds in zip(commands, medians, strict=True)
    ]
    return table(["a minute of 720p", "seconds", "as fast"], rows)


@click.command(help=__doc__)
@click.argument("clip", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--hour", is_flag=True, help="Count an hour of 1080p instead.")
@click.option("--mediapipe", metavar="PYTHON", help="Time a minute beside MediaPipe instead.")
def main(clip: Path, hour: bool, mediapipe: str | None) -> None:
    python = mediapipe and str(Path(mediapipe).absolute())
    with enter_scratch():
        if python:
            click.echo(beside_mediapipe(enlarged(clip, "minute.mp4", 1280, 720, 60), python))
            return
        if hour:
            long = enlarged(clip, "hour.mp4", 1920, 1080, 3600)
            costs = {"an hour of 1080p": (3600, first_look("predict", long))}
        else:
            minute = enlarged(clip, "minute.mp4", 1280, 720, 60)
            short = enlarged(clip, "short.mp4", 640, 360, 4)
            large = enlarged(clip, "4k.mp4", 3840, 2160, 20)
            from_python = f"import pipeline; pipeline.count('{short}')"
            costs = {
                "a minute of 720p": (60, first_look("predict", minute)),
                "a second look, with a hint": (
                    60,
                    command("predict", minute, "--first-cycle", "1s-2s"),
                ),
                "the same minute, --encoder swin": (
                    60,
                    first_look("predict", minute, "--encoder", "swin"),
                ),
                "4 s of 360p": (4, first_look("predict", short)),
                "the same, --report --overlay": (
                    4,
                    first_look("predict", short, "--report", "--overlay"),
                ),
                "the same, pipeline.count": (
                    4,
                    first_look("-c", from_python, program=sys.executable),
                ),
                "20 s of 4K": (20, first_look("predict", large)),
            }
    rows = [
        (name, *cost.cells(), f"{plays / cost.seconds:.1f}x")
        for name, (plays, cost) in costs.items()
    ]
    click.echo(table(["video", "seconds", "peak MB", "as fast as it plays"], rows))


if __name__ == "__main__":
    main()
