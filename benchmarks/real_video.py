"""Run configs/results/real-video.yaml on real clips, so that no row has seen what it scores.

    python benchmarks/real_video.py DATASETS WORK NETWORKS

The shipped weights were trained on these clips. So the study takes the UCFRep and QUVA clips of
one of the corpus's folds, and runs a copy of the package in which `builtin` is the network that
was kept from that fold. NETWORKS is the folder that `python -m recipes train` wrote.
Whatever is finished in WORK is not done again.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from data.sources.content import content_hash
from data.sources.positions import format_ranges
from data.support.console import show_notices
from data.support.outputs import as_csv
from heads.dense.network import SHIPPED_WEIGHTS
from heads.evaluation.builtin import BUILTIN_VIDEOS, list_videos
from recipes.datasets import FOLDS, Clip, group_of, real_clips
from recipes.networks import require_trained_on, weights_file

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / "configs/results/real-video.yaml"
_COLUMNS = "video", "group", "count", "start", "end", "cycles", "first_cycle"


def write_manifest(path: Path, clips: Sequence[Clip]) -> None:
    rows: list[Sequence[object]] = [_COLUMNS]
    for row in (clip.row for clip in clips):
        marked = format_ranges([row.first_cycle] if row.first_cycle else [])
        labels = row.count, row.start, row.end, format_ranges(row.cycles), marked
        rows.append([os.path.relpath(row.path, path.parent), group_of(row), *labels])
    path.write_text(as_csv(rows))


def copy_package(work: Path, network: Path, trained_on: Sequence[Clip]) -> Path:
    copy = work / "package"
    weights, listed = (copy / path.relative_to(ROOT) for path in (SHIPPED_WEIGHTS, BUILTIN_VIDEOS))
    content = network.read_bytes()
    if not weights.exists() or weights.read_bytes() != content:
        for run in work.glob("runs/dense-*"):  # They started from other weights.
            shutil.rmtree(run)
    shutil.rmtree(copy, ignore_errors=True)
    for package in ("data", "extract", "heads", "workflows"):
        shutil.copytree(ROOT / package, copy / package)
    weights.write_bytes(content)
    list_videos(listed, (content_hash(clip.row.path) for clip in trained_on))
    shutil.copy(ROOT / "pipeline.py", copy)
    return copy


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("networks", type=click.Path(exists=True, path_type=Path))
@click.option("--fold", type=click.IntRange(0, FOLDS - 1), default=0, help="The corpus's.")
@click.option("--config", type=click.Path(exists=True, path_type=Path), default=CONFIG)
@click.option("--limit", type=click.IntRange(1), help="Take only so many clips, for a trial.")
def main(
    datasets: Path, work: Path, networks: Path, fold: int, config: Path, limit: int | None
) -> None:
    show_notices()
    work.mkdir(parents=True, exist_ok=True)
    clips = real_clips(datasets)
    require_trained_on(networks, clips)
    chosen = [
        clip for clip in clips if clip.fold == fold and clip.source.name in {"UCFRep", "QUVA"}
    ]
    write_manifest(work / "clips.csv", chosen[:limit])
    shutil.copy(config, work / CONFIG.name)
    others = [clip for clip in clips if clip.fold != fold and clip.is_trained_on]
    copy = copy_package(work.resolve(), weights_file(networks, fold), others)
    command = [sys.executable, str(copy / "pipeline.py"), "run", CONFIG.name, "--keep-going"]
    # Any process that it starts must import the copy too.
    sys.exit(subprocess.call(command, cwd=work, env=os.environ | {"PYTHONPATH": str(copy)}))


if __name__ == "__main__":
    main()
