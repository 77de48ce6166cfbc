"""RGB from the colour matrices of ITU-T H.273 that FFmpeg's scaler does not know.

As with any other video, the primaries and the transfer curve stay the video's own.
"""

from collections.abc import Callable
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, ColorTrc
from numpy.typing import NDArray

from data.errors import VideoError

Values = NDArray[np.float64]

# What the scaler converts itself. The rest it can only scale, when told that they are BT.601.
SCALER_MATRICES = {0, 1, 2, 4, 5, 6, 7, 9}
RESERVED_MATRIX = 3  # Some encoders write it for "unknown".
_YCGCO, _CONSTANT_LUMINANCE, _ICTCP = 8, 10, 14

# BT.2100, tables 4, 6 and 7
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_ICTCP_OF_PQ = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
_ICTCP_OF_HLG = np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_A, _B, _C = 0.17883277, 0.28466892, 0.55991073
_ALPHA, _BETA = 1.0993, 0.0181  # BT.2020, table 4


class _Curve(NamedTuple):
    """Between light and its signal, each from 0 to 1."""

    signal: Callable[[Values], Values]
    light: Callable[[Values], Values]


_PQ = _Curve(
    lambda x: ((_C1 + _C2 * x**_M1) / (1 + _C3 * x**_M1)) ** _M2,
    lambda x: ((x ** (1 / _M2) - _C1).clip(0) / (_C2 - _C3 * x ** (1 / _M2))) ** (1 / _M1),
)
_HLG = _Curve(
    lambda x: np.where(x <= 1 / 12, np.sqrt(3 * x), _A * np.log(np.maximum(12 * x, 1) - _B) + _C),
    lambda x: np.where(x <= 1 / 2, x**2 / 3, (np.exp((x - _C) / _A) + _B) / 12),
)
_GAMMA = _Curve(
    lambda x: np.where(x < _BETA, 4.5 * x, _ALPHA * x**0.45 - (_ALPHA - 1)),
    lambda x: np.where(x < 4.5 * _BETA, x / 4.5, ((x + _ALPHA - 1) / _ALPHA) ** (1 / 0.45)),
)
_CURVES = {ColorTrc.SMPTE2084.value: _PQ, ColorTrc.ARIB_STD_B67.value: _HLG}


def to_rgb(planes: NDArray[np.uint16], source: av.VideoFrame) -> NDArray[np.uint8]:
    """`planes` is the source as [height, width, 3], in 16 bits of the limited range."""
    signals = (planes / 256 - [16, 128, 128]) / [219, 224, 224]
    if source.colorspace == _YCGCO:
        # Its limited range is that of R, G and B, so all three planes span 219 steps.
        stretch = 1 if source.color_range == ColorRange.JPEG else 224 / 219
        rgb = signals * [1, stretch, stretch] @ [[1, 1, 1], [-1, 1, -1], [1, 0, -1]]
    elif source.colorspace == _CONSTANT_LUMINANCE:
        rgb = _from_constant_luminance(signals, _CURVES.get(source.color_trc, _GAMMA))
    elif source.colorspace == _ICTCP:
        rgb = _from_ictcp(signals, _CURVES.get(source.color_trc, _PQ))
    else:
        raise VideoError(
            f"its colour matrix, number {source.colorspace} of H.273, is not supported; convert "
            "it to BT.709"
        )
    return (255 * rgb.clip(0, 1)).round().astype(np.uint8)


def _from_constant_luminance(signals: Values, curve: _Curve) -> Values:
    """The differences give blue and red. Green is what remains of the luminance, in light."""
    luma, differences, weights = signals[..., :1].clip(0, 1), signals[..., 1:], _LUMINANCE[[2, 0]]
    reach = np.where(differences <= 0, curve.signal(1 - weights), 1 - curve.signal(weights))
    blue_red = (luma + 2 * reach * differences).clip(0, 1)
    green = (curve.light(luma[..., 0]) - curve.light(blue_red) @ weights) / _LUMINANCE[1]
    return np.dstack([blue_red[..., 1], curve.signal(green.clip(0, 1)), blue_red[..., 0]])


def _from_ictcp(signals: Values, curve: _Curve) -> Values:
    mixing = _ICTCP_OF_HLG if curve is _HLG else _ICTCP_OF_PQ
    cones = curve.light((signals @ np.linalg.inv(mixing).T).clip(0, 1))
    return curve.signal((cones @ np.linalg.inv(_LMS).T).clip(0, 1))
