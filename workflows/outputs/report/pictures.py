"""What a coach sees of a video: a clip, each repetition, and the uncounted stretches."""

from dataclasses import dataclass, field

import numpy as np

from data.prediction import Prediction
from data.records import Crop, Video
from extract.video.decode import Source
from heads.report.charts import data_address
from workflows.outputs.report.preview import preview

MOST_CLIPS = 50
_CLIP_FRAMES, _STILLS = 20_000, 2000  # on a page
_CLIP_RATE = 15
_SHORTEST_GAP = 0.5, 1.5  # seconds: a gap is shown from about one repetition's length, within these
# Uneven, so that a steady rhythm does not show the same pose in each.
_IN_A_GAP = 0.17, 0.46, 0.83
_IN_A_VIDEO = 0.06, 0.21, 0.4, 0.53, 0.74, 0.93


@dataclass(frozen=True)
class Gap:
    start: float
    end: float
    moments: list[float]


@dataclass(frozen=True)
class Pictures:
    gaps: list[Gap]
    clip: str | None = None  # an address that holds it
    stills: dict[float, str] = field(default_factory=dict)  # by moment
    area: Crop | None = None

    def box(self, region: Crop) -> str:
        """Where a region lies on the clip, as a style."""
        x, y, width, height = self.area or region
        shares = np.subtract(region, (x, y, 0, 0)) / (width, height, width, height)
        sides = zip(("left", "top", "width", "height"), shares, strict=True)
        return "".join(f"{side}:{share:.1%};" for side, share in sides)


def uncounted(prediction: Prediction) -> list[Gap]:
    start, end = prediction.span
    if not (repetitions := prediction.repetitions):
        return [Gap(start, end, [start + share * (end - start) for share in _IN_A_VIDEO])]
    shortest = np.clip(0.7 * np.median([one.duration for one in repetitions]), *_SHORTEST_GAP)
    bounds = [start, *(time for one in repetitions for time in (one.start, one.end)), end]
    return [
        Gap(first, last, [first + share * (last - first) for share in _IN_A_GAP])
        for first, last in zip(bounds[::2], bounds[1::2], strict=True)
        if last - first >= shortest
    ]


def pictures_of(
    prediction: Prediction, video: Video, source: Source, place: int, videos: int
) -> Pictures:
    """The video is the one at `place` of so many, which share the page's room."""
    gaps, room = uncounted(prediction), _STILLS // videos
    unseen = _spread([moment for gap in gaps for moment in gap.moments], max(room // 2, 1))
    middles = [one.turn or (one.start + one.end) / 2 for one in prediction.repetitions]
    moments = unseen + _spread(middles, room - len(unseen))
    rate = min(_CLIP_RATE, _CLIP_FRAMES / min(videos, MOST_CLIPS) / video.duration)
    clip, stills, area = preview(source, video, moments, rate if place < MOST_CLIPS else 0)
    addresses = (data_address(still, "image/jpeg") for still in stills)
    played = data_address(clip, "video/mp4") if clip else None
    return Pictures(gaps, played, dict(zip(moments, addresses, strict=True)), area)


def _spread(moments: list[float], most: int) -> list[float]:
    places = np.linspace(0, len(moments) - 1, min(most, len(moments)))
    return [moments[round(place)] for place in places]
