"""Chooses a video's pictures for the page: a clip, and stills of repetitions and of gaps."""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from data.prediction import Prediction, Repetition, Subject
from data.records import Crop, Video
from extract.video.decode import Source
from heads.report.charts import data_url
from workflows.outputs.report.preview import CLIP_SIDE, Still, preview

MOST_CLIPS = 50
_CLIP_FRAMES, _STILLS = 20_000, 2000  # on a page
_CLIP_RATE = 15
_SHORTEST_GAP = 0.5, 1.5  # seconds: a gap is shown from about one repetition's length, within these
# The stills' positions, as shares. They are uneven, so that a steady rhythm shows several poses.
_IN_A_GAP = 0.17, 0.46, 0.83
_IN_A_VIDEO = 0.06, 0.21, 0.4, 0.53, 0.74, 0.93


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    moments: list[float]


@dataclass(frozen=True)
class Pictures:
    """The clip and the stills are data URLs."""

    gaps: list[Gap]
    clip: str | None = None
    stills: dict[Still, str] = field(default_factory=dict)
    area: Crop | None = None
    overview: str | None = None  # the whole picture, where it has several subjects

    def at(self, time: float) -> str | None:
        return self.stills.get(Still(time))

    def of(self, subject: Subject, repetition: Repetition | None = None) -> str | None:
        """The still of one of a subject's repetitions, by default of the middle one."""
        return self.stills.get(_still_of(subject, repetition, cropped=bool(self.overview)))

    def box(self, region: Crop) -> str:
        """Where a region lies on the clip, as a style."""
        x, y, width, height = self.area or region
        shares = np.subtract(region, (x, y, 0, 0)) / (width, height, width, height)
        sides = zip(("left", "top", "width", "height"), shares, strict=True)
        return "".join(f"{side}:{share:.1%};" for side, share in sides)


def uncounted(prediction: Prediction) -> list[Gap]:
    """The stretches in which no subject has a repetition."""
    start, end = prediction.span
    spans = sorted((r.start, r.end) for one in prediction.subjects for r in one.repetitions)
    if not spans:
        return [Gap(start, end, [start + share * (end - start) for share in _IN_A_VIDEO])]
    starts, ends = zip(*spans, strict=True)
    shortest = np.clip(0.7 * np.median(np.diff(spans)), *_SHORTEST_GAP)
    return [
        Gap(first, last, [first + share * (last - first) for share in _IN_A_GAP])
        for first, last in zip(accumulate([start, *ends], max), [*starts, end], strict=True)
        if last - first >= shortest
    ]


def pictures_of(
    prediction: Prediction, video: Video, source: Source, index: int, videos: int
) -> Pictures:
    """The video is at `index` among the page's `videos`, which share its budget of pictures."""
    gaps, budget, subjects = uncounted(prediction), _STILLS // videos, prediction.subjects
    several = [subject for subject in subjects if subjects[1:] and subject.count]
    wanted = _spread([Still(moment) for gap in gaps for moment in gap.moments], max(budget // 2, 1))
    tiles = [_still_of(one, r, bool(several)) for one in subjects for r in one.repetitions]
    wanted += _spread(tiles, budget - len(wanted))
    if several:
        wanted += [_still_of(subject, None, cropped=True) for subject in several]
        wanted.append(Still(wanted[-1].time, side=CLIP_SIDE))
    rate = min(_CLIP_RATE, _CLIP_FRAMES / min(videos, MOST_CLIPS) / video.duration)
    clip, jpegs, area = preview(source, video, wanted, rate if index < MOST_CLIPS else 0)
    stills = [data_url(jpeg, "image/jpeg") for jpeg in jpegs]
    played = data_url(clip, "video/mp4") if clip else None
    overview = stills[-1] if several else None
    return Pictures(gaps, played, dict(zip(wanted, stills, strict=True)), area, overview)


def _still_of(subject: Subject, repetition: Repetition | None, cropped: bool) -> Still:
    one = repetition or subject.repetitions[subject.count // 2]
    time = (one.start + one.end) / 2 if one.turn is None else one.turn
    return Still(time, subject.region if cropped else None)


def _spread(stills: list[Still], most: int) -> list[Still]:
    indices = np.linspace(0, len(stills) - 1, min(most, len(stills)))
    return [stills[round(index)] for index in indices]
