"""Regions of the picture that may repeat independently. No network looks at them yet.

Cells that show one subject return to the same look at the same times, so their matrices of
self-similarity over time agree. Those of two subjects at different tempos do not.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from data.records import Crop
from heads.inputs.targets import Floats
from heads.scenes.clips import Clip

_RATE = 15  # tokens a second that are looked at
_WINDOW, _DRIFT, _SMOOTH = 8.0, 2.5, 0.15  # seconds: looked at together, too slow, and too near
_TESTED = 2  # windows
_MOST_REGIONS = 6
_APART = 0.35  # Cells that agree more show one subject.
_TOUCHING = 0.14  # The same, where no stiller cell parts them.
_PARTED = 0.4  # of the agreement within two sides of the picture, which is too much across them
_LOUD = 0.05  # of the first region's rhythmic movement, which another needs at the same time
_CLEAR = 0.25  # of a cell's movement must be rhythmic
_INSIDE = 0.25  # of the movement at a region's heart, which a cell needs to belong to it
_BORDER = 1 / 6  # of the picture: what lies wholly so near its edge is background
_OVERLAP = 1 / 3  # of a region: one that shares more with another is a part of it
_MARGIN = 0.5  # cells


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
class Region:
    rows: slice
    columns: slice

    def of(self, clip: Clip, grid: int) -> Clip:
        """Its cells alone, on another grid."""
        cells = torch.from_numpy(clip.features[:, self.rows, self.columns]).permute(0, 3, 1, 2)
        return Clip(F.adaptive_avg_pool2d(cells, grid).permute(0, 2, 3, 1).numpy(), clip.edges)

    def box(self, grid: int, others: list["Region"]) -> Box:
        """With a margin on each side that does not border on another region."""
        sides = self._sides.astype(float)
        for side, outwards in enumerate([-_MARGIN, -_MARGIN, _MARGIN, _MARGIN]):
            wider = sides + outwards * np.eye(4)[side]
            if all(other._overlap(wider) <= other._overlap(sides) for other in others):
                sides = wider
        return Box(*(sides / grid).clip(0, 1).tolist())

    def is_beside(self, other: "Region") -> bool:
        """Rather than above or below it, as a person's arms are above their legs."""
        shared = min(self.columns.stop, other.columns.stop) - max(
            self.columns.start, other.columns.start
        )
        return 2 * shared < min(r.columns.stop - r.columns.start for r in (self, other))

    def overlaps(self, other: "Region") -> bool:
        smaller = min(region._overlap(region._sides) for region in (self, other))
        return self._overlap(other._sides) > _OVERLAP * smaller

    def is_on_the_border(self, grid: int) -> bool:
        top, left, bottom, right = self._sides
        return bool(min(bottom, right, grid - top, grid - left) <= _BORDER * grid)

    @property
    def _sides(self) -> np.ndarray:
        return np.array([self.rows.start, self.columns.start, self.rows.stop, self.columns.stop])

    def _overlap(self, sides: Floats) -> float:
        own = self._sides
        return float((np.minimum(own, sides)[2:] - np.maximum(own, sides)[:2]).clip(0).prod())


class CellRhythms:
    """How each cell of a clip's grid moves. A region is known by its heart, which is one cell."""

    def __init__(self, clip: Clip) -> None:
        self.clip, self.grid = clip, clip.grid
        rate = len(clip) / np.ptp(clip.edges)
        stride = max(round(rate / _RATE), 1)
        starts = np.linspace(0, len(clip), max(round(len(clip) / rate / _WINDOW), 1) + 1)
        windows = np.column_stack([starts[:-1], starts[1:]]).astype(int)
        self._windows = windows[windows[:, 0] < windows[:, 1]]
        # Small results that were kept one by one would pin each window's freed memory.
        shape = len(self._windows), self.grid**2
        energy, rhythm = np.empty((2, *shape))
        agreement = np.empty((*shape, self.grid**2))
        for i, (first, last) in enumerate(self._windows):
            measures = _measure(torch.from_numpy(clip.features[first:last:stride]), rate / stride)
            energy[i], rhythm[i], agreement[i] = (measure.numpy() for measure in measures)
        together = np.minimum(rhythm[:, :, None], rhythm[:, None]) + 1e-20
        self._rhythms, self._rhythm = rhythm, rhythm.sum(0) + 1e-20
        self.clarity = (rhythm**2).sum(0) / ((rhythm * energy).sum(0) + 1e-20)
        self._together = together.sum(0)
        self._agreement = ((agreement * together).sum(0) / self._together).clip(0, 1)

    def hearts(self) -> list[int]:
        """The most rhythmic cell, and then each that is rhythmic but agrees with none so far."""
        strength = self._rhythm * self.clarity
        tried, found = [int(strength.argmax())], list[int]()
        is_notable = self._together[tried[0]] >= _LOUD * self._rhythm[tried[0]]
        while len(tried) < _MOST_REGIONS:
            agreement = self._agreement[tried].max(0)
            is_eligible = is_notable & (agreement < _APART) & (self.clarity >= _CLEAR)
            is_eligible[tried] = False
            if not is_eligible.any():
                break
            tried.append(int((strength * (1 - agreement) ** 3 * is_eligible).argmax()))
        for heart in tried:
            *others, region = self.regions([*found, heart])
            is_apart = all(
                self._are_apart((heart, at), region, other)
                for at, other in zip(found, others, strict=True)
            )
            if is_apart and not region.is_on_the_border(self.grid):
                found.append(heart)
        return found or tried[:1]

    def regions(self, hearts: list[int]) -> list[Region]:
        """Each cell goes to the heart with which it agrees most."""
        agreement, regions = self._agreement[hearts], []
        for i, heart in enumerate(hearts):
            weights = self._rhythm * agreement[i] * (agreement.argmax(0) == i)
            inside = weights >= _INSIDE * weights[heart]
            islands, _ = ndimage.label(inside.reshape(self.grid, -1), np.ones((3, 3)))
            regions.append(Region(*ndimage.find_objects(islands)[islands.flat[heart] - 1]))
        return regions

    def sides(self) -> dict[int, Region]:
        """Left and right by their hearts, if some line parts all the rhythm in two. Else none."""
        strength = self._rhythm * self.clarity.clip(0, 1)
        columns, best, found = np.arange(self.grid**2) % self.grid, _PARTED, {}
        for line in range(2, self.grid - 1):
            weights = strength * [columns < line, columns >= line]
            (left, across), (_, right) = weights @ self._agreement @ weights.T
            is_shared = weights.sum(1).min() >= _LOUD * strength.sum()
            if is_shared and across < best * (left * right) ** 0.5:
                best = across / (left * right) ** 0.5
                spans = slice(0, line), slice(line, self.grid)
                regions = (Region(slice(0, self.grid), span) for span in spans)
                found = dict(zip(weights.argmax(1).tolist(), regions, strict=True))
        return dict(sorted(found.items(), key=lambda side: -strength[side[0]]))

    def busiest(self, heart: int, other: int) -> tuple[int, int]:
        """The tokens of a stretch in which two cells are both rhythmic. It is enough for a test."""
        together = np.convolve(self._rhythms[:, [heart, other]].min(1), np.ones(_TESTED))[
            _TESTED - 1 :
        ]
        chosen = self._windows[together.argmax() :][:_TESTED]
        return int(chosen[0, 0]), int(chosen[-1, 1])

    def everything(self) -> Region:
        """The region of all rhythmic movement."""
        inside = self._rhythm >= _INSIDE * self._rhythm.max()
        return Region(*ndimage.find_objects(inside.reshape(self.grid, -1).astype(int))[0])

    def _are_apart(self, hearts: tuple[int, int], one: Region, other: Region) -> bool:
        if one.overlaps(other):
            return False
        # Noise lowers the agreement within one subject, so a clear pair may agree more.
        most = max(_TOUCHING, _APART * self.clarity[list(hearts)].min() ** 3)
        is_unrelated = one.is_beside(other) and self._agreement[hearts] < most
        return bool(is_unrelated or self._is_parted(*hearts))

    def _is_parted(self, one: int, other: int) -> bool:
        """Whether a stiller cell lies on the line between two."""
        ends = np.array([divmod(one, self.grid), divmod(other, self.grid)])
        points = np.linspace(ends[0], ends[1], int(np.ptp(ends, axis=0).max()) + 1)
        rows, columns = points.round().astype(int).T
        line = self._rhythm[rows * self.grid + columns]
        return bool(line.min() < 2 * _INSIDE * line[[0, -1]].min())


def _measure(features: Tensor, rate: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's movement, how much of that comes back, and how far each two cells agree."""
    cells = features.flatten(1, 2).transpose(0, 1).float()  # [cells, tokens, channels]
    tokens = torch.arange(cells.shape[1])
    apart = (tokens[:, None] - tokens).abs()
    near = (apart <= _DRIFT * rate / 2).float()
    moved = cells - near / near.sum(1, keepdim=True) @ cells
    # Each channel is measured against its own spread, so that no encoder's scale matters.
    spread = cells.var((0, 1), correction=0)
    moved /= (spread + 0.1 * spread.mean() + 1e-20).sqrt()
    similarity = (moved @ moved.mT).flatten(1)
    by_lag = torch.zeros(len(cells), len(tokens)).index_add_(1, apart.flatten(), similarity)
    by_lag[:, 1:] /= 2
    rebound = by_lag - by_lag.cummin(1).values
    patterns = F.normalize(similarity * (apart.flatten() > _SMOOTH * rate))
    return by_lag[:, 0], rebound.amax(1), patterns @ patterns.T
