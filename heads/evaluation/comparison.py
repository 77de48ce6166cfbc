"""Several evaluations in one table, with runs that differ only in their seed in one row."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from data.records import Problem
from heads.catalog import BUILTIN
from heads.evaluation.metrics import Interval, Score, paired_difference, per_video
from heads.evaluation.results import Constant, Evaluation, VideoScore

_ByVideo = dict[
    tuple[str, int], tuple[VideoScore, ...]
]  # by footage and truth: a row for each seed


class Spread(msgspec.Struct, frozen=True):
    mean: float
    deviation: float | None  # the standard deviation over seeds, given two or more


class Difference(msgspec.Struct, frozen=True):
    """A row's figures minus an earlier row's, on the videos that both scored."""

    against: int  # that row's index
    videos: int
    mae: float | None
    mae_interval: Interval | None
    obo: float
    obo_interval: Interval | None


class ActionScore(msgspec.Struct, frozen=True):
    videos: int
    mae: Spread | None
    obo: Spread | None
    rmse: Spread | None


class ComparedRuns(msgspec.Struct, frozen=True):
    head: str
    settings: dict[str, object]  # those in which the table's runs of this head differ
    runs: list[str]
    encoder: str
    store: str
    labels: str
    split: str
    videos: int
    listed: int
    seen: int
    builtin_saw: int
    folds: int  # the number of folds that counted its videos
    mae: Spread | None
    obo: Spread | None
    rmse: Spread | None
    f1: Spread | None  # of localisation
    by_action: dict[str, ActionScore]
    difference: Difference | None  # from the first row that has videos in common with it
    constant: Constant
    first_cycle_rule: Score | None
    builtin: Score | None
    notes: list[str]

    @property
    def is_held_out(self) -> bool:
        return not self.seen and not (self.builtin_saw and self.head == "dense")


class Comparison(msgspec.Struct, frozen=True):
    rows: list[ComparedRuns]
    skipped: list[Problem] = []

    @property
    def actions(self) -> list[str]:
        return sorted({action for row in self.rows for action in row.by_action})


def tabulate(evaluations: Sequence[Evaluation]) -> list[ComparedRuns]:
    groups: dict[tuple[str, ...], dict[str, Evaluation]] = defaultdict(dict)
    for one in evaluations:
        key = one.head, one.inputs, one.trained_on, repr(_varying_settings(one, evaluations))
        groups[key][one.weights] = one  # A run that is named twice counts once.
    seeds = [list(group.values()) for group in groups.values()]
    counts = [_by_video(group) for group in seeds]
    origins = [(group[0].run, group[0].store) for group in seeds]
    return [
        _row(group, evaluations, _difference(counts[index], counts[:index], origins))
        for index, group in enumerate(seeds)
    ]


def _by_video(group: list[Evaluation]) -> _ByVideo:
    each = zip(*(one.predictions for one in group), strict=True)
    return {(rows[0].footage or rows[0].id, rows[0].truth): rows for rows in each}


def _difference(
    ours: _ByVideo, earlier: Sequence[_ByVideo], origins: Sequence[tuple[str, str]]
) -> Difference | None:
    """Compare with the first earlier row that has videos in common.

    `origins` has each row's run and store. Of `builtin`'s rows on one store, the one with the most
    videos in common is used.
    """
    in_common = [len(other.keys() & ours.keys()) for other in earlier]
    if not (sharing := [index for index, videos in enumerate(in_common) if videos]):
        return None
    alike = (index for index in sharing if origins[index] == origins[sharing[0]])
    against = max(alike, key=in_common.__getitem__)
    shared = [video for video in ours if video in earlier[against]]
    (errors, hits), (their_errors, their_hits) = (
        _over_seeds([side[video] for video in shared]) for side in (ours, earlier[against])
    )
    videos = [ours[video][0] for video in shared]
    counted = [video.family for video in videos if video.truth]
    mae, mae_interval = (
        paired_difference(errors, their_errors, counted) if counted else (None, None)
    )
    obo = paired_difference(hits, their_hits, [video.family for video in videos])
    return Difference(against, len(shared), mae, mae_interval, *obo)


def _over_seeds(videos: list[tuple[VideoScore, ...]]) -> list[np.ndarray]:
    """The videos' errors and hits, each as the mean over the seeds."""
    truths = [rows[0].truth for rows in videos]
    seeds = [per_video(truths, [row.count for row in rows]) for rows in zip(*videos, strict=True)]
    return [np.mean(values, axis=0) for values in zip(*seeds, strict=True)]


def _varying_settings(one: Evaluation, evaluations: Sequence[Evaluation]) -> dict[str, object]:
    if one.run == BUILTIN:
        return {}
    peers = [e.settings for e in evaluations if e.head == one.head and e.run != BUILTIN]
    return {
        name: value
        for name, value in one.settings.items()
        if name != "seed" and any(peer.get(name) != value for peer in peers)
    }


def _row(
    group: list[Evaluation], evaluations: Sequence[Evaluation], difference: Difference | None
) -> ComparedRuns:
    first = group[0]
    return ComparedRuns(
        head=first.head,
        settings=_varying_settings(first, evaluations),
        runs=[one.run for one in group],
        encoder=first.encoder,
        store=Path(first.store).name,
        labels=first.labels,
        split=first.split,
        videos=first.videos,
        listed=first.listed,
        seen=first.seen,
        builtin_saw=first.builtin_saw,
        folds=len(first.by_fold),
        **_spreads(group),
        f1=_spread(one.localisation.f1 for one in group if one.localisation),
        by_action={
            action: ActionScore(score.videos, **_spreads([one.by_action[action] for one in group]))
            for action, score in first.by_action.items()
        },
        difference=difference,
        constant=first.constant,
        first_cycle_rule=first.first_cycle_rule,
        builtin=first.builtin,
        notes=first.notes,
    )


def _spreads(seeds: Sequence[Evaluation | Score]) -> dict[str, Spread | None]:
    return {name: _spread(getattr(one, name) for one in seeds) for name in ("mae", "obo", "rmse")}


def _spread(figures: Iterable[float | None]) -> Spread | None:
    if not (values := [figure for figure in figures if figure is not None]):
        return None
    return Spread(statistics.mean(values), statistics.stdev(values) if values[1:] else None)
