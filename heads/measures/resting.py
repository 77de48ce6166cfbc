"""Where on its curve a set rests, and when each repetition should start and end there."""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from data.prediction import Curve
from data.sets import Spans
from heads.measures.curve import PHASES, cycles_of, period_of
from heads.measures.poses import Floats

# A level is -1 at the low end of the movement, and 1 at the high end.
_STILL, _STILL_FOR = 0.16, 0.25  # the largest change of level, within so many periods
_NEAR_AN_END = 0.5
_SAME_LEVEL = 0.3
_ANOTHER_POSE = 2.0
_FIRST_POSE = 0.15  # its weight beside the mean level
_SLACK = 0.15  # periods by which the counter's boundaries may be off
_EITHER_WAY = 0.3  # periods. From so far, the next rest may be the right one too.


def levels_of(curve: Curve, spans: Spans) -> Floats:
    cycles, middles = cycles_of(curve, spans), spans.mean(axis=1)
    low, high = (np.interp(curve.times, middles, end) for end in (cycles.min(1), cycles.max(1)))
    return (2 * curve.values - low - high) / np.maximum(high - low, 1e-12)


def resting_level(curve: Curve, spans: Spans, rested_at: float | None = None) -> float:
    """The level of the pose from which a set starts, or else of that in which it lingers.

    `rested_at` is a time at which the subject is known to have been in that pose.
    """
    times, levels, period = curve.times, levels_of(curve, spans), period_of(spans)
    reach = max(round(_STILL_FOR / 2 * period / np.median(np.diff(times))), 1)
    change = maximum_filter1d(levels, 2 * reach + 1) - minimum_filter1d(levels, 2 * reach + 1)
    is_still = (change < _STILL) & (np.abs(levels) < _ANOTHER_POSE)
    is_still[:reach] = is_still[-reach:] = False
    is_early = times < spans[0, 0] + _SLACK * period
    first, later = (
        float(np.median(levels[chosen])) if chosen.any() else np.nan
        for chosen in (is_still & is_early, is_still & ~is_early)
    )
    if rested_at is not None:
        first = later = float(np.interp(rested_at, times, levels))
    if abs(first) > _NEAR_AN_END:
        return float(np.sign(first))
    if abs(later - first) < _SAME_LEVEL:  # It rests between its two ends, as a pendulum does.
        return first
    levels = levels[times >= min(spans[0, 0], times[-1])].clip(-1, 1)
    return 1 if levels.mean() + _FIRST_POSE * levels[0] > 0 else -1


def shifted_to_rest(curve: Curve, spans: Spans) -> list[Spans]:
    """The likely ways to move unbroken repetitions so that they start where the curve is low."""
    wave = cycles_of(curve, spans).mean(axis=0) @ np.exp(2j * np.pi * PHASES)
    shift = float(np.angle(-wave)) / (2 * np.pi)
    if abs(shift) < _SLACK:
        return [spans]
    first, last = spans[0], spans[-1]
    wider = np.vstack([2 * first[0] - first[::-1], spans, 2 * last[1] - last[::-1]])
    bounds = wider[:, 0] + shift % 1 * np.diff(wider)[:, 0]
    moved = np.column_stack([bounds[:-1], bounds[1:]])
    earlier, later = moved[:-1], moved[1:]
    return [earlier, later] if abs(shift) > _EITHER_WAY else [later if shift > 0 else earlier]
