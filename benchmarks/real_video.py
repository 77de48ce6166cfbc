"""Prepare the study of the papers' heads on real video, which docs/results.md reports.

\b
    python benchmarks/real_video.py DATASETS WORK
    pipeline run WORK/real-video.yaml
    pipeline run WORK/real-video-encoders.yaml --precision bf16

It writes manifests into WORK, and copies the two projects there. The training clips are the
model-labelled `wild` clips. The test clips are the samples of UCFRep, QUVA and Countix, and no
group is on both sides. Each command goes on where it stopped, and an edited project is kept.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

import pipeline
from data.prediction import Prediction
from data.sources.positions import Seconds, format_ranges
from data.sources.rows import Dataset, Row
from data.support import files
from data.support.console import show_notices
from data.support.outputs import as_csv
from extract.extraction import ExtractRequest, extract
from heads.inputs.splits import shuffled
from recipes.datasets import WILD, Clip, real_clips

PROJECTS = Path(__file__).resolve().parents[1] / "configs/results"
TEST_SOURCES = "UCFRep", "QUVA", "Countix"
SIZES = 32, 128  # of the smaller training sets
_COLUMNS = "video", "split", "group", "action", "count", "start", "end", "cycles", "first_cycle"


def split_clips(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Return the training clips, in a random order of their groups, and the test clips.

    Clips that count 0 are left out. They have no first cycle, and every head gets the same clips.
    """
    test = [clip for clip in clips if clip.source.name in TEST_SOURCES]
    wild = [clip for clip in clips if clip.source == WILD and clip.is_trained_on and clip.count]
    groups = shuffled({clip.group for clip in wild} - {clip.group for clip in test}, "study")
    return [clip for group in groups for clip in wild if clip.group == group], test


def count_with_builtin(clips: Sequence[Clip], store: Path) -> dict[str, Prediction]:
    """The built-in counter's predictions, by id. It is shown no label."""
    unlabelled = Dataset("wild", [Row(clip.row.id, clip.row.path) for clip in clips])
    if failed := extract(ExtractRequest(unlabelled, store, ["dense"], encoder="light")).failed:
        raise click.ClickException(f"{failed[0].id}: {failed[0].reason}")
    return {one.id: one for one in pipeline.predict(store=store, measures=False).predictions}


def training_row(clip: Clip, counted: Prediction) -> Row:
    """Add the counter's cycles if its count equals the label. Otherwise add only a first cycle."""
    if counted.count == clip.count:
        cycles = tuple((Seconds(one.start), Seconds(one.end)) for one in counted.repetitions)
        return replace(clip.row, split="train", group=clip.group, cycles=cycles)
    start, end, cycles_in_range = clip.ranges()[0]
    first_cycle = Seconds(start), Seconds(min(end, start + (end - start) / cycles_in_range))
    return replace(clip.row, split="train", group=clip.group, first_cycle=first_cycle)


def scored_row(clip: Clip) -> Row:
    return replace(clip.row, split="test", group=clip.group)


def write_manifests(work: Path, manifests: Mapping[str, Sequence[Row]]) -> None:
    for name, rows in manifests.items():
        table: list[Sequence[object]] = [_COLUMNS]
        for row in rows:
            marked = format_ranges([row.first_cycle] if row.first_cycle else [])
            labels = row.count, row.start, row.end, format_ranges(row.cycles), marked
            table.append(
                [os.path.relpath(row.path, work), row.split, row.group, row.action, *labels]
            )
        files.write_whole(work / f"{name}.csv", as_csv(table).encode())


@click.command(help=__doc__)
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
def main(datasets: Path, work: Path) -> None:
    show_notices()
    work.mkdir(parents=True, exist_ok=True)
    training_clips, test_clips = split_clips(real_clips(datasets))
    counted = count_with_builtin(training_clips, work / "builtin.zarr")
    training = [training_row(clip, counted[clip.row.id]) for clip in training_clips]
    test = [scored_row(clip) for clip in test_clips]
    manifests = {"all": training + test} | {f"train-{n}": training[:n] + test for n in SIZES}
    manifests["small"] = training[: min(SIZES)] + test[::2]  # for slow encoders
    for name in TEST_SOURCES:
        manifests[name.lower()] = [scored_row(c) for c in test_clips if c.source.name == name]
    write_manifests(work, manifests)
    for project in PROJECTS.glob("real-video*.yaml"):
        if not (work / project.name).exists():
            shutil.copy(project, work)
    with_cycles = sum(bool(row.cycles) for row in training)
    click.echo(
        f"{len(training)} training clips, {with_cycles} with cycles; {len(test)} test clips."
    )


if __name__ == "__main__":
    main()
