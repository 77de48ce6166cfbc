"""From one video's features to its prediction. Every count of a whole video is made here."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch

from data.errors import DamagedError, VideoError
from data.grids import Pooling
from data.limits import COUNT
from data.prediction import Density, Observation, Prediction, Predictions, Subject
from data.records import Crop, FrameRange, Problem, TimeRange, Video
from data.sets import subject_of
from data.store.formats.base import Features
from data.store.store import Store
from data.support.console import progress
from data.sync.remembered_sources import extract_command
from data.views import CAMERA, CELLS, DENSE
from heads.base import Count, Head
from heads.catalog import blaming_plugin
from heads.dense.head import DenseHead
from heads.exemplars.applying import apply_exemplars, with_exemplar_matches
from heads.exemplars.signatures import observe
from heads.inputs.features import VideoFeatures
from heads.inputs.samples import Sample, sample_of
from heads.inputs.splits import NO_FEATURES, why_uncountable
from heads.inputs.targets import Floats
from heads.measures.poses import poses_of
from heads.measures.sets import measured
from heads.runs.model import Model
from heads.scenes.clips import Clip, CountClip
from heads.scenes.regions import Box, Track
from heads.scenes.slow_motion import EncodeBurst, find_slowdown, is_high_speed, slowdown_for
from heads.scenes.steadying import steadied_framings
from heads.scenes.stretches import Stretch, joined, sets_of
from heads.scenes.subjects import CountedSubject, Scene

T = TypeVar("T")

_FEWEST_FRAMES = 6  # Two repetitions of three frames each are the least that can be counted.

# It gives the `dense` view of a crop (None is the whole picture), or of framings that move in it.
EncodeRegion = Callable[[Crop | None, Floats | None], Features]


def count_features(
    model: Model,
    features: VideoFeatures,
    hints: Sequence[FrameRange] = (),
    repeats: bool = False,
    encode_region: EncodeRegion | None = None,
    measures: bool = True,
) -> Prediction:
    """Count a video, with its subjects and sets, and take its `measures`.

    `hints` each mark one repetition, and `repeats` states that the video does repeat. Where the
    video is at hand, `encode_region` gives the `dense` view of a part of its picture.
    """
    video, head, area = features.video, model.head, features.area
    slowdown = features.slowdown or slowdown_of(model, features, hints)
    cycles = [tuple(video.timeline.time_of(hint) * slowdown) for hint in hints]
    pooling = model.pooling(features.spec)
    if isinstance(head, DenseHead):
        slowed = replace(features, slowdown=slowdown)
        found = find_subjects(head, slowed, pooling, cycles, repeats, encode_region)
    elif cycles[1:]:
        raise VideoError(f"{model.name} takes one first cycle; only the dense head takes several")
    else:
        sample = replace(sample_of(features, model.views, *pooling), repeats=repeats)
        with blaming_plugin(model.head_name):
            count = _retimed(_checked(count_sample(head, sample, bool(hints))), slowdown)
        found = [CountedSubject(Box(), [Stretch(replace(count, repetitions=Stretch(count).spans))])]
    observed = [_observe(head, features, pooling, slowdown, one, found) for one in found]
    # A hint says what to count, and `repeats` that something is to be counted.
    exemplars = [one for one in model.exemplars if not hints and (one.rule.factor or not repeats)]
    subjects = []
    for one, observations in zip(found, observed, strict=True):
        stretches, matches = apply_exemplars(one.stretches, observations, exemplars)
        subject = _describe(replace(one, stretches=stretches), video, area, slowdown)
        subjects.append(with_exemplar_matches(subject, matches))
    if measures:
        subjects = [
            measured(subject, poses_of(features, one.box), video.span, video.time_scale)
            for subject, one in zip(subjects, found, strict=True)
        ]
    subjects = [subject for subject in subjects if subject.count] or subjects[:1]
    if video.n_frames < _FEWEST_FRAMES:
        subjects[0] = replace(subjects[0], doubt="it has too few frames to show repetitions")
    proposed = bool(hints) and video.labels.is_proposed
    return Prediction.of(
        subjects,
        id=video.id,
        span=video.span,
        hinted=bool(hints),
        proposed=proposed,
        observations=[seen for seen in observed[0] if seen],
    )


def slowdown_of(
    model: Model,
    features: VideoFeatures,
    hints: Sequence[FrameRange] = (),
    encode_burst: EncodeBurst | None = None,
) -> float:
    """The factor by which the file's time is stretched for the head. Fast actions are slowed."""
    video, head = features.video, model.head
    if not (isinstance(head, DenseHead) and is_high_speed(video)):
        return video.counting_scale
    if hints:
        return slowdown_for(video, min(last - first for first, last in hints))
    entry = features.entries[DENSE]

    def stored_burst(frames: FrameRange, stride: int) -> Features:
        tokens = np.searchsorted(entry.edges[1:-1], np.arange(*frames, stride), "right")
        return entry.features[tokens]

    count, encode = _clip_counter(head, video), encode_burst or stored_burst
    return find_slowdown(count, video, entry.features, entry.edges, encode)


def count_store(
    model: Model, store: Store, videos: Sequence[Video] | None = None, hints: bool | None = None
) -> Predictions:
    """Count some of a store's videos, by default all. `hints` is as for `labelled_hints`."""
    model.require_features_of(store)
    videos = store.videos() if videos is None else videos
    result = Predictions([], [], str(model.head.device))

    def count(features: VideoFeatures) -> Prediction:
        return count_features(model, features, labelled_hints(model, features.video, hints))

    for one in count_each_stored(model, store, videos, count):
        if isinstance(one, Problem):
            result.failed.append(one)
        else:
            result.predictions.append(one)
    return result


def count_each_stored(
    model: Model, store: Store, videos: Sequence[Video], count: Callable[[VideoFeatures], T]
) -> Iterator[T | Problem]:
    """Read each video's features, and yield the result of `count` or the reason why it failed."""
    with progress("Counting", len(videos)) as advance:
        for video in videos:
            try:
                yield count(stored_features(model, store, video))
            except (VideoError, DamagedError) as error:
                yield Problem(video.id, str(error))
            advance()


def count_sample(head: Head, sample: Sample, first_cycle: bool) -> Count:
    """Run the head on a sample, with its labels hidden. It finds no subjects or sets."""
    shown = sample.first_cycle if first_cycle else None
    with torch.no_grad():
        return head.count(replace(sample, count=None, cycles=None, first_cycle=shown))


def labelled_hints(model: Model, video: Video, wanted: bool | None = None) -> list[FrameRange]:
    """The video's first cycle, if the model needs it or it is `wanted`.

    By default it is wanted where the user marked it, and not where it is a labelled cycle.
    """
    labels = video.labels
    if wanted is None:
        wanted = labels.first_cycle not in labels.cycles and not labels.is_proposed
    return (
        [labels.first_cycle] if labels.first_cycle and (wanted or model.needs_first_cycle) else []
    )


def stored_features(model: Model, store: Store, video: Video) -> VideoFeatures:
    reason = why_uncountable(store, video, model.views)
    if reason == NO_FEATURES:
        raise VideoError(f"{reason}; run {extract_command(store, model.plan)}")
    if reason:
        raise VideoError(model.without_first_cycle())
    return VideoFeatures.read(store, video, model.views)


def find_subjects(
    head: DenseHead,
    features: VideoFeatures,
    pooling: Pooling,
    hints: Sequence[TimeRange],
    repeats: bool,
    encode_region: EncodeRegion | None,
) -> list[CountedSubject]:
    """Count the parts of a video, in time and in the picture. Times are the head's seconds."""
    video, area = features.video, features.area
    clips = {
        view: Clip(entry.features, video.timeline.time_of(entry.edges) * features.slowdown)
        for view, entry in features.entries.items()
    }
    clip = clips[DENSE]

    def encode(track: Track) -> Clip | None:
        if not (encode_region and area):
            return None
        features = encode_region(track.extent.within(area), track.framings(clip.edges[:-1]))
        return Clip(features, clip.edges)

    def steadied(doubt: float) -> Clip | None:
        if not (encode_region and (camera := clips.get(CAMERA))):
            return None
        framings = steadied_framings(camera.features, camera.edges[:-1], clip.edges[:-1], doubt)
        return None if framings is None else Clip(encode_region(video.crop, framings), clip.edges)

    count, fine = _clip_counter(head, video), clips.get(CELLS, clip)
    return Scene(count, clip, fine, pooling, repeats, encode, steadied).subjects(hints)


def _observe(
    head: Head,
    features: VideoFeatures,
    pooling: Pooling,
    slowdown: float,
    subject: CountedSubject,
    subjects: list[CountedSubject],
) -> list[Observation | None]:
    """Describe each of a subject's stretches. Only the dense head can be taught."""
    if not isinstance(head, DenseHead):
        return [None] * len(subject.stretches)
    entry, box = features.entries[DENSE], subject.box if subjects[1:] else Box()
    edges = features.video.timeline.time_of(entry.edges) * slowdown
    clip = Clip(entry.features, edges).pooled(*pooling)
    return [observe(clip, stretch, box, slowdown) for stretch in subject.stretches]


def _clip_counter(head: DenseHead, video: Video) -> CountClip:
    def count(clip: Clip, first_cycle: TimeRange | None = None, repeats: bool = False) -> Count:
        tokens = torch.from_numpy(np.require(clip.features, requirements=["C", "W"]))
        middles = (clip.edges[:-1] + clip.edges[1:]) / 2
        sample = Sample(
            (tokens,),
            clip.edges,
            (middles,),
            video.content,
            first_cycle=first_cycle,
            repeats=repeats,
        )
        return _checked(count_sample(head, sample, first_cycle=True))

    return count


def _checked(count: Count) -> Count:
    if not math.isfinite(count.density.sum()) or count.estimate > COUNT:
        raise VideoError(f"the run's answer is not a count up to {COUNT:,}; train it again")
    return count


def _retimed(count: Count, factor: float) -> Count:
    spans = None if count.repetitions is None else count.repetitions * factor
    return replace(count, edges=count.edges * factor, repetitions=spans)


def _describe(found: CountedSubject, video: Video, area: Crop | None, slowdown: float) -> Subject:
    """Turn a subject's counts, in the head's seconds, into its record, in seconds of the file."""
    count = joined(found.stretches, slowdown)
    sets = [one._replace(spans=one.spans / slowdown) for one in sets_of(found.stretches)]
    return replace(
        subject_of(sets, video.time_scale),
        region=area and found.box.within(area),
        estimate=round(count.estimate, 3),
        confidence=count.confidence,
        doubt=count.doubt,
        alternatives=list(count.alternatives),
        density=Density(count.density, count.edges / slowdown),
    )
