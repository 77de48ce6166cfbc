"""A subject's pose at each sample: points tracked through optical flow, or else features."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from data.records import IMPORTED
from data.store.formats.base import Features
from data.views import MOTION
from heads.inputs.features import VideoFeatures

Floats = NDArray[np.float64]
Box = tuple[float, float, float, float]  # top, left, bottom and right, in shares of the picture
Vectors = NDArray[np.complex64]  # x + iy, in shares of the picture

_POINTS = 20  # along each side of a region
_CAMERA_FITS = 4
_FLOW_NOISE = 3e-4  # of the picture, from one sample to the next


class Poses(Protocol):
    # How far from its first pose a repetition may end, as a share of how far it goes.
    most_drift: ClassVar[float]

    @property
    def is_to_scale(self) -> bool:
        """Whether a movement that is twice as large changes the poses twice as much."""

    @property
    def times(self) -> Floats:
        """Each sample's time, rising."""

    @property
    def missing(self) -> Floats:
        """The times of the samples that are unknown."""

    def between(self, first: int, last: int) -> NDArray[np.floating]:
        """[samples, points, coordinates], from the first sample to the last, both included."""


@dataclass(frozen=True)
class TrackedPoints:
    """Each call tracks a new grid of points, so that errors do not add up over a set."""

    most_drift: ClassVar[float] = 0.8  # With more, the points have lost the subject.

    times: Floats
    flow: Features  # [samples, grid, grid, 2]: the step that ends at each sample
    box: Box = (0, 0, 1, 1)
    is_to_scale: bool = True

    @property
    def missing(self) -> Floats:
        return np.empty(0)

    def between(self, first: int, last: int) -> NDArray[np.floating]:
        flow = self.flow[first + 1 : last + 1].astype(np.float32).view(np.complex64)[..., 0]
        (top, left, bottom, right), grid = self.box, self.flow.shape[1]
        shares = (np.arange(_POINTS) + 0.5) / _POINTS
        across, down = left + shares * (right - left), top + shares * (bottom - top)
        points = np.add.outer(1j * down, across).ravel()
        moves = np.zeros((len(flow) + 1, len(points)), np.complex64)
        for move, field, camera in zip(moves[1:], flow, camera_motion(flow), strict=True):
            cells = np.array([points.imag, points.real]) * grid - 0.5
            step = map_coordinates(field, cells, order=1, mode="nearest")
            move[:] = step - (camera[0] + camera[1] * points.real + camera[2] * points.imag)
            points += step
        return moves.cumsum(axis=0).view(np.float32).reshape(len(moves), -1, 2)


@dataclass(frozen=True)
class FeaturePoses:
    """The features of the cells in a box, as one point. An all-zero sample is missing."""

    most_drift: ClassVar[float] = np.inf

    times: Floats
    features: Features  # [samples, grid, grid, channels]
    box: Box = (0, 0, 1, 1)
    is_to_scale: bool = True

    @cached_property
    def missing(self) -> Floats:
        return self.times[~self.features.any(axis=(1, 2, 3))]

    def between(self, first: int, last: int) -> NDArray[np.floating]:
        features, grid = self.features[first : last + 1], self.features.shape[1]
        corners = np.reshape(self.box, (2, 2)) * grid
        low = corners[0].round().clip(0, grid - 1).astype(int)
        high = np.maximum(corners[1].round().astype(int), low + 1)
        inside = features[:, low[0] : high[0], low[1] : high[1]].astype(np.float32)
        poses, known = inside.reshape(len(inside), 1, -1), features.any(axis=(1, 2, 3))
        if known.all() or not known.any():
            return poses
        places = np.interp(np.arange(len(poses)), np.flatnonzero(known), np.arange(known.sum()))
        before, after = (poses[known][way(places).astype(int)] for way in (np.floor, np.ceil))
        return before + (after - before) * (places % 1)[:, None, None]


def poses_of(features: VideoFeatures, box: Box) -> list[Poses]:
    """What shows the movement in a box, the best first. Times are seconds of the file."""
    time_of, entry = features.video.timeline.time_of, next(iter(features.entries.values()))
    # A view of a short video may show a frame several times.
    frames, tokens = np.unique(entry.frames.mean(axis=1), return_index=True)
    distinct = entry.features if len(tokens) == len(entry.features) else entry.features[tokens]
    # An encoder's features change nearly as much in a small movement as in a large one.
    is_signal = features.spec.name == IMPORTED
    sources: list[Poses] = [FeaturePoses(time_of(frames), distinct, box, is_signal)]
    if motion := features.entries.get(MOTION):
        sources.insert(0, TrackedPoints(time_of(motion.edges[:-1]), motion.features, box))
    return sources


def camera_motion(flow: Vectors) -> Vectors:
    """[steps, 3]: the affine motion of the background, as a shift and its change with x and y.

    The same cells are the background in every step. Where a subject fills the picture and is taken
    for the background, the movement then only changes its sign.
    """
    grid = flow.shape[1]
    y, x = (np.indices((grid, grid), np.float32).reshape(2, -1) + 0.5) / grid
    basis, cells = np.column_stack([np.ones_like(x), x, y]), flow.reshape(len(flow), grid**2)
    motion = np.zeros((len(flow), 3), np.complex64)
    motion[:, 0] = np.median(cells.real, axis=1) + 1j * np.median(cells.imag, axis=1)
    for _ in range(_CAMERA_FITS if len(flow) else 0):
        misfit = np.square(np.abs(cells - motion @ basis.T)).mean(axis=0)
        weights = 1 / (misfit + np.quantile(misfit, 0.25) + _FLOW_NOISE**2)
        motion = cells @ (np.linalg.pinv(basis * weights[:, None]) * weights).T
    return motion
