"""From the timings of repetitions to the measures that a prediction shows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from data.prediction import Curve, Repetition, Set, Subject
from data.records import TimeRange
from data.sets import tempo_of, usual_pause
from heads.measures.poses import Floats, Poses
from heads.measures.repetitions import Timing, time_checked_repetitions, time_repetitions

_FEWEST_FOR_A_TREND = 3
_FAST = 600  # repetitions a minute, beyond which milliseconds are too coarse
_HALT = 0.5  # cycles by which a stop must outlast the set's usual one


def measured(
    subject: Subject,
    sources: Sequence[Poses],
    span: TimeRange,
    time_scale: float,
    is_checked: bool = False,
) -> Subject:
    """Measure each set of a subject that was counted over `span`. Counts and tempos stay.

    Each second of the file is `time_scale` real seconds. Checked boundaries stay too.
    """
    time_set = time_checked_repetitions if is_checked else time_repetitions
    between = [(one.end + following.start) / 2 for one, following in pairwise(subject.sets)]
    is_fast = (subject.tempo or 0) > _FAST
    sets, digits = list[Set](), 5 if is_fast else 3
    for one, limits in zip(subject.sets, pairwise([span[0], *between, span[1]]), strict=False):
        spans = np.array([(repetition.start, repetition.end) for repetition in one.repetitions])
        timings, curve = time_set(sources, spans, limits)
        rows = repetition_measures(timings, time_scale, digits)
        repetitions = [Repetition(set=len(sets) + 1, **row) for row in rows]
        if sets:
            rest = (repetitions[0].start - sets[-1].end) * time_scale
            sets[-1] = replace(sets[-1], rest=_rounded(rest))
        measures = set_measures(timings, time_scale)
        curve = curve and _from_rest(curve, timings)
        sets.append(replace(one, repetitions=repetitions, curve=curve, **measures))
    return replace(subject, sets=sets)


def repetition_measures(
    timings: Sequence[Timing], time_scale: float, digits: int = 3
) -> list[dict[str, Any]]:
    """The fields of each repetition of a set, but for the set's number."""
    start, end, arrival, departure, extent = np.array(timings).T
    turn = np.array([one.turn for one in timings])
    has_ends = ~np.isnan(turn[:-1] + turn[1:])
    columns = {
        "start": start,
        "end": end,
        "duration": (end - start) * time_scale,
        "turn": turn,
        "out": (arrival - start) * time_scale,
        "back": (end - departure) * time_scale,
        "pause": np.append(np.where(has_ends, start[1:] - end[:-1], np.nan), np.nan) * time_scale,
        "range": extent / _median(extent),
    }
    return [
        {name: _rounded(values[row], digits) for name, values in columns.items()}
        for row in range(len(timings))
    ]


def set_measures(timings: Sequence[Timing], time_scale: float) -> dict[str, Any]:
    """A repetition that lacks a half has no part in the measures of duration."""
    start, end, arrival, departure, extent = np.array(timings).T
    holds, pauses = departure - arrival, start[1:] - end[:-1]
    durations = np.where(np.isnan(holds), np.nan, end - start)
    whole, halts = durations[~np.isnan(durations)], None
    if len(whole):
        halt = _HALT * (np.median(whole) + usual_pause(pauses))
        stops = pauses, holds[~np.isnan(holds)]
        halts = sum(int((kind - usual_pause(kind) > halt).sum()) for kind in stops)
    return {
        "duration_cv": _rounded(whole.std(ddof=1) / whole.mean()) if len(whole) > 1 else None,
        "duration_trend": _trend(durations),
        "range_trend": _trend(extent),
        "halts": halts,
        "mean_rate": tempo_of(len(timings), float(end[-1] - start[0]) * time_scale),
    }


def _trend(values: Floats) -> float | None:
    """The relative change from the first repetition to the last, along a fitted line."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) < _FEWEST_FOR_A_TREND:
        return None
    first, last = np.polyval(np.polyfit(known, values[known], 1), [0, len(values) - 1])
    return _rounded(max(last, 0) / first - 1) if first > 0 else None


def _from_rest(curve: Curve, timings: list[Timing]) -> Curve | None:
    """The part of a curve that is in its set, with 0 at rest and 1 at the median turn."""
    start, end, arrival, departure, _ = np.array(timings).T
    rests = np.sort([*start[~np.isnan(arrival)], *end[~np.isnan(departure)]])
    if not len(rests):
        return None
    times = curve.times[slice(*curve.times.searchsorted([start[0], end[-1]]))]
    values = np.interp(times, *curve) - np.interp(times, rests, np.interp(rests, *curve))
    return Curve(times, values / _median(np.interp([one.turn for one in timings], times, values)))


def _median(values: Floats) -> float:
    return math.nan if np.isnan(values).all() else float(np.nanmedian(values))


def _rounded(value: float, digits: int = 3) -> float | None:
    return None if math.isnan(value) else round(float(value), digits) + 0.0  # never -0.0
