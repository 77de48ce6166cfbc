"""Grouping repetitions into sets, and converting between a prediction and a label."""

import string
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from data.prediction import Prediction, Repetition, Set, Subject
from data.records import LabelledSet, Labels, Video
from data.sources.placement import first_usable

Spans = NDArray[np.float64]  # [repetitions, 2]: the start and the end of each, in seconds

_SHORTEST_REST = 1.5  # seconds
_REST_TO_PAUSE = 2.5  # Where pauses are usual, a rest is at least this many times the usual pause.
_FEWEST_PAUSES = 3  # With fewer, no pause counts as usual.


class SetSpans(NamedTuple):
    """One set before it is described. Sets with equal `action` show the same action."""

    spans: Spans
    action: Hashable | None = None
    name: str | None = None
    confidence: float | None = None


def is_rest(pause: float, period: float) -> bool:
    """Whether a pause between repetitions ends a set. Both are in real seconds."""
    return pause >= max(_SHORTEST_REST, period)


def split_at_rests(spans: Spans) -> list[NDArray[np.int64]]:
    """Return the indices of each set's repetitions. `spans` are of one action, in real seconds."""
    if not len(spans):
        return []
    pauses, period = spans[1:, 0] - spans[:-1, 1], float(np.median(np.diff(spans)))
    shortest = max(period, _REST_TO_PAUSE * usual_pause(pauses))
    starts = [i for i, pause in enumerate(pauses, start=1) if is_rest(pause, shortest)]
    return np.split(np.arange(len(spans)), starts)


def usual_pause(pauses: NDArray[np.float64]) -> float:
    return float(np.median(pauses)) if len(pauses) >= _FEWEST_PAUSES else 0


def tempo_of(count: int, seconds: float) -> float | None:
    """Repetitions a minute, from the time that they took without their pauses."""
    return round(60 * count / seconds, 1) if seconds > 0 else None


def subject_of(parts: Sequence[SetSpans], time_scale: float = 1) -> Subject:
    """Describe sets whose spans are in seconds of the file, each `time_scale` real seconds."""
    actions = list(dict.fromkeys(part.action for part in parts))
    sets, counts, seconds = [], Counter[Hashable](), dict.fromkeys(actions, 0.0)
    for number, (spans, action, name, confidence) in enumerate(parts, start=1):
        repetitions = [
            Repetition(round(start, 3), round(end, 3), round((end - start) * time_scale, 3), number)
            for start, end in spans.tolist()
        ]
        moving = float(np.diff(spans).sum()) * time_scale
        rest = float(parts[number].spans[0, 0] - spans[-1, 1]) if parts[number:] else None
        sets.append(
            Set(
                repetitions=repetitions,
                tempo=tempo_of(len(spans), moving),
                confidence=confidence,
                rest=None if rest is None else round(rest * time_scale, 3),
                action=None if action is None else _letters(actions.index(action)),
                name=name,
            )
        )
        counts[action] += len(spans)
        seconds[action] += moving
    main = max(counts, key=counts.__getitem__, default=None)
    tempo = tempo_of(counts[main], seconds.get(main, 0))
    return Subject(sets=sets, tempo=tempo, estimate=counts.total())


def labelled_sets(video: Video) -> list[SetSpans]:
    """The sets that a label states. Without any, its cycles are split at rests."""
    cycles, stated = np.reshape(video.labels.cycles, (-1, 2)), video.labels.sets
    spans = video.timeline.time_of(cycles)
    if not stated:
        return [SetSpans(spans[part]) for part in split_at_rests(spans * video.time_scale)]
    owners = np.searchsorted([one.start for one in stated[1:]], cycles.mean(axis=1), "right")
    return [
        SetSpans(spans[owners == i], action=one.name, name=one.name)
        for i, one in enumerate(stated)
        if i in owners
    ]


def checked_prediction(video: Video) -> Prediction | None:
    """A video's label in the shape of a prediction, if it is checked."""
    if (count := video.labels.truth) is None:
        return None
    if count == len(video.labels.cycles):
        subject = subject_of(labelled_sets(video), video.time_scale)
    else:
        subject = Subject(sets=[], unmarked=count, estimate=count, tempo=None)
    return Prediction.of(
        [replace(subject, region=video.crop)], id=video.id, span=video.span, corrected=True
    )


def draft_labels(subject: Subject, video: Video) -> Labels:
    """A subject's count as an unchecked label of the video, with its sets."""
    cycles, sets = [], []
    for one in subject.sets:
        frames = video.timeline.frame_of([(r.start, r.end) for r in one.repetitions])
        own = frames.round().clip(video.start, video.end).astype(int).tolist()
        if own := [(first, last) for first, last in own if first < last]:
            cycles += own
            sets.append(LabelledSet(own[0][0], own[-1][1], one.name))
    return msgspec.structs.replace(
        video.labels,
        count=len(cycles) + subject.unmarked,
        cycles=tuple(cycles),
        sets=tuple(sets),
        first_cycle=first_usable(cycles),
        proposed_cycle=None,
        draft=True,
    )


def _letters(index: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    before, last = divmod(index, len(string.ascii_uppercase))
    return (_letters(before - 1) if before else "") + string.ascii_uppercase[last]
