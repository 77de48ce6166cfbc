"""Counting a store's videos with a run."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import torch

from data.errors import DamagedError, VideoError
from data.filling.remedies import extract_command
from data.limits import COUNT
from data.records import Crop, Problem, Video
from data.sources.positions import Range
from data.store.store import Store
from data.support.console import progress
from heads.base import Alternative, Count, Head
from heads.catalog import blaming_plugin
from heads.runs.run import Run
from heads.samples import Sample
from heads.scenes.records import Footage, Repetition, Set, Subject
from heads.scenes.sets import Stretch, describe_subject
from heads.splits import NO_FEATURES, why_uncountable


class Prediction(msgspec.Struct, frozen=True):
    id: str
    count: int
    estimate: float
    repetitions: list[Repetition]
    tempo: float | None  # repetitions a minute, pauses left out
    confidence: float | None  # the probability that the count is within one
    doubt: str | None = None  # why the count is doubtful, if it is
    alternatives: list[Alternative] = []  # other sound readings, the likeliest first
    sets: list[Set] = []
    subjects: list[Subject] = []  # The fields above describe the first, which is the main one.
    hinted: bool = False  # It was counted with a first cycle.


class Predictions(msgspec.Struct, frozen=True, dict=True):
    predictions: list[Prediction]
    failed: list[Problem]

    @property
    def counts(self) -> dict[str, Count]:
        """Each video's density, for pictures. Not being a field, it stays out of JSON."""
        return self.__dict__.setdefault("counts", {})


def count_sample(head: Head, sample: Sample, first_cycle: bool) -> Count:
    """Count a sample with its labels hidden."""
    shown = sample.first_cycle if first_cycle else None
    with torch.no_grad():
        return head.count(replace(sample, count=None, cycles=None, first_cycle=shown))


def predict(
    run: Run,
    store: Store,
    videos: Sequence[Video] | None = None,
    hints: bool | Sequence[Range] | None = None,
    repeats: bool = False,
    footage: Footage | None = None,
) -> Predictions:
    """Count videos, by default all of a store's.

    A head that can do without a first cycle is shown it if `hints` is true. By default it is
    shown one that the user marked, and not one that was taken from the labelled cycles.
    `repeats` tells it that every video does repeat.
    """
    run.require_features_of(store)
    videos = store.videos() if videos is None else videos
    head, result = run.head, Predictions([], [])
    with progress("Counting", len(videos)) as advance:
        for video in videos:
            is_marked = video.labels.first_cycle not in video.labels.cycles
            shown = run.needs_first_cycle or (is_marked if hints is None else bool(hints))
            try:
                _require_features(run, store, video)
                sample = run.read_sample(store, video)
                with blaming_plugin(run.record.recipe.head):
                    count = count_sample(head, replace(sample, repeats=repeats), shown)
                    region = footage.area(video) if footage else None
                    result.predictions.append(_describe(video, count, region, shown))
                result.counts[video.id] = count
            except (VideoError, DamagedError) as error:
                result.failed.append(Problem(video.id, str(error)))
            advance()
    return result


def _require_features(run: Run, store: Store, video: Video) -> None:
    reason = why_uncountable(store, video, run.views)
    if reason == NO_FEATURES:
        raise VideoError(f"{reason}; run {extract_command(store, run.plan)}")
    if reason:
        raise VideoError(f"{reason}, which {run.name} needs; mark one with --first-cycle")


def _describe(video: Video, count: Count, region: Crop | None, shown: bool) -> Prediction:
    if not math.isfinite(count.density.sum()) or count.estimate > COUNT:
        raise VideoError(f"the run's answer is not a count up to {COUNT:,}; train it again")
    main = describe_subject([Stretch(count)], count.confidence, region)
    return Prediction(
        video.id,
        main.count,
        round(count.estimate, 3),
        main.repetitions,
        main.tempo,
        count.confidence,
        count.doubt,
        list(count.alternatives),
        main.sets,
        [main] if main.count else [],
        shown and video.labels.first_cycle is not None,
    )
