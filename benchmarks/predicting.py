"""Time `predict` as a whole command, on a real clip that is enlarged and looped, and on poses.

    python benchmarks/predicting.py REAL_CLIP [--only PART]... [--mediapipe PYTHON] [--poses FOLDER]

Each command starts with an empty cache, except for the second count of one video. Commands that
are compared take turns, and the turn with the median time is shown.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import click
import numpy as np
from measuring import Cost, command, cost_table, enlarged, enter_scratch, uncached

_LANDMARKS = Path(__file__).absolute().with_name("landmarks.py")
_EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)
_TWO_HOURS = 2 * 3600 * 30  # frames
_PARTS = "start", "minute", "others", "hour"


def in_turns(commands: Mapping[str, Callable[[], Cost]], turns: int) -> dict[str, Cost]:
    costs = zip(*([run() for run in commands.values()] for _ in range(turns)), strict=True)
    medians = (sorted(own, key=lambda cost: cost.seconds)[turns // 2] for own in costs)
    return dict(zip(commands, medians, strict=True))


def start_up(short: Path) -> str:
    python = partial(uncached, "-c", program=sys.executable)
    commands = {
        "import torch": partial(python, "import torch"),
        "predict": partial(uncached, "predict", short),
        "pipeline.count": partial(python, f"import pipeline; pipeline.count('{short}')"),
    }
    return cost_table("4 s of 360p", in_turns(commands, 5))


def one_minute(minute: Path, mediapipe: Path | None) -> str:
    commands = {
        "predict --no-measures": partial(uncached, "predict", minute, "--no-measures"),
        "predict": partial(uncached, "predict", minute),
        "again, with a hint": partial(command, "predict", minute, "--first-cycle", "1s-2s"),
    }
    if mediapipe:
        commands["MediaPipe"] = partial(command, _LANDMARKS, ".", minute, program=str(mediapipe))
    costs = in_turns(commands, 3)
    lines = [cost_table("a minute of 720p", costs)]
    for name in ("predict --no-measures", "predict") if mediapipe else ():
        ratio = costs["MediaPipe"].seconds / costs[name].seconds
        lines.append(f"{name} is {ratio:.1f}x as fast as MediaPipe.")
    return "\n".join(lines)


def other_videos(clip: Path, minute: Path) -> str:
    costs = {
        "a minute of 720p, --encoder swin": uncached("predict", minute, "--encoder", "swin"),
        "20 s of 4K": uncached("predict", enlarged(clip, "4k.mp4", 3840, 2160, 20)),
    }
    return cost_table("other videos", costs)


def two_hours_of_poses(folder: Path) -> str:
    recordings = [np.load(path).astype(np.float32) for path in sorted(folder.glob("*.npy"))]
    sources = {"one recording, repeated": recordings[:1], "all recordings, joined": recordings}
    costs = {}
    for name, parts in sources.items():
        np.save("poses.npy", np.resize(np.concatenate(parts), (_TWO_HOURS, parts[0].shape[1])))
        costs[name] = uncached("predict", "poses.npy", "--fps", 30)
    return cost_table("two hours of poses", costs)


@click.command(help=__doc__)
@click.argument("clip", type=_EXISTING)
@click.option("--only", type=click.Choice(_PARTS), multiple=True, help="By default, all but hour.")
@click.option("--mediapipe", type=Path, help="A Python with mediapipe==0.10.21, to compare with.")
@click.option("--poses", type=_EXISTING, help="Also count this folder's .npy files, as two hours.")
def main(clip: Path, only: tuple[str, ...], mediapipe: Path | None, poses: Path | None) -> None:
    parts, mediapipe = only or _PARTS[:-1], mediapipe and mediapipe.absolute()
    with enter_scratch():
        short = enlarged(clip, "short.mp4", 640, 360, 4)
        minute = enlarged(clip, "minute.mp4", 1280, 720, 60)
        uncached("predict", short)  # This fetches the weights, and writes the bytecode.
        if "start" in parts:
            click.echo(start_up(short))
        if "minute" in parts:
            click.echo(one_minute(minute, mediapipe))
        if poses:
            click.echo(two_hours_of_poses(poses))
        if "others" in parts:
            click.echo(other_videos(clip, minute))
        if "hour" in parts:
            hour = enlarged(clip, "hour.mp4", 1920, 1080, 3600)
            click.echo(cost_table("an hour of 1080p", {"predict": uncached("predict", hour)}))


if __name__ == "__main__":
    main()
