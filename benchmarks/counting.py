"""Cross-validate `pipeline predict`: the accuracy figures in docs/counting.md.

    python benchmarks/counting.py DATASETS NETWORKS

NETWORKS is a folder that `python -m recipes train` wrote. Each clip is counted by
`pipeline.Counter`, with sets and subjects, and with a network that saw neither the clip's group
nor any footage made from it. Features are kept in the user's cache, as they are for `predict`.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from data.errors import PipelineError
from data.prediction import Prediction
from data.sources.rows import Dataset
from data.support.console import show_notices, table
from data.support.outputs import as_csv
from heads.evaluation.metrics import best_constant, intervals, score
from heads.evaluation.summary import interval, pair
from pipeline import Counter
from recipes.datasets import FOLDS, ROPE, SOURCES, WILD, Clip, real_clips
from recipes.footage.making import make_footage
from recipes.networks import Candidate, require_trained_on, weights_file

BANDS = 0, 0.5, 0.7, 0.8, 0.9, 1.001  # of confidence
CONFIDENT = 0.8
NEAR = 0.08  # of the label

Counters = dict[int | None, Counter]  # by the fold that each did not see
Rows = Iterator[Sequence[object]]


class Result(NamedTuple):
    clip: Clip
    prediction: Prediction

    @property
    def is_right(self) -> bool:
        return abs(self.prediction.count - self.clip.count) <= 1


def count_clips(
    counters: Counters, clips: Sequence[Clip], hinted: bool = False, repeats: bool = False
) -> list[Result]:
    """The counter is shown no label, except the first cycle if `hinted` is set."""
    results = {}
    for fold, counter in counters.items():
        rows = []
        for number, clip in enumerate(clips):
            if fold != (None if clip.is_test else clip.fold):
                continue
            hint = first_cycle(clip) if hinted else None
            if clip.source.is_poses:
                poses = np.load(clip.row.path).astype(float)
                # A row of zeros means that nobody was detected. A file of only those counts 0.
                poses[~poses.any(1) & poses.any()] = np.nan
                options = {"first_cycle": hint, "repeats": repeats}
                results[number] = counter.count(poses, clip.row.fps, **options)
            else:
                labels = {"count": None, "cycles": (), "sets": (), "first_cycle": hint}
                rows.append(replace(clip.row, id=str(number), **labels))
        if rows:
            counted = counter.predict(Dataset("clips", rows), repeats=repeats)
            for problem in counted.failed:
                raise PipelineError(f"{clips[int(problem.id)].row.id}: {problem.reason}")
            results |= {int(one.id): one for one in counted.predictions}
    return [Result(clip, results[number]) for number, clip in enumerate(clips)]


def first_cycle(clip: Clip) -> Any:
    return clip.row.first_cycle or next((c for c in clip.row.cycles if c[0] != c[1]), None)


def counted_videos(results: Sequence[Result]) -> list[Result]:
    """The videos in which something repeats, without the test clips."""
    return [r for r in results if r.clip.count and not (r.clip.source.is_poses or r.clip.is_test)]


def scored(results: Sequence[Result]) -> str:
    truths, counts = [r.clip.count for r in results], [r.prediction.count for r in results]
    return pair(score(truths, counts)) if results else "-"


def tally(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def accuracy(results: Sequence[Result]) -> Rows:
    yield "Clips", "Number", "MAE / OBO", "Exact", "95%: MAE", "95%: OBO", "Best constant"
    repeating, pooled = [r for r in results if r.clip.count], counted_videos(results)
    wild = [result for result in pooled if result.clip.source == WILD]
    groups = {
        source.name: [r for r in repeating if r.clip.source == source and not r.clip.is_test]
        for source in SOURCES
    } | {
        "All videos but Wild": [r for r in pooled if r.clip.source != WILD],
        "Wild, with one repetition": [r for r in wild if r.clip.count == 1],
        "Wild, with more": [r for r in wild if r.clip.count > 1],
        "Test clips": [r for r in repeating if r.clip.is_test],
    }
    for name, group in groups.items():
        if group:
            truths, counts = [r.clip.count for r in group], [r.prediction.count for r in group]
            exact = f"{np.mean(np.equal(truths, counts)):.0%}"
            bounds = map(interval, intervals(truths, counts))
            constant = pair(score(truths, [best_constant(truths)] * len(truths)))
            yield name, len(group), scored(group), exact, *bounds, constant


def false_counts(results: Sequence[Result]) -> Rows:
    yield "Clips", "Counted"
    idle = [result for result in results if not result.clip.count]
    for name, group in itertools.groupby(idle, lambda result: result.clip.source.name):
        yield name, tally([result.prediction.count > 0 for result in group])


def alternatives(results: Sequence[Result]) -> Rows:
    yield "Videos", "Have an alternative", f"Count or alternative within one or {NEAR:.0%}"
    videos = counted_videos(results)
    groups = {
        "Within one": [result for result in videos if result.is_right],
        "Further off": [result for result in videos if not result.is_right],
        ROPE.name: [result for result in videos if result.clip.source == ROPE],
    }
    for name, group in groups.items():
        offered = [[one.count for one in (found, *found.alternatives)] for _, found in group]
        near = [
            min(abs(count - clip.count) for count in counts) <= max(1, NEAR * clip.count)
            for (clip, _), counts in zip(group, offered, strict=True)
        ]
        yield name, tally([len(counts) > 1 for counts in offered]), tally(near)


def reliability(results: Sequence[Result]) -> Rows:
    yield "Confidence", "Mean", "Within one", "Share", "Videos alone"
    for low, high in [*itertools.pairwise(BANDS), (CONFIDENT, BANDS[-1])]:
        if band := [result for result in results if low <= result.prediction.confidence < high]:
            right = [result.is_right for result in band]
            mean = np.mean([result.prediction.confidence for result in band])
            videos = tally([r.is_right for r in band if not r.clip.source.is_poses])
            figures = f"{mean:.2f}", tally(right), f"{np.mean(right):.2f}", videos
            yield f"{low:.1f} to {high:.1f}", *figures


def boundaries(results: Sequence[Result]) -> Rows:
    """The distance from each labelled start and end to the nearest that was found."""
    yield "Clips", "Boundaries", "Median, s", "Median, cycles", "Within a quarter cycle"
    labelled = [result for result in results if result.clip.row.cycles]
    for name, group in itertools.groupby(labelled, lambda result: result.clip.source.name):
        gaps, lengths = [], []
        for clip, prediction in group:
            found = np.ravel([(one.start, one.end) for one in prediction.repetitions])
            gaps.append(np.abs(clip.cycles().reshape(-1, 1) - found).min(1, initial=np.inf))
            lengths.append(np.diff(clip.cycles()).repeat(2))
        seconds = np.concatenate(gaps)
        cycles = seconds / np.maximum(np.concatenate(lengths), 1e-6)
        figures = *np.median([seconds, cycles], 1), np.mean(cycles <= 0.25)
        yield name, len(seconds), *(f"{figure:.2f}" for figure in figures)


def with_help(counters: Counters, results: Sequence[Result]) -> Rows:
    yield "Given", "Videos", "Without", "With"
    videos = counted_videos(results)
    marked = [result for result in videos if first_cycle(result.clip)]
    for name, group, hinted in (("--repeats", videos, False), ("--first-cycle", marked, True)):
        helped = count_clips(counters, [result.clip for result in group], hinted, repeats=True)
        yield name, len(group), scored(group), scored(helped)


def idle_footage(counters: Counters, clips: Sequence[Clip], work: Path) -> Rows:
    """Stills, pans, zooms and single movements, made from the real clips."""
    yield ("Counted",)
    idle = [made for made in make_footage(clips, work / "footage", 0) if made.path.stem == "idle"]
    yield (tally([counters[made.fold].count(made.path).count > 0 for made in idle]),)


def write_counts(path: Path, results: Sequence[Result]) -> None:
    rows = [("source", "video", "fold", "label", "count", "confidence", "alternatives")]
    for clip, found in results:
        others = " ".join(str(one.count) for one in found.alternatives)
        names = clip.source.name, clip.row.id, "test" if clip.is_test else clip.fold
        rows.append((*names, clip.count, found.count, found.confidence, others))
    path.write_text(as_csv(rows))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("networks", type=click.Path(exists=True, path_type=Path))
@click.option("--source", "sources", type=click.Choice([s.name for s in SOURCES]), multiple=True)
@click.option("--fold", "folds", type=click.IntRange(0, FOLDS - 1), multiple=True)
@click.option("--test", is_flag=True, help="Also count the test clips. Choose nothing by them.")
@click.option("--encoder", help="As for predict.")
@click.option("--with-help", "helped", is_flag=True, help="Also try --repeats and --first-cycle.")
@click.option("--footage", type=click.Path(path_type=Path), help="Also count WORK's idle footage.")
@click.option("--csv", type=click.Path(path_type=Path), help="Write each clip's count here.")
def main(
    datasets: Path,
    networks: Path,
    sources: tuple[str, ...],
    folds: tuple[int, ...],
    test: bool,
    encoder: str | None,
    helped: bool,
    footage: Path | None,
    csv: Path | None,
) -> None:
    show_notices()
    clips = real_clips(datasets)
    if (only_fold := require_trained_on(networks, clips).only_fold) is not None:
        if test or footage or set(folds) - {only_fold}:
            raise click.UsageError(f"{networks} is a trial, which can count only fold {only_fold}.")
        folds = (only_fold,)
    counters = {
        fold: Counter(Candidate(weights_file(networks, fold)), encoder=encoder)
        for fold in (*range(FOLDS), None)
    }
    chosen = [clip for clip in clips if clip.source.name in sources or not sources]
    chosen = [c for c in chosen if (test if c.is_test else c.fold in folds or not folds)]
    results = count_clips(counters, chosen)
    if csv:
        write_counts(csv, results)
    tables = {
        "Accuracy": accuracy(results),
        "Clips in which nothing repeats": false_counts(results),
        "Alternatives": alternatives(results),
        "Reliability": reliability(results),
        "Boundaries": boundaries(results),
    }
    if helped:
        tables["With help"] = with_help(counters, results)
    if footage:
        tables["Made footage in which nothing repeats"] = idle_footage(counters, clips, footage)
    for title, rows in tables.items():
        click.echo(f"\n{title}\n{table(list(map(str, next(rows))), rows)}")


if __name__ == "__main__":
    main()
