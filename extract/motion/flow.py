"""Coarse optical flow between two pictures. docs/measures.md has its cost and its accuracy."""

import cv2
import numpy as np

from data.store.formats.base import Features
from data.views import MOTION_GRID
from extract.video.pictures import Picture

_SIDE = 4 * MOTION_GRID  # pixels. The flow matches a patch at every fourth.
_GREY = np.full((3, 3), 100, np.float32)  # It decides the colour where nothing changes.


def flow_between(before: Picture, after: Picture) -> Features:
    """Return [grid, grid, 2]: how far each cell moves right and down, in shares of the picture."""
    small = (cv2.resize(p, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for p in (before, after))
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    matcher.setFinestScale(0)
    flow = matcher.calc(*_in_changing_colour(*small), None)  # type: ignore[call-overload]
    cells = cv2.resize(flow, (MOTION_GRID, MOTION_GRID), interpolation=cv2.INTER_AREA)
    return (cells / _SIDE).astype(np.float16)


def _in_changing_colour(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep only the mix of colours that changes most. In grey, an arm can vanish against a wall."""
    change = (after.astype(np.float32) - before).reshape(-1, 3)
    mix = np.linalg.eigh(change.T @ change + _GREY)[1][:, -1]
    mix /= np.abs(mix).sum()
    matrix = np.append(mix, -255 * mix[mix < 0].sum())[None]
    return cv2.transform(before, matrix), cv2.transform(after, matrix)
