"""Clustering the cells of the picture by their rhythm, and tracking each cluster through time.

The cells that show one subject return to an earlier look after the same delays, so their
autocorrelations agree. Those of two subjects at different tempos do not. No network is used here.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch.nn import functional as F

from data.records import Crop
from data.store.formats.base import Features
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip

MOST_SUBJECTS = 8

_RATE = 15  # tokens a second that are used
_WINDOW = 8.0  # seconds that are clustered together
_DRIFT = 2.5  # seconds: a slower change is not a rhythm
_SMOOTH = 0.15  # seconds: samples that are nearer in time always look alike
_SAME_RHYTHM = 0.5  # Clusters whose autocorrelations have a greater cosine are merged.
_FAINTEST = 0.07  # A cluster needs this share of the strongest one's rhythmic energy,
_CLEAR = 0.2  # and this share of its own energy must be rhythmic.
_CERTAIN = 0.8  # With this share, it is known to repeat.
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

    @classmethod
    def fixed(cls, box: Box) -> "Track":
        low, high = np.reshape(box, (2, 2))
        return cls(np.zeros(1), (low + high)[None] / 2, high - low)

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
    is_certain: bool  # So much of its energy is rhythmic that it must repeat.


class Window(NamedTuple):
    tokens: slice
    changes: Floats  # [samples, cells]: each sample's share of a cell's change
    energy: Floats  # [cells]: the squared distance from the drifting mean
    rhythm: Floats  # [cells]: the part of the energy that comes back after some delay
    agreement: Floats  # [cells, cells]: the cosines of their autocorrelations
    likeness: Floats  # [cells, cells]: the cosines of their matrices of self-similarity


class CellRhythms:
    """The rhythm of each cell of a clip's grid, in windows of a few seconds."""

    def __init__(self, clip: Clip) -> None:
        self.clip = clip
        rate = len(clip) / np.ptp(clip.edges)
        step = max(round(rate / _RATE), 1)
        self._rate = rate / step
        windows = np.clip(round(len(clip) / rate / _WINDOW), 1, len(clip))
        bounds = np.linspace(0, len(clip), windows + 1).astype(int).tolist()
        slices = [slice(first, last, step) for first, last in pairwise(bounds)]
        self.windows = [Window(s, *_measure(clip.features[s], self._rate)) for s in slices]

    def clusters(self) -> list[Cluster]:
        """Those of the window that shows separate rhythms best. The strongest is first."""
        found = [self._clusters_in(index) for index in range(len(self.windows))]
        return max(found, key=lambda some: sum(one.weights.sum() ** 0.5 for one in some[1:]))

    def clip_of(self, cluster: Cluster, grid: int) -> Clip:
        """A cluster's cells in its window, pooled to a grid."""
        tokens, side = self.windows[cluster.window].tokens, self.clip.grid
        clip = self.clip.tokens(tokens.start, tokens.stop)
        inside = cluster.weights.reshape(side, side) >= _INSIDE * cluster.weights.max()
        cells = (clip.features * inside[..., None])[:, inside.any(1)][:, :, inside.any(0)]
        return Clip(_pooled(cells, grid), clip.edges)

    def track_of_all(self) -> Track:
        """The track of all the rhythmic movement."""
        return self._track([window.rhythm for window in self.windows])

    def tracks(self, clusters: list[Cluster]) -> list[Track]:
        """Follow clusters from their own window to the start and the end of the clip."""
        start, first = clusters[0].window, np.array([cluster.weights for cluster in clusters])
        weights = np.repeat(first[:, None], len(self.windows), axis=1)
        for onwards in (range(start + 1, len(self.windows)), range(start - 1, -1, -1)):
            last_seen = first
            for index in onwards:
                weights[:, index] = found = _reassigned(last_seen, self.windows[index])
                last_seen = np.where(found.any(1, keepdims=True), found, last_seen)
        tracks = [self._track([*by_window]) for by_window in weights]
        return [track.clear_of([t for t in tracks if t is not track]) for track in tracks]

    def _clusters_in(self, index: int) -> list[Cluster]:
        _, _, energy, rhythm, agreement, _ = self.windows[index]
        labels = _cluster_labels(agreement * np.sqrt(np.outer(rhythm, rhythm)))
        rhythms, energies = np.bincount(labels, rhythm), np.bincount(labels, energy)
        is_kept = (rhythms > _FAINTEST * rhythms.max()) & (rhythms >= _CLEAR * energies)
        kept = [label for label in np.argsort(-rhythms) if is_kept[label]]
        is_certain = rhythms >= _CERTAIN * energies
        return [Cluster(index, rhythm * (labels == k), bool(is_certain[k])) for k in kept]

    def _track(self, weights: list[Floats]) -> Track:
        """`weights` are a subject's rhythmic energy in each window's cells."""
        side, pairs = self.clip.grid, zip(self.windows, weights, strict=True)
        energy = np.concatenate([window.changes * own for window, own in pairs])
        energy = gaussian_filter1d(energy, _DRIFT / 4 * self._rate, axis=0)
        energy = (energy - _INSIDE * energy.max(1, keepdims=True)).clip(0) + 1e-20
        times = np.concatenate([self.clip.edges[window.tokens] for window in self.windows])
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
    return Clip(_pooled(clip.features[:, rows, columns], grid), clip.edges)


def _measure(features: Features, rate: float) -> list[Floats]:
    """A window's changes, energy, rhythm, agreement and likeness."""
    cells = torch.from_numpy(features).flatten(1, 2).transpose(0, 1).float()
    samples = torch.arange(cells.shape[1])
    lags = (samples[:, None] - samples).abs()
    near = (lags <= _DRIFT * rate / 2).float()
    moved = cells - near / near.sum(1, keepdim=True) @ cells  # [cells, samples, channels]
    # Each channel is measured against its own spread, so that no encoder's scale matters.
    spread = cells.var((0, 1), correction=0)
    moved /= (spread + 0.1 * spread.mean() + 1e-20).sqrt()
    products = moved @ moved.mT
    by_lag = torch.zeros(len(cells), len(samples))
    by_lag.index_add_(1, lags.flatten(), products.flatten(1))
    by_lag[:, 1:] /= 2
    rhythm = (by_lag - by_lag.cummin(1).values).amax(1)
    # Short lags weigh least, because every slow movement has the same ones.
    curves = F.normalize(by_lag * (samples / (len(samples) - samples)).sqrt())
    steps = torch.linalg.vector_norm(moved.diff(dim=1, prepend=moved[:, :1]), dim=2).square()
    patterns = F.normalize((products * (lags > _SMOOTH * rate)).flatten(1))
    changes = F.normalize(steps, p=1).T
    measures = changes, by_lag[:, 0], rhythm, curves @ curves.T, patterns @ patterns.T
    return [measure.double().numpy() for measure in measures]


def _cluster_labels(products: Floats) -> np.ndarray:
    """Agglomerative clustering of vectors, from their inner products. A cluster is their sum."""
    labels, products = np.arange(len(products)), products.copy()
    while True:
        norms = np.sqrt(products.diagonal().clip(0)) + 1e-20
        cosines = np.triu(products / np.outer(norms, norms), 1)
        one, other = divmod(int(cosines.argmax()), len(labels))
        if cosines[one, other] <= _SAME_RHYTHM:
            return labels
        products[one] += products[other]
        products[:, one] += products[:, other]
        products[other] = products[:, other] = 0
        labels[labels == other] = one


def _reassigned(weights: Floats, window: Window) -> Floats:
    """Give each cell to the cluster whose earlier cells now have the most similar rhythm."""
    shares = weights / (weights.sum(1, keepdims=True) + 1e-20)
    products = shares @ window.agreement
    cosines = products / np.sqrt((products * shares).sum(1, keepdims=True).clip(1e-20))
    moved = window.rhythm * ((cosines == cosines.max(0)) & (cosines > _SAME_RHYTHM))
    # A subject that rests is not found, and must not take the cells of another.
    is_found = (moved * (weights > 0)).sum(1) > _FAINTEST * weights.sum(1)
    return moved * is_found[:, None]


def _pooled(cells: Features, grid: int) -> Features:
    pooled = F.adaptive_avg_pool2d(torch.from_numpy(cells).permute(0, 3, 1, 2), grid)
    return np.ascontiguousarray(pooled.permute(0, 2, 3, 1).numpy())
