"""A subject's movement curve as SVG paths, on the timeline's scale."""

from typing import NamedTuple

import numpy as np

from data.prediction import Curve, Subject
from data.records import TimeRange
from heads.report.cards import HEIGHT, WIDTH

_POINTS = 3000  # for a subject
_POINTS_IN_A_PART = 2, 12  # the fewest and the most
_MOST_LABELS = 40
_HEADROOM = 0.25  # of the curve's height, for the labels


class RangeLabel(NamedTuple):
    """A repetition's range, above its turn. `left` and `top` are shares of the drawing."""

    range: float
    left: float
    top: float


class Drawing(NamedTuple):
    out: str
    held: str
    back: str
    labels: list[RangeLabel]
    room: float  # for each label, as a share of the width


def draw_curve(subject: Subject, seconds: TimeRange) -> Drawing | None:
    """Each part of a repetition is an area between the curve and the resting level."""
    if not (curve := subject.curve):
        return None
    times, values = np.array(curve)[:, ~np.isnan(curve.values)]
    low, high = min(values.min(), 0), max(values.max(), 1)
    top, length = high + _HEADROOM * (high - low), seconds[1] - seconds[0]
    placed = Curve((times - seconds[0]) / length, (top - values) / (top - low))
    level = top / (top - low)
    points = int(np.clip(_POINTS / 2 / subject.count, *_POINTS_IN_A_PART))
    parts: dict[str, list[str]] = {"out": [], "held": [], "back": []}
    labels = []
    for one in subject.repetitions:
        if one.turn is None:
            continue
        # `out` and `back` are real time, and positions are the file's.
        scale = (one.end - one.start) / one.duration
        arrival = one.turn if one.out is None else one.start + one.out * scale
        departure = one.turn if one.back is None else one.end - one.back * scale
        bounds = (np.array([one.start, arrival, departure, one.end]) - seconds[0]) / length
        for name, first, last in zip(parts, bounds[:-1], bounds[1:], strict=True):
            if last - first > 0.01 * (bounds[-1] - bounds[0]):
                parts[name].append(_area(placed, np.linspace(first, last, points), level))
        turn = bounds[1:3].mean()
        if one.range is not None:
            labels.append(RangeLabel(one.range, turn, np.interp(turn, *placed)))
    out, held, back = map("".join, parts.values())
    room = np.median(np.diff([label.left for label in labels])) if labels[1:] else 0.1
    return Drawing(out, held, back, labels if len(labels) <= _MOST_LABELS else [], float(room))


def _area(curve: Curve, across: np.ndarray, level: float) -> str:
    down = np.pad(np.interp(across, *curve), 1, constant_values=level) * HEIGHT
    points = zip(np.pad(across, 1, "edge") * WIDTH, down, strict=True)
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points) + "Z"
