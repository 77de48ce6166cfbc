"""Labels and drafts in the form that the page uses. Positions are frames of the whole file."""

from typing import Any

import msgspec
import numpy as np

from data.prediction import Alternative, Subject
from data.records import Crop, FrameRange, Labels, Video
from data.sets import SetSpans, draft_labels, labelled_sets, split_at_rests, subject_of
from data.sources.rows import Row
from workflows.review.drafts import Draft, crop_of

NamedSet = tuple[int, int, str | None]
_PROMINENCE = 0.3  # A turning point stands out by this share of a usual repetition's range.


class Label(msgspec.Struct):
    """Without a count, the video has no marks of its own, and the page shows its draft."""

    count: int | None
    cycles: tuple[FrameRange, ...]
    sets: tuple[NamedSet, ...]
    crop: Crop | None
    draft: bool
    action: str
    aside: bool


def sets_of(video: Video) -> tuple[NamedSet, ...]:
    """The sets that a label states, or else those that its rests give."""
    labels = video.labels
    if labels.cycles and not labels.sets:
        labels = draft_labels(subject_of(labelled_sets(video)), video)
    return _marks(labels)["sets"]


def draft_for_page(draft: Draft, row: Row, video: Video) -> dict[str, Any]:
    crops = {"crop": crop_of(draft, row), "countedCrop": row.crop}
    if isinstance(draft, str):
        return crops | {"failure": draft}
    marks = _marks(draft_labels(draft, video))
    return {
        **crops,
        "cycles": marks["cycles"],
        # A suggested name is saved only when the user takes it.
        "sets": [(start, end, None) for start, end, _ in marks["sets"]],
        "names": [one for one in marks["sets"] if one[2]],
        "confidence": draft.confidence,
        "doubt": draft.doubt,
        "alternatives": [_alternative(one, video) for one in draft.alternatives],
        **_curve(draft, video),
    }


def _marks(labels: Labels) -> dict[str, Any]:
    return {"cycles": labels.cycles, "sets": tuple((s.start, s.end, s.name) for s in labels.sets)}


def _alternative(one: Alternative, video: Video) -> dict[str, Any]:
    described = one.to_dict() | {"span": video.timeline.frame_of(one.span or video.span).tolist()}
    if (spans := one.repetitions) is None:
        return described
    sets = [SetSpans(spans[part]) for part in split_at_rests(spans * video.time_scale)]
    return described | _marks(draft_labels(subject_of(sets), video))


def _curve(subject: Subject, video: Video) -> dict[str, Any]:
    """The movement curve, in seconds, and the frames at which it turns, starts or stops."""
    from scipy.signal import find_peaks

    if not (curve := subject.curve):
        return {"curve": [], "turns": []}
    values = np.nan_to_num(curve.values)
    turns = [curve.times[find_peaks(s * values, prominence=_PROMINENCE)[0]] for s in (1, -1)]
    bounds = [time for one in subject.repetitions for time in (one.start, one.end)]
    frames = video.timeline.frame_of(np.concatenate([*turns, bounds])).round()
    return {
        "curve": np.column_stack(curve).round(3).tolist(),
        "turns": np.unique(frames.clip(video.start, video.end)).astype(int).tolist(),
    }
