"""Cross-validate the training of `builtin`: the accuracy figures in docs/counting.md.

    python benchmarks/counting.py DATASETS WORK

Each clip is counted by a network that saw neither its group nor any footage made from it, and
its confidence is calibrated on the other folds. WORK is shared with rebuild.py, and keeps the
footage, the features and the networks, so only the first run makes them.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from data.support.console import show_notices, table
from heads.base import Count
from heads.dense.head import count_of, count_repetitions
from heads.dense.network import PeriodNetwork
from heads.evaluation.metrics import best_constant, intervals, score
from heads.evaluation.summary import interval, pair
from recipes.datasets import (
    FITNESS_POSES,
    FOLDS,
    NOTHING,
    REPCOUNT_POSES,
    ROPE,
    SEALED_FOLD,
    VIDEOS,
)
from recipes.features import ENCODINGS, LIGHT, POSES, Real, made_features, real_features
from recipes.networks import UPDATES, calibration_from, read, trained_networks

BANDS = 0, 0.5, 0.7, 0.8, 0.9, 1.001  # of confidence
CONFIDENT = 0.8
NEAR = 0.08  # of the label

Networks = dict[int | str, PeriodNetwork]
Rows = Iterator[Sequence[object]]


class Result(NamedTuple):
    item: Real
    count: Count

    @property
    def truth(self) -> int:
        return int(self.item.sample.count)

    @property
    def is_right(self) -> bool:
        return abs(self.count.whole - self.truth) <= 1


def cross_validated(networks: Networks, items: Sequence[Real]) -> list[Result]:
    hypotheses = [read(networks[item.clip.fold], item) for item in items]
    calibrations = []
    for fold in range(FOLDS):
        others = [
            (item, hypothesis)
            for item, hypothesis in zip(items, hypotheses, strict=True)
            if item.clip.fold != fold and item.encoding in (LIGHT, POSES)
        ]
        calibrations.append(calibration_from(*zip(*others, strict=True)))
    return [
        Result(item, count_of(hypothesis, item.sample.edges, calibrations[item.clip.fold]))
        for item, hypothesis in zip(items, hypotheses, strict=True)
    ]


def of(results: Sequence[Result], *datasets: str) -> list[Result]:
    return [result for result in results if result.item.clip.dataset in datasets]


def counted_videos(results: Sequence[Result]) -> list[Result]:
    return [result for result in of(results, *VIDEOS) if result.truth]


def scored(results: Sequence[Result]) -> str:
    return pair(score([r.truth for r in results], [r.count.whole for r in results]))


def tally(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)}"


def falsely_counted(results: Sequence[Result]) -> str:
    return tally([result.count.whole > 0 for result in of(results, NOTHING)])


def accuracy(results: Sequence[Result]) -> Rows:
    yield "Clips", "Number", "MAE / OBO", "95%: MAE", "95%: OBO", "Best constant"
    pooled = counted_videos(results)
    groups = {name: of(results, name) for name in VIDEOS if name != NOTHING} | {
        "All counted videos": pooled,
        "  in the design folds": [r for r in pooled if r.item.clip.fold != SEALED_FOLD],
        "  in the sealed fold": [r for r in pooled if r.item.clip.fold == SEALED_FOLD],
        REPCOUNT_POSES: of(results, REPCOUNT_POSES),
        FITNESS_POSES: of(results, FITNESS_POSES),
    }
    for name, group in groups.items():
        truths = [result.truth for result in group]
        bounds = map(interval, intervals(truths, [result.count.whole for result in group]))
        constant = pair(score(truths, [best_constant(truths)] * len(truths)))
        yield name, len(group), scored(group), *bounds, constant


def with_help(networks: Networks, results: Sequence[Result]) -> Rows:
    yield "Given", "Videos", "Without", "With"
    videos = counted_videos(results)
    marked = [result for result in videos if result.item.sample.first_cycle]
    for name, group, hinted in (("--repeats", videos, False), ("--first-cycle", marked, True)):
        answers = [read(networks[r.item.clip.fold], r.item, hinted, True).count for r in group]
        yield name, len(group), scored(group), pair(score([r.truth for r in group], answers))


def alternatives(results: Sequence[Result]) -> Rows:
    yield "Videos", "Have an alternative", f"Count or alternative within one or {NEAR:.0%}"
    videos = counted_videos(results)
    groups = {
        "Within one": [result for result in videos if result.is_right],
        "Further off": [result for result in videos if not result.is_right],
        ROPE: of(results, ROPE),
    }
    for name, group in groups.items():
        offered = [[r.count.whole, *(one.count for one in r.count.alternatives)] for r in group]
        near = [
            min(abs(count - result.truth) for count in counts) <= max(1, NEAR * result.truth)
            for result, counts in zip(group, offered, strict=True)
        ]
        yield name, tally([len(counts) > 1 for counts in offered]), tally(near)


def speed_rope(results: Sequence[Result]) -> Rows:
    yield "Clip", "Label", "Count", "Alternatives"
    for result in of(results, ROPE):
        others = " ".join(str(one.count) for one in result.count.alternatives)
        yield result.item.clip.row.path.stem, result.truth, result.count.whole, others


def reliability(results: Sequence[Result]) -> Rows:
    yield "Confidence", "Mean", "Within one", "Share", "Videos alone"
    for low, high in [*itertools.pairwise(BANDS), (CONFIDENT, BANDS[-1])]:
        if band := [result for result in results if low <= result.count.confidence < high]:
            right = [result.is_right for result in band]
            mean = np.mean([result.count.confidence for result in band])
            videos = tally([result.is_right for result in of(band, *VIDEOS)])
            yield (
                f"{low:.1f} to {high:.1f}",
                f"{mean:.2f}",
                tally(right),
                f"{np.mean(right):.2f}",
                videos,
            )


def encoders(results: Sequence[Result]) -> Rows:
    yield (
        "Encoder",
        "Trained on",
        "Videos",
        "MAE / OBO",
        "Counted, of nothing",
        "light, the same",
        "",
    )
    for encoding in ENCODINGS:
        own = [result for result in results if result.item.encoding == encoding.name]
        rows = {result.item.clip.row.id for result in own}
        light = [r for r in results if r.item.encoding == LIGHT and r.item.clip.row.id in rows]
        figures = (
            (scored(counted_videos(group)), falsely_counted(group)) for group in (own, light)
        )
        trained = "yes" if encoding.made_step else "no"
        yield encoding.encoder, trained, len(counted_videos(own)), *itertools.chain(*figures)


def boundaries(results: Sequence[Result]) -> Rows:
    """From each labelled start and end to the nearest that was found."""
    yield "Clips", "Boundaries", "Median, s", "Median, cycles", "Within a quarter cycle"
    for name in ("UCFRep", "QUVA", REPCOUNT_POSES):
        gaps, lengths = [], []
        for item, count in of(results, name):
            if item.sample.cycles is not None:
                apart = np.abs(item.sample.cycles.reshape(-1, 1) - count.repetitions.ravel())
                gaps.append(apart.min(1, initial=np.inf))
                lengths.append(np.diff(item.sample.cycles).repeat(2))
        seconds = np.concatenate(gaps)
        cycles = seconds / np.maximum(np.concatenate(lengths), 1e-6)
        figures = *np.median([seconds, cycles], 1), np.mean(cycles <= 0.25)
        yield name, len(seconds), *(f"{figure:.2f}" for figure in figures)


def idle_footage(networks: Networks, datasets: Path, work: Path) -> Rows:
    """Stills, pans, zooms and single movements, made from the real clips."""
    yield "Encoder", "Counted"
    footage = made_features(datasets, work, ENCODINGS)
    for name, group in itertools.groupby(footage, lambda item: item.encoding):
        counts = [
            count_repetitions(networks[made.fold], sample.features[0].numpy(), sample.edges).whole
            for made, _, sample in group
            if made.path.stem == "idle"
        ]
        yield name, tally([count > 0 for count in counts])


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("datasets", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--updates", type=click.IntRange(1), default=UPDATES)
def main(datasets: Path, work: Path, updates: int) -> None:
    show_notices()
    networks = trained_networks(datasets, work, updates)
    everything = cross_validated(networks, real_features(datasets, work, ENCODINGS))
    results = [result for result in everything if result.item.encoding in (LIGHT, POSES)]
    for title, rows in {
        "Accuracy": accuracy(results),
        "Encoders": encoders(everything),
        "Speed rope": speed_rope(results),
        "Alternatives": alternatives(results),
        "Reliability": reliability(results),
        "With help": with_help(networks, results),
        "Boundaries": boundaries(results),
        "Made footage in which nothing repeats": idle_footage(networks, datasets, work),
    }.items():
        click.echo(f"\n{title}\n{table(list(map(str, next(rows))), rows)}")


if __name__ == "__main__":
    main()
