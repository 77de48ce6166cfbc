"""The movement curve of one set: one number for each sample, which follows the movement.

Each repetition is projected onto its own main direction, so a subject may change its place or its
side between two of them. The pieces are joined, each with the sign that agrees with those before.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter1d, map_coordinates

from data.prediction import Curve
from data.records import TimeRange
from data.sets import Spans
from heads.measures.poses import Floats, Poses

PHASES = (np.arange(32) + 0.5) / 32  # A curve has at least so many samples in a period.

_LIVELIEST = 0.1  # the share of the points that make the curve
_MARGIN = 1.0  # periods before and after a set
_GAP = 0.25  # periods. After so long a pause, the counter may start again at another phase.
# A piece's sign follows its shape in time, with a weight of 1, and its direction in space.
_SHAPE_AFTER_A_GAP, _DIRECTION = 0.3, 0.6
_TOLERATED_NOISE = 0.02  # of the range
_WIDEST_SMOOTHING = 1 / 16  # periods


def movement_curve(poses: Poses, spans: Spans, limits: TimeRange) -> Curve | None:
    """`spans` are the counter's repetitions. The curve's sign and unit are arbitrary.

    There is no curve if the poses do not return to where they were.
    """
    times, margin = poses.times, _MARGIN * period_of(spans)
    middles = (spans[:-1, 1] + spans[1:, 0]) / 2
    first, last = max(spans[0, 0] - margin, limits[0]), min(spans[-1, 1] + margin, limits[1])
    cuts = _nearest(times, [min(first, spans[0, 0]), *middles, max(last, spans[-1, 1])])
    cycles, follows_gap = _nearest(times, spans) - cuts[:-1, None], set(gaps_in(spans))
    steps, usual_shape, usual_direction = [np.zeros(1)], np.zeros_like(PHASES), np.zeros(1)
    drifts = []
    for number, (start, end) in enumerate(cycles):
        values, direction, drift = _projected(poses.between(*cuts[number : number + 2]), start, end)
        drifts.append(drift)
        shape = _closed(np.interp(start + PHASES * (end - start), np.arange(len(values)), values))
        shape -= shape.mean()
        agreement = np.clip(shape @ usual_shape / (usual_shape @ usual_shape or 1), -1, 1)
        if number in follows_gap:
            agreement, usual_shape = agreement * _SHAPE_AFTER_A_GAP, 0 * usual_shape
        agreement += _DIRECTION * np.sum(direction * _unit(usual_direction))
        sign = -1 if agreement < 0 else 1
        usual_shape = (usual_shape + sign * shape) / 2
        usual_direction = (usual_direction + sign * direction) / 2
        steps.append(sign * np.diff(values))
    curve = Curve(times[cuts[0] : cuts[-1] + 1], np.concatenate(steps).cumsum())
    return _resampled(curve, spans) if np.median(drifts) <= poses.most_drift else None


def period_of(spans: Spans) -> float:
    return float(np.median(np.diff(spans)))


def gaps_in(spans: Spans) -> NDArray[np.int64]:
    """The repetitions that follow a pause of the counter's."""
    return 1 + np.flatnonzero(spans[1:, 0] - spans[:-1, 1] > _GAP * period_of(spans))


def cycles_of(curve: Curve, spans: Spans) -> Floats:
    """[repetitions, phases]: the curve within each span."""
    return np.interp(spans[:, :1] + np.diff(spans) * PHASES, *curve)


def _projected(poses: NDArray[np.floating], start: int, end: int) -> tuple[Floats, Floats, float]:
    """Return the liveliest points' progress, every point's main direction, and the drift."""
    cycle = _closed(poses[start : end + 1])
    energy = np.square(cycle).sum(axis=(0, 2))
    liveliest = np.argsort(-energy)[: math.ceil(_LIVELIEST * len(energy))]
    lively = cycle[:, liveliest].reshape(len(cycle), -1)
    # A circle has no main axis, so the search starts from the pose furthest from the first.
    furthest = lively[np.square(lively).sum(axis=1).argmax()]
    progress = lively @ furthest
    direction = _unit(np.tensordot(_unit(progress - progress.mean()), cycle, 1))
    poses = poses[:, liveliest]
    drift = np.linalg.norm(poses[end] - poses[start]) / (np.linalg.norm(furthest) or 1)
    return np.tensordot(poses, _unit(direction[liveliest]), 2), direction, float(drift)


def _resampled(curve: Curve, spans: Spans) -> Curve:
    """Smooth a noisy curve, and interpolate between the few samples of a fast action."""
    times, values = curve
    samples = period_of(spans) * (len(times) - 1) / (np.ptp(times) or 1)
    if len(times) < 5:
        return curve
    # For white noise, the median of the fourth differences is 5.6 standard deviations.
    noise = np.median(np.abs(np.diff(values, 4))) / 5.6
    extent = np.median(np.ptp(cycles_of(curve, spans), axis=1)) or 1
    if width := min((noise / extent / _TOLERATED_NOISE) ** 2, _WIDEST_SMOOTHING * samples):
        values = gaussian_filter1d(values, max(width, 0.1), mode="nearest")
    factor = math.ceil(len(PHASES) / max(samples, 1))
    places = np.arange((len(times) - 1) * factor + 1) / factor
    values = map_coordinates(values, [places], order=5, mode="nearest")
    return Curve(np.interp(places, np.arange(len(times)), times), values)


def _nearest(times: Floats, wanted: ArrayLike) -> NDArray[np.int64]:
    first, last = times.searchsorted([np.min(wanted), np.max(wanted)]).clip(1, len(times) - 1)
    samples = np.arange(first - 1, last + 1)
    return np.interp(np.asarray(wanted), times[samples], samples).round().astype(int)


def _closed(path: NDArray[np.floating]) -> NDArray[np.floating]:
    """Take out the net drift, so that the path ends where it starts."""
    return path - np.linspace(path[0], path[-1], len(path))


def _unit(vector: NDArray[np.floating]) -> Floats:
    return vector / (np.linalg.norm(vector) or 1)
