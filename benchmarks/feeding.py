"""Time how fast `extract` could feed a GPU: the whole command with an encoder that costs nothing.

    python benchmarks/feeding.py REAL_CLIP [--as-it-is]

The clip is enlarged and looped to 30 s of 720p, and copied. decord only fetches the same 64 frames,
on one core, and is credited with perfect scaling. It needs Linux, and 80 s on two cores.
"""

import os
import shutil
from pathlib import Path

import click
import decord
from measuring import command, enlarged, enter_scratch, seconds

from data.support.console import table
from data.views import UNIFORM_SAMPLES

_LONG_SECONDS = 80


def copied(clip: Path, copies: int) -> Path:
    """Fill a folder with an MP4 file. A padding box makes each a different video to the store."""
    shutil.rmtree(folder := Path("videos"), ignore_errors=True)
    folder.mkdir()
    for i in range(copies):
        (folder / f"{i}.mp4").write_bytes(clip.read_bytes() + b"\0\0\0\x0cfree" + i.to_bytes(4))
    return folder


def decord_seconds(clip: Path, **size: int) -> float:
    def fetch() -> None:
        video = decord.VideoReader(str(clip), num_threads=1, **size)
        video.get_batch([i * len(video) // UNIFORM_SAMPLES for i in range(UNIFORM_SAMPLES)])

    return min(seconds(fetch) for _ in range(2))


def install_free_encoder() -> None:
    (package := Path("plugins/free-1.dist-info").absolute()).mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: free\nVersion: 1\n")
    points = "[repcount_pipeline.encoders]\nfree = free_encoder:Free\n"
    (package / "entry_points.txt").write_text(points)
    paths = package.parent, Path(__file__).parent, os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, paths)))


def extraction_seconds(source: Path, plan: str) -> float:
    cost = command("extract", source, "--plan", plan, "--encoder", "free", "--device", "cpu")
    shutil.rmtree("features.zarr")
    return cost.seconds


@click.command(help=__doc__)
@click.argument("clip", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.option("--as-it-is", is_flag=True, help="Copy the clip itself, which is an MP4 file.")
@click.option("--copies", default=14, show_default=True, help="Videos for each core.")
def main(clip: Path, as_it_is: bool, copies: int) -> None:
    cores = sorted(os.sched_getaffinity(0))
    counts = sorted({len(cores), *(1 << power for power in range(len(cores).bit_length()))})
    with enter_scratch():
        install_free_encoder()
        long = enlarged(clip, "long.mp4", 1280, 720, _LONG_SECONDS)
        clip = clip if as_it_is else enlarged(clip, "clip.mp4", 1280, 720, 30)
        os.sched_setaffinity(0, cores[:1])
        whole, scaled = decord_seconds(clip), decord_seconds(clip, width=224, height=224)
        times = {}
        for count in counts:
            os.sched_setaffinity(0, cores[:count])
            each = extraction_seconds(copied(clip, copies * count), "htrm") / (copies * count)
            times[count] = each, extraction_seconds(long, "dense")
    click.echo(f"decord: {whole:.2f} s a video, or {scaled:.2f} s if it scales them to 224x224")
    rows = [
        (
            count,
            f"{each:.3f}",
            *(f"{other / count / each:.2f}x" for other in (whole, scaled)),
            f"{times[1][0] / count / each:.0%}",
            f"{alone:.1f} s",
        )
        for count, (each, alone) in times.items()
    ]
    header = ["cores", "s a video", "beside decord", "beside it scaling", "of linear"]
    click.echo(table([*header, f"one video of {_LONG_SECONDS} s, dense"], rows))


if __name__ == "__main__":
    main()
