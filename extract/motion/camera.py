"""The camera's movement between two pictures, from points that are tracked on the background."""

import cv2
import numpy as np

from data.store.formats.base import Features
from data.views import CAMERA_CORNERS
from extract.video.pictures import Picture

_SIDE = 160  # pixels
_POINTS = ((np.indices((10, 10)).reshape(2, -1).T + 0.5) * _SIDE / 10).astype(np.float32)
_FEWEST_POINTS = 12
_MISFIT = 1.5  # pixels. Points that agree less were tracked across a cut.
_NOISE = 2  # grey levels
_UNCHANGED = 0.8  # If this share of the pixels is within the noise, the camera has not moved.
_TRACKING = {
    "winSize": (11, 11),
    "maxLevel": 2,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
    "minEigThreshold": 1e-3,  # A point with less texture around it is not tracked.
}


def camera_between(before: Picture, after: Picture) -> Features:
    """Return [2, 2, 2]: how far the background moves at `CAMERA_CORNERS`, in shares of a side."""
    unmoved = np.zeros(CAMERA_CORNERS.shape, np.float16)
    first, second = (
        cv2.resize(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE))
        for picture in (before, after)
    )
    if np.count_nonzero(cv2.absdiff(first, second) <= _NOISE) > _UNCHANGED * first.size:
        return unmoved
    moved, status, _ = cv2.calcOpticalFlowPyrLK(first, second, _POINTS, None, **_TRACKING)  # type: ignore[call-overload]
    starts, ends = _POINTS[status[:, 0] > 0], moved[status[:, 0] > 0]
    if len(starts) < _FEWEST_POINTS:
        return unmoved
    # The least median of squares ignores a subject that holds up to half of the points.
    affine, _ = cv2.estimateAffine2D(starts, ends, method=cv2.LMEDS)
    if affine is None:
        return unmoved
    if np.median(np.linalg.norm(starts @ affine[:, :2].T + affine[:, 2] - ends, axis=1)) > _MISFIT:
        return unmoved
    steps = CAMERA_CORNERS @ (affine[:, :2] - np.eye(2)).T + affine[:, 2] / _SIDE
    return steps.clip(-1, 1).astype(np.float16)
