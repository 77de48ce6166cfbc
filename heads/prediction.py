"""Counting a store's videos with a run."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
import torch

from data.errors import DamagedError, VideoError
from data.limits import COUNT
from data.records import Crop, Problem, Video
from data.sources.positions import Range, to_frame
from data.store.store import Store
from data.support.console import progress
from data.sync.extract_command import extract_command
from data.views import CELLS
from heads.base import Alternative, Count, Head
from heads.catalog import blaming_plugin
from heads.dense.head import DenseHead
from heads.inputs.samples import Sample, read_sample
from heads.inputs.splits import NO_FEATURES, why_uncountable
from heads.runs.model import Model
from heads.scenes.clips import Clip, Cue, TimeRange
from heads.scenes.records import Footage, Repetition, Set, Subject
from heads.scenes.regions import Box
from heads.scenes.sets import Stretch, describe_subject, joined
from heads.scenes.subjects import Found, Scene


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
    proposed: bool = False  # That cycle was builtin's proposal, not a label.


class Predictions(msgspec.Struct, frozen=True, dict=True):
    predictions: list[Prediction]
    failed: list[Problem]
    device: str | None = None  # that counted them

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
    run: Model,
    store: Store,
    videos: Sequence[Video] | None = None,
    hints: bool | Sequence[Range] | None = None,
    repeats: bool = False,
    footage: Footage | None = None,
) -> Predictions:
    """Count videos, by default all of a store's.

    A head that can do without a first cycle is shown it if `hints` is true. By default it is
    shown one that the user marked, and not one that was taken from the labelled cycles.
    `hints` may also be the marked cycles themselves, of the one video.
    `repeats` tells it that every video does repeat.
    """
    run.require_features_of(store)
    videos = store.videos() if videos is None else videos
    head, result = run.head, Predictions([], [], str(run.head.device))
    with progress("Counting", len(videos)) as advance:
        for video in videos:
            labels = video.labels
            is_marked = labels.first_cycle not in labels.cycles and not labels.is_proposed
            shown = run.needs_first_cycle or (is_marked if hints is None else bool(hints))
            try:
                _require_features(run, store, video)
                marked = hints if isinstance(hints, Sequence) else [labels.first_cycle]
                cycles = hint_times([cycle for cycle in marked if cycle and shown], video)
                if isinstance(head, DenseHead):
                    found = _subjects(run, store, video, cycles, repeats, footage)
                else:
                    found = [_as_one_subject(run, store, video, cycles, repeats)]
                area = footage.area(video) if footage else None
                result.predictions.append(_describe(video, found, area, bool(cycles)))
                result.counts[video.id] = joined(found[0].stretches)
            except (VideoError, DamagedError) as error:
                result.failed.append(Problem(video.id, str(error)))
            advance()
    return result


def hint_times(hints: Sequence[Range], video: Video) -> list[tuple[float, float]]:
    """In seconds of the whole file."""
    times = []
    for hint in hints:
        first, last = (to_frame(position, video.timeline) for position in hint)
        if not video.start <= first < last <= video.end:
            raise VideoError(
                f"the first cycle {hint[0]}-{hint[1]} is not a span inside frames "
                f"{video.start}-{video.end}"
            )
        times.append(tuple(video.timeline.time_of([first, last]).tolist()))
    return times


def _require_features(run: Model, store: Store, video: Video) -> None:
    reason = why_uncountable(store, video, run.views)
    if reason == NO_FEATURES:
        raise VideoError(f"{reason}; run {extract_command(store, run.plan)}")
    if reason:
        raise VideoError(without_first_cycle(run))


def without_first_cycle(run: Model) -> str:
    return (
        f"it has no first cycle, which {run.name} needs; mark one with --first-cycle A-B, or pass "
        "--propose-first-cycles if builtin can count the video"
    )


def _subjects(
    run: Model,
    store: Store,
    video: Video,
    hints: list[TimeRange],
    repeats: bool,
    footage: Footage | None,
) -> list[Found]:
    """The dense head can count any part of a video, so it is asked about each that there is."""
    sample = read_sample(store, video, run.views)

    def counter(clip: Clip, cue: Cue) -> Count:
        features = torch.from_numpy(np.ascontiguousarray(clip.features))
        middles = (clip.edges[:-1] + clip.edges[1:]) / 2
        part = Sample((features,), clip.edges, (middles,), video.content, **cue._asdict())
        return _checked(count_sample(run.head, part, first_cycle=True))

    def look(box: Box) -> Clip | None:
        if footage is None:
            return None
        return Clip(footage.closer(video, box.within(footage.area(video))), sample.edges)

    clip = Clip(sample.features[0].numpy(), sample.edges)
    fine = clip
    if store.has(video, CELLS):
        cells = store.read(video, CELLS)
        fine = Clip(cells.features, video.timeline.time_of(cells.edges))
    return Scene(counter, clip, fine, run.pooling(store.kind), repeats, look).subjects(hints)


def _as_one_subject(
    run: Model, store: Store, video: Video, hints: list[TimeRange], repeats: bool
) -> Found:
    if len(hints) > 1:
        raise VideoError(f"{run.name} takes one first cycle; only the dense head takes several")
    sample = replace(run.read_sample(store, video), repeats=repeats)
    with blaming_plugin(run.head_name):
        count = _checked(count_sample(run.head, sample, bool(hints)))
        return Found(Box(), [Stretch(replace(count, repetitions=Stretch(count).spans))])


def _checked(count: Count) -> Count:
    if not math.isfinite(count.density.sum()) or count.estimate > COUNT:
        raise VideoError(f"the run's answer is not a count up to {COUNT:,}; train it again")
    return count


def _describe(video: Video, found: list[Found], area: Crop | None, hinted: bool) -> Prediction:
    subjects = [
        describe_subject(
            one.stretches, joined(one.stretches).confidence, area and one.box.within(area)
        )
        for one in found
    ]
    main, count = subjects[0], joined(found[0].stretches)
    return Prediction(
        video.id,
        main.count,
        round(count.estimate, 3),
        main.repetitions,
        main.tempo,
        main.confidence,
        count.doubt,
        list(count.alternatives),
        main.sets,
        subjects if main.count else [],
        hinted,
        hinted and video.labels.is_proposed,
    )
