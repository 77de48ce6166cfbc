"""A virtual camera that undoes the sway of a hand-held one, and keeps its pans and zooms."""

import numpy as np
from scipy.linalg import solveh_banded

from data.store.formats.base import Features
from data.views import CAMERA_CORNERS
from heads.inputs.targets import Floats

_SMOOTHING = 1.5  # seconds: movement with a period of under six times this is undone
_SWAY = 0.02  # of the picture: the network itself copes with less
_WORTHWHILE = 0.0008  # sway times doubt. A second encoding doubles the time.
_ZOOM = 0.9  # The virtual camera sees this share of each side, which hides most of the edges.


def steadied_framings(
    steps: Features, step_times: Floats, times: Floats, doubt: float = 1
) -> Floats | None:
    """[times, 2, 3]: affine maps from the virtual camera's frame to the picture.

    `steps` is the `camera` view, whose steps end at `step_times`. `doubt` is the probability
    that a repetition was miscounted without steadying. There are no framings if little is to gain.
    """
    if len(steps) < 3:
        return None
    path = steps.reshape(len(steps), -1).cumsum(0, dtype=float)
    sway = path - _smoothed(path, (_SMOOTHING / np.diff(step_times).mean()) ** 4)
    size = sway.std(0).mean()
    if size < _SWAY or size * doubt < _WORTHWHILE:
        return None
    corners = CAMERA_CORNERS.reshape(-1, 2)
    offsets = np.column_stack([np.interp(times, step_times, axis) for axis in sway.T])
    seen = corners + offsets.reshape(len(times), -1, 2)
    in_frame = np.column_stack([0.5 + (corners - 0.5) / _ZOOM, np.ones(len(corners))])
    return (np.linalg.pinv(in_frame) @ seen).swapaxes(1, 2)


def _smoothed(values: Floats, stiffness: float) -> Floats:
    """A Whittaker smoother along the first axis. It leaves a steady drift as it is."""
    bends = np.full(len(values) - 2, stiffness)
    # The diagonals of the matrix that penalises second differences.
    bands = [np.convolve(bends, kernel) for kernel in ([1, 4, 1], [-2, -2, 0], [1, 0, 0])]
    return solveh_banded(np.add(bands, [[1], [0], [0]]), values, lower=True)
