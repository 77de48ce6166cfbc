"""A virtual camera that keeps the subject still, for a second try at a doubtful count.

Places are x + iy, in shares of the picture.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.ndimage import uniform_filter
from scipy.sparse.linalg import spsolve

from data.store.formats.base import Features
from heads.measures.poses import Floats, camera_motion

_SMOOTHING = 1.5  # seconds: the virtual camera does not follow periods under six times this
_MARGIN = 5.0  # The frame is this many standard deviations of the subject's movement wide,
_SIZES = 0.4, 0.9  # within these shares of the picture.
_LARGEST_TURN = 0.5  # in radians, and in the logarithm of the zoom
# Following is worth a try if the camera sways or the subject travels by this share of the picture.
_SWAYS, _TRAVELS = 0.025, 0.1
_FEWEST_STEPS = 6

Places = NDArray[np.complexfloating]


def framings_for(flow: Features, seconds: float, aspect: float) -> Floats | None:
    """[steps, 2, 3]: affine maps from the virtual camera's frame to the picture.

    `flow` is the `motion` view, `seconds` its length, and `aspect` the picture's width / height.
    There are none if the camera and the subject both stay where they are.
    """
    if len(flow) < _FEWEST_STEPS:
        return None
    vectors, grid = flow.astype(np.float32).view(np.complex64)[..., 0], flow.shape[1]
    y, x = (np.indices((grid, grid), np.float32).reshape(2, -1) + 0.5) / grid
    camera = camera_motion(vectors)
    shift, with_x, with_y = camera.T
    energy = _own_movement(vectors - (camera @ [np.ones_like(x), x, y]).reshape(vectors.shape))
    totals = energy.sum(1)
    seen = energy @ (x + 1j * y) / totals
    weights, even = (totals / np.quantile(totals, 0.7)).clip(0.01, 1), np.ones(len(flow))

    # The camera's movement is undone where the subject is, and the subject's is followed slowly.
    stiffness = (_SMOOTHING * len(flow) / seconds) ** 4
    near = _smoothed(seen, weights, stiffness)
    carried = np.cumsum(shift + with_x * near.real + with_y * near.imag)
    centres = carried + _smoothed(seen - carried, weights, stiffness)
    spin = with_x.imag / aspect - with_y.real * aspect
    turned = np.cumsum(with_x.real + with_y.imag + 1j * spin) / 2
    turned = turned - _smoothed(turned, even, stiffness)
    sway = np.std(carried - _smoothed(carried, even, stiffness)) + np.std(turned)
    if sway < _SWAYS and np.std(centres) < _TRAVELS:
        return None

    shares = energy * (weights / totals)[:, None] / weights.sum()
    offsets = x - centres.real[:, None], y - centres.imag[:, None]
    width, height = np.clip([_MARGIN * np.sqrt((shares * d**2).sum()) for d in offsets], *_SIZES)
    turns = np.exp(turned * _LARGEST_TURN / np.maximum(np.abs(turned), _LARGEST_TURN))
    across = width * (turns.real + 1j * turns.imag * aspect)
    down = height * (1j * turns.real - turns.imag / aspect)
    columns = np.column_stack([across, down, centres - (across + down) / 2])
    return np.stack([columns.real, columns.imag], axis=1)


def _own_movement(flow: Places) -> Floats:
    """[steps, cells]: the energy that stands out in flow [steps, grid, grid] with no camera."""
    energy = uniform_filter(np.abs(flow), 3).reshape(len(flow), -1) ** 2
    return (energy - 2 * np.median(energy, axis=1, keepdims=True)).clip(0) + 1e-12


def _smoothed(values: Places, weights: Floats, stiffness: float) -> Places:
    """A Whittaker smoother. It leaves a steady drift as it is, up to the ends."""
    steps = len(values)
    bend = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(steps - 2, steps))
    normal = sparse.diags_array(weights.astype(float)) + stiffness * bend.T @ bend
    return spsolve(sparse.csc_array(normal, dtype=complex), weights * values.astype(complex))
