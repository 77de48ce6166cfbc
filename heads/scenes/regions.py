"""Where subjects are: their boxes, and the tracks of their clusters through time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch.nn import functional as F

from data.records import Crop
from heads.inputs.targets import Floats
from heads.scenes.classifiers import shipped
from heads.scenes.clips import Clip
from heads.scenes.clusters import cluster_predictors, merged, odds_of_pairs, subjects_among
from heads.scenes.rhythms import DRIFT, Rhythms, rhythms_of

_BY_CHANCE = 0.25  # This share of the windows may show a second subject by chance.
# A subject needs this share of the strongest one's rhythmic energy, because a lamp may flicker.
# It rests while it has less than this share of its own.
_FAINTEST = 0.05
_CLEAR = 0.2  # A lone subject needs this share of its energy to be rhythmic.
_CERTAIN = 0.8  # With this share, a cluster is known to repeat.
_INSIDE = 0.2  # A cell shows a subject if it has this share of the energy of its strongest cell.
_REACH = 2.4  # A box reaches this many standard deviations from its centre.
_TOWARDS = 0.55  # It reaches at most this share of the way to another subject's centre.
_TRAVEL = 0.5  # A box moves if its subject travels more than this share of its size.


class Box(NamedTuple):
    """In shares of the picture."""

    top: float = 0
    left: float = 0
    bottom: float = 1
    right: float = 1

    @property
    def area(self) -> float:
        return (self.bottom - self.top) * (self.right - self.left)

    def within(self, area: Crop) -> Crop:
        x, y, width, height = area
        left, top = int(self.left * width), int(self.top * height)
        right, bottom = round(self.right * width), round(self.bottom * height)
        return x + left, y + top, max(right - left, 1), max(bottom - top, 1)


@dataclass(frozen=True)
class Track:
    """A box of one size that follows a subject. Pairs are (down, across), in shares."""

    times: Floats  # A fixed box has only one.
    centres: Floats  # [times, 2]
    size: Floats  # [2]

    @property
    def is_fixed(self) -> bool:
        return len(self.times) == 1

    @property
    def extent(self) -> Box:
        low, high = self.centres.min(0) - self.size / 2, self.centres.max(0) + self.size / 2
        return Box(*np.concatenate([low, high]).clip(0, 1).tolist())

    def centres_at(self, times: Floats) -> Floats:
        return np.column_stack([np.interp(times, self.times, axis) for axis in self.centres.T])

    def framings(self, times: Floats) -> Floats | None:
        """[times, 2, 3]: affine maps (x, y) from the box to its extent. A fixed box has none."""
        if self.is_fixed:
            return None
        low, high = np.reshape(self.extent, (2, 2))
        size = (self.size / (high - low)).clip(max=1)
        corners = ((self.centres_at(times) - low) / (high - low) - size / 2).clip(0, 1 - size)
        scales = np.broadcast_to(np.diag(size[::-1]), (len(times), 2, 2))
        return np.concatenate([scales, corners[:, ::-1, None]], axis=2)

    def clear_of(self, others: list["Track"]) -> "Track":
        """The same track with a box that usually leaves out the other subjects."""
        size = self.size.copy()
        for other in others:
            apart = np.median(np.abs(other.centres_at(self.times) - self.centres), axis=0)
            axis = apart.argmax()
            size[axis] = np.clip(2 * _TOWARDS * apart[axis], size[axis] / 2, size[axis])
        return replace(self, size=size)


class Cluster(NamedTuple):
    window: int  # in which it was found
    weights: Floats  # [cells]: the rhythmic energy of its cells, and zero for the others
    odds: float  # the log odds that it is one of several subjects, or zero if it is alone
    is_certain: bool  # So much of its energy is rhythmic that it cannot be noise.


class _Window(NamedTuple):
    tokens: slice
    changes: Floats  # [samples, cells]: each sample's share of a cell's change
    rhythm: Floats  # [cells]
    apart: Floats  # [cells, cells]: the log odds that two cells show different things
    clusters: list[Cluster]  # the subjects, or else the strongest clear cluster


class CellRhythms:
    """The rhythm of each cell of a clip's grid, in windows of a few seconds."""

    def __init__(self, clip: Clip) -> None:
        self.clip, self.windows = clip, list[_Window]()
        for index, rhythms in enumerate(rhythms_of(clip)):
            self._rate = rhythms.rate
            self.windows.append(_clustered(index, rhythms))

    def clusters(self) -> list[Cluster]:
        """Those of a window that shows separate subjects well. The strongest is first."""
        found = [window.clusters for window in self.windows if window.clusters]
        found.sort(key=lambda some: -sum(one.odds for one in some))
        return found[int(_BY_CHANCE * len(found))] if found else []

    def clip_of(self, cluster: Cluster, grid: int) -> Clip:
        """The cells around a cluster in its window, pooled to a grid."""
        window = self.windows[cluster.window]
        box = self._track([(window, cluster.weights)]).extent
        return clip_in(self.clip.tokens(window.tokens.start, window.tokens.stop), box, grid)

    def track_of_all(self) -> Track:
        """The track of all the rhythmic movement."""
        return self._track([(window, window.rhythm) for window in self.windows])

    def tracks(self, clusters: list[Cluster]) -> list[Track]:
        """Follow clusters from their own window to the start and the end of the clip."""
        start, first = clusters[0].window, np.array([cluster.weights for cluster in clusters])
        weights = np.repeat(first[:, None], len(self.windows), axis=1)
        for onwards in (range(start + 1, len(self.windows)), range(start - 1, -1, -1)):
            last_seen = first
            for index in onwards:
                weights[:, index] = found = _reassigned(last_seen, self.windows[index])
                last_seen = np.where(found.any(1, keepdims=True), found, last_seen)
        tracks = [self._track([*zip(self.windows, own, strict=True)]) for own in weights]
        return [track.clear_of([t for t in tracks if t is not track]) for track in tracks]

    def _track(self, weights: list[tuple[_Window, Floats]]) -> Track:
        """`weights` are a subject's rhythmic energy in the cells of consecutive windows."""
        side = self.clip.grid
        energy = np.concatenate([window.changes * own for window, own in weights])
        energy = gaussian_filter1d(energy, DRIFT / 4 * self._rate, axis=0)
        energy = (energy - _INSIDE * energy.max(1, keepdims=True)).clip(0) + 1e-20
        times = np.concatenate([self.clip.edges[window.tokens] for window, _ in weights])
        places = (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
        totals = energy.sum(1)
        is_active = totals >= _INSIDE * np.average(totals, weights=totals)
        times, energy, totals = times[is_active], energy[is_active], totals[is_active]

        def size_around(centres: Floats) -> Floats:
            variances = (energy @ places**2 - 2 * centres * (energy @ places)) / totals[:, None]
            variance = np.average(variances + centres**2, axis=0, weights=totals)
            return 2 * _REACH * np.sqrt(variance + 1 / (12 * side**2))  # A cell has a width too.

        centres = energy @ places / totals[:, None]
        if (np.ptp(centres, axis=0) <= _TRAVEL * size_around(centres)).all():
            times, centres = times[:1], np.average(centres, axis=0, weights=totals)[None]
        return Track(times, centres, size_around(centres))


def clip_in(clip: Clip, box: Box, grid: int) -> Clip:
    """The cells that lie mostly in a box, pooled to a grid."""
    side = clip.grid
    top, left, bottom, right = np.round(np.multiply(box, side)).astype(int)
    rows, columns = slice(min(top, bottom - 1), bottom), slice(min(left, right - 1), right)
    cells = torch.from_numpy(clip.features[:, rows, columns]).permute(0, 3, 1, 2)
    pooled = F.adaptive_avg_pool2d(cells, grid).permute(0, 2, 3, 1)
    return Clip(np.ascontiguousarray(pooled.numpy()), clip.edges)


def _clustered(index: int, rhythms: Rhythms) -> _Window:
    apart = odds_of_pairs(shipped("cells"), rhythms.predictors)
    weights = merged(rhythms.rhythm, apart)
    pairs = odds_of_pairs(shipped("clusters"), cluster_predictors(weights, rhythms, apart))
    notable = np.count_nonzero(weights.sum(1) >= _FAINTEST * weights[0].sum())
    subjects = subjects_among(pairs[:notable, :notable])
    rhythmic = weights.sum(1) / ((weights > 0) @ rhythms.energy)  # of each cluster's energy
    if len(subjects) < 2:
        subjects = dict.fromkeys(np.flatnonzero(rhythmic > _CLEAR)[:1].tolist(), 0.0)
    clusters = [
        Cluster(index, weights[i], odds, bool(rhythmic[i] >= _CERTAIN))
        for i, odds in subjects.items()
    ]
    return _Window(rhythms.tokens, rhythms.changes, rhythms.rhythm, apart, clusters)


def _reassigned(weights: Floats, window: _Window) -> Floats:
    """Give each cell to the cluster whose earlier cells now show the same thing."""
    shares = weights * window.rhythm
    apart = shares @ window.apart / shares.sum(1, keepdims=True)
    moved = window.rhythm * ((apart == apart.min(0)) & (apart < 0))
    # A subject that rests is not found, and must not take the cells of another.
    is_found = (moved * (weights > 0)).sum(1) > _FAINTEST * weights.sum(1)
    return moved * is_found[:, None]
