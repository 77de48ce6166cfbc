"""The start, turn, end and extent of each repetition, read from its set's movement curve."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data.prediction import Curve
from data.records import TimeRange
from data.sets import Spans
from heads.measures.curve import PHASES, cycles_of, gaps_in, movement_curve
from heads.measures.poses import Floats, Poses
from heads.measures.resting import levels_of, resting_level, shifted_to_rest

_FEWEST_SAMPLES = 2.5  # in a period
_MOST_MISSING = 0.2  # of a repetition's samples
_SEARCH, _SEARCH_BETWEEN_ENDS = 0.35, 0.2  # periods on either side of an expected boundary
_ONSET = 0.05  # of the way
_STOP = 0.05, 0.15  # periods. A shorter stop is only a turn, and a longer one counts in full.
_WHOLE, _WHOLE_AT_AN_END, _WHOLE_IF_CUT_OFF = 0.5, 0.6, 0.8
_UNDER_WAY = 0.6  # of its top speed. A half that is so fast at the edge of the video is cut short.
_AT_REST = 0.01  # of the way, from one sample to the next
_DIRECT = 0.75  # There and back must be so much of all the distance that the curve travels.
_SAME_BOUNDARY = 0.2  # of a repetition. A label that is further off marks another movement.
_SECOND_STROKE = 0.3  # of the way. A smaller setback is only a wobble.


class Timing(NamedTuple):
    """One repetition, in seconds of the file. NaN is unknown."""

    start: float
    end: float
    arrival: float = math.nan  # at the far pose
    departure: float = math.nan  # from it
    extent: float = math.nan  # in the curve's unit

    @property
    def is_measured(self) -> bool:
        return not math.isnan(self.turn)

    @property
    def turn(self) -> float:
        """The middle of the stay at the far pose, or the end of that stay that is known."""
        ends = self.arrival, self.departure
        return float(np.fmin(*ends) + np.fmax(*ends)) / 2

    def within(self, start: float, end: float) -> "Timing":
        """Move the boundaries. If that leaves no time for a half, the measures are dropped."""
        if any(time < start or time > end for time in (self.arrival, self.departure)):
            return Timing(start, end)
        return self._replace(start=start, end=end)


def time_repetitions(
    sources: Sequence[Poses], spans: Spans, limits: TimeRange, rested_at: float | None = None
) -> tuple[list[Timing], Curve | None]:
    """Time the counter's repetitions of one set, from the first source that shows most of them.

    If none does, they keep their `spans`. They stay within the `limits`. `rested_at` is as for
    `resting_level`. The curve rises away from the resting pose.
    """
    for poses in sources:
        if found := _timed(poses, spans, limits, rested_at):
            return found
    return [Timing(*span) for span in spans.tolist()], None


def time_checked_repetitions(
    sources: Sequence[Poses], spans: Spans, limits: TimeRange
) -> tuple[list[Timing], Curve | None]:
    """Time repetitions whose `spans` are labels, which stay as they are.

    A label may start at the resting pose or at another, so the one that fits more is used.
    """
    candidates = []
    for rested_at in (None, spans[len(spans) // 2, 0]):
        timings, curve = time_repetitions(sources, spans, limits, rested_at)
        candidates.append(([*map(_at_label, timings, spans.tolist())], curve))
    return max(candidates, key=lambda found: sum(one.is_measured for one in found[0]))


def _at_label(timing: Timing, span: list[float]) -> Timing:
    start, end = span
    error = max(abs(timing.start - start), abs(timing.end - end))
    is_same = error <= _SAME_BOUNDARY * (end - start)
    return timing.within(start, end) if is_same else Timing(start, end)


def _timed(
    poses: Poses, spans: Spans, limits: TimeRange, rested_at: float | None
) -> tuple[list[Timing], Curve] | None:
    samples = np.median(np.diff(poses.times.searchsorted(spans)))
    if samples < _FEWEST_SAMPLES or (np.diff(spans) <= 0).any():
        return None
    if not (curve := movement_curve(poses, spans, limits)):
        return None
    if np.median([*map(_second_stroke, cycles_of(curve, spans))]) > _SECOND_STROKE:
        return None  # Each span holds a pair of strokes, and its timing might keep only one.
    rest = resting_level(curve, spans, rested_at)
    curve = Curve(curve.times, -curve.values) if rest > 0 else curve
    if abs(rest) < 1:
        away = np.abs(levels_of(curve, spans) + abs(rest))
        timings = _timings(curve, away, spans, _SEARCH_BETWEEN_ENDS)
    else:
        timings = []
        for unbroken in np.split(spans, gaps_in(spans)):
            moved = shifted_to_rest(curve, unbroken)
            timings += max((_timings(curve, curve.values, m, _SEARCH) for m in moved), key=_covered)
    timings = _joined(_without_unseen(timings, poses), limits)
    if not poses.is_to_scale:
        timings = [one._replace(extent=math.nan) for one in timings]
    is_shown = 2 * sum(one.is_measured for one in timings) >= len(spans)
    return (timings, curve) if is_shown and all(one.start < one.end for one in timings) else None


def _second_stroke(cycle: Floats) -> float:
    """How far a cycle turns back on its way up or down, as a share of its whole way."""
    cycle = np.roll(cycle, -cycle.argmin())  # It may start at any phase.
    top = cycle.argmax()
    halves = cycle[: top + 1], cycle[top:][::-1]
    setback = max((np.maximum.accumulate(half) - half).max() for half in halves)
    return float(setback / (np.ptp(cycle) or 1))


def _timings(curve: Curve, away: Floats, expected: Spans, search: float) -> list[Timing]:
    """`away` is least where the subject is at rest."""
    times, lengths = curve.times, np.pad(np.diff(expected)[:, 0], 1, "edge")
    reach = search * np.minimum(lengths[:-1], lengths[1:])
    reach = np.column_stack([reach[:-1], reach[1:]])
    lows = times.searchsorted(expected - reach).clip(0, len(times) - 1)
    highs = np.maximum(times.searchsorted(expected + reach), lows + 1)
    timings = []
    for number, (start, end) in enumerate(expected.tolist()):
        (earliest, low), (high, latest) = lows[number], highs[number]
        first, last = _lowest(away, earliest, high), _lowest(away, low, latest)
        is_first, is_last = number == 0, number == len(expected) - 1
        # Where a set starts or ends at the far pose, the search has slid into the repetition.
        first = earliest if is_first and first >= high else first
        last = latest - 1 if is_last and last < low else last
        part = slice(first, max(first, last) + 1)
        values = curve.values[part]
        shares = (
            _whole_share(values, is_first, is_cut_off=first == 0),
            _whole_share(values[::-1], is_last, is_cut_off=last == len(times) - 1),
        )
        timing = _timing(times[part], values, away[part], shares) or Timing(start, end)
        has_out, has_back = np.isfinite([timing.arrival, timing.departure])
        is_sound = (has_out or is_first) and (has_back or is_last)
        timings.append(timing if is_sound else Timing(start, end))
    return timings


def _lowest(values: Floats, first: int, stop: int) -> int:
    """The lowest sample of a range or, if the values go on falling beyond it, where they stop."""
    at = first + int(values[first:stop].argmin())
    while at > 0 and values[at - 1] < values[at]:
        at -= 1
    while at < len(values) - 1 and values[at + 1] < values[at]:
        at += 1
    return at


def _whole_share(values: Floats, is_at_an_end: bool, is_cut_off: bool) -> float:
    """How much of the longer half's way the first half of `values` must cover to be whole."""
    if not is_cut_off:
        return _WHOLE_AT_AN_END if is_at_an_end else _WHOLE
    speeds = np.diff(values, prepend=values[0])
    return 1 if speeds[:3].max() > _UNDER_WAY * speeds.max() else _WHOLE_IF_CUT_OFF


def _timing(
    times: Floats, values: Floats, away: Floats, shares: tuple[float, float]
) -> Timing | None:
    """Time a curve that runs from one rest to the next. One of its halves may be lacking."""
    top = int(values.argmax())
    halves = values[top] - values[[0, -1]]
    has_out, has_back = is_whole = halves > halves.max() * np.array(shares)
    is_moving_at_top = np.ptp(values[max(top - 1, 0) : top + 2]) > _AT_REST * halves.max()
    if not is_whole.any() or (top in (0, len(times) - 1) and is_moving_at_top):
        return None
    out, back = slice(top + 1), slice(top, None)
    start, end, arrival, departure = times[0], times[-1], math.nan, math.nan
    if has_out:
        start, arrival = _onset(times[out], away[out]), _onset(times[out][::-1], values[out][::-1])
    if has_back:
        departure = _onset(times[back], values[back])
        end = _onset(times[back][::-1], away[back][::-1])
    if has_out and has_back:
        arrival, departure = _stop(arrival, departure, end - start, (arrival + departure) / 2)
    elif halves.min() < _ONSET * halves.max():  # It stays at the far pose.
        start, end = (start, arrival) if has_out else (departure, end)
    # A pendulum also swings past its rest.
    extents = halves[is_whole] + min(values[0], values[-1]) - values.min()
    travelled = np.abs(np.diff(np.interp(start + PHASES * (end - start), times, values))).sum()
    if not end > start or extents.sum() + halves[~is_whole].sum() < _DIRECT * travelled:
        return None
    return Timing(*map(float, (start, end, arrival, departure, extents.mean())))


def _onset(times: Floats, values: Floats) -> float:
    """When a movement from the first value to the last begins. The times may run backwards.

    It starts with a constant acceleration, and so takes twice as long to go four times as far.
    """
    way = (values - values[0]) / (values[-1] - values[0] or 1)
    late = int(np.argmax(way >= 4 * _ONSET))
    if not late:
        return float(times[0])
    early = np.flatnonzero(way[:late] < _ONSET)[-1]
    soon = np.interp(_ONSET, way[early : early + 2], times[early : early + 2])
    later = np.interp(4 * _ONSET, way[late - 1 : late + 1], times[late - 1 : late + 1])
    return float(np.clip(2 * soon - later, *sorted(times[[0, -1]])))


def _stop(begins: float, ends: float, period: float, turn: float) -> tuple[float, float]:
    """Shrink a brief stop to the moment of its turn. A gradual change adds no jitter."""
    kept = float(np.interp((ends - begins) / period, _STOP, [0, 1]))
    return turn + kept * (begins - turn), turn + kept * (ends - turn)


def _covered(timings: list[Timing]) -> float:
    """The way that all measured halves cover."""
    return float(np.nansum([one.extent * np.isfinite(one[2:4]).sum() for one in timings]).round(9))


def _without_unseen(timings: list[Timing], poses: Poses) -> list[Timing]:
    spans = np.array(timings)[:, :2]
    missing, samples = (np.diff(t.searchsorted(spans))[:, 0] for t in (poses.missing, poses.times))
    is_seen = missing <= _MOST_MISSING * samples
    return [one if seen else Timing(*one[:2]) for one, seen in zip(timings, is_seen, strict=True)]


def _joined(timings: list[Timing], limits: TimeRange) -> list[Timing]:
    """Let neighbours share a boundary, unless there is a pause between them."""
    spans = np.array(timings)[:, :2].clip(*limits)
    for number in range(len(timings) - 1):
        end, start = spans[number, 1], spans[number + 1, 0]
        is_measured = [one.is_measured for one in timings[number : number + 2]]
        shared = float(np.average([end, start], weights=is_measured if any(is_measured) else None))
        period = np.mean([one.end - one.start for one in timings[number : number + 2]]) or 1
        spans[number, 1], spans[number + 1, 0] = _stop(end, start, float(period), shared)
    return [one.within(*span) for one, span in zip(timings, spans.tolist(), strict=True)]
