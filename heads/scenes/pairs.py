"""Proposing regions for a pair of subjects, from seed cells or from the picture's two sides.

In hand-held footage, clustering merges two subjects or drops the fainter one. These proposals
compare cells by their whole matrices of self-similarity.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from heads.inputs.targets import Floats
from heads.scenes.clips import Clip
from heads.scenes.regions import Box, CellRhythms, clip_in

_TESTED = 2  # windows
_MOST_REGIONS = 6
_APART = 0.35  # Cells that agree more show one subject.
_TOUCHING = 0.14  # The same, where no stiller cell parts them.
_PARTED = 0.4  # of the agreement within two sides of the picture, which is too much across them
_NOTABLE = 0.05  # of the first region's rhythmic movement, which another needs at the same time
_CLEAR = 0.25  # of a cell's movement must be rhythmic
_INSIDE = 0.25  # of the movement at a region's seed, which a cell needs to belong to it
_BORDER = 1 / 6  # of the picture: what lies wholly so near its edge is background
_OVERLAP = 1 / 3  # of a region: one that shares more with another is a part of it
_MARGIN = 0.5  # cells


@dataclass(frozen=True)
class Region:
    rows: slice
    columns: slice

    def of(self, clip: Clip, grid: int) -> Clip:
        """Its cells alone, on another grid."""
        return clip_in(clip, Box(*self._sides / clip.grid), grid)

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


class PairSearch:
    """Regions that may show separate subjects. A region grows from its seed, which is one cell."""

    def __init__(self, cells: CellRhythms) -> None:
        self.clip, self.grid = cells.clip, cells.clip.grid
        self._windows = [window.tokens for window in cells.windows]
        energy = np.array([window.energy for window in cells.windows])
        rhythm = np.array([window.rhythm for window in cells.windows])
        agreement = np.array([window.likeness for window in cells.windows])
        together = np.minimum(rhythm[:, :, None], rhythm[:, None]) + 1e-20
        self._rhythms, self._rhythm = rhythm, rhythm.sum(0) + 1e-20
        self._clarity = (rhythm**2).sum(0) / ((rhythm * energy).sum(0) + 1e-20)
        self._together = together.sum(0)
        self._agreement = ((agreement * together).sum(0) / self._together).clip(0, 1)

    def seeds(self) -> list[int]:
        """The most rhythmic cell, and then each that is rhythmic but agrees with none so far."""
        strength = self._rhythm * self._clarity
        tried, found = [int(strength.argmax())], list[int]()
        is_notable = self._together[tried[0]] >= _NOTABLE * self._rhythm[tried[0]]
        while len(tried) < _MOST_REGIONS:
            agreement = self._agreement[tried].max(0)
            is_eligible = is_notable & (agreement < _APART) & (self._clarity >= _CLEAR)
            is_eligible[tried] = False
            if not is_eligible.any():
                break
            tried.append(int((strength * (1 - agreement) ** 3 * is_eligible).argmax()))
        for seed in tried:
            *others, region = self.regions([*found, seed])
            is_apart = all(
                self._are_apart((seed, at), region, other)
                for at, other in zip(found, others, strict=True)
            )
            if is_apart and not region.is_on_the_border(self.grid):
                found.append(seed)
        return found or tried[:1]

    def regions(self, seeds: list[int]) -> list[Region]:
        """Each cell goes to the seed with which it agrees most."""
        agreement, regions = self._agreement[seeds], []
        for i, seed in enumerate(seeds):
            weights = self._rhythm * agreement[i] * (agreement.argmax(0) == i)
            inside = weights >= _INSIDE * weights[seed]
            islands, _ = ndimage.label(inside.reshape(self.grid, -1), np.ones((3, 3)))
            regions.append(Region(*ndimage.find_objects(islands)[islands.flat[seed] - 1]))
        return regions

    def sides(self) -> dict[int, Region]:
        """Left and right by their seeds, if an upright line divides the rhythm in two."""
        strength = self._rhythm * self._clarity.clip(0, 1)
        columns, best, found = np.arange(self.grid**2) % self.grid, _PARTED, {}
        for line in range(2, self.grid - 1):
            weights = strength * [columns < line, columns >= line]
            (left, across), (_, right) = weights @ self._agreement @ weights.T
            is_shared = weights.sum(1).min() >= _NOTABLE * strength.sum()
            if is_shared and across < best * (left * right) ** 0.5:
                best = across / (left * right) ** 0.5
                spans = slice(0, line), slice(line, self.grid)
                regions = (Region(slice(0, self.grid), span) for span in spans)
                found = dict(zip(weights.argmax(1).tolist(), regions, strict=True))
        return dict(sorted(found.items(), key=lambda side: -strength[side[0]]))

    def busiest(self, seed: int, other: int) -> tuple[int, int]:
        """The tokens of a stretch in which two cells are both rhythmic. It is enough for a test."""
        both = self._rhythms[:, [seed, other]].min(1)
        together = np.convolve(both, np.ones(_TESTED))[_TESTED - 1 :]
        chosen = self._windows[together.argmax() :][:_TESTED]
        return chosen[0].start, chosen[-1].stop

    def _are_apart(self, seeds: tuple[int, int], one: Region, other: Region) -> bool:
        if one.overlaps(other):
            return False
        # Noise lowers the agreement within one subject, so a clear pair may agree more.
        most = max(_TOUCHING, _APART * self._clarity[list(seeds)].min() ** 3)
        is_unrelated = one.is_beside(other) and self._agreement[seeds] < most
        return bool(is_unrelated or self._is_parted(*seeds))

    def _is_parted(self, one: int, other: int) -> bool:
        """Whether a stiller cell lies on the line between two."""
        ends = np.array([divmod(one, self.grid), divmod(other, self.grid)])
        points = np.linspace(ends[0], ends[1], int(np.ptp(ends, axis=0).max()) + 1)
        rows, columns = points.round().astype(int).T
        line = self._rhythm[rows * self.grid + columns]
        return bool(line.min() < 2 * _INSIDE * line[[0, -1]].min())
