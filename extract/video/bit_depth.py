"""Bringing frames of more than 8 bits down to 8.

A laboratory camera often uses a small part of its range, so the top 8 bits would be black. Such a
source is stretched between two levels. They are the same for all its frames: levels for each frame
would hide changes of brightness, and add others. A live source has only its first frame to take
them from.
"""

import re
from collections.abc import Iterable
from typing import Any, cast

import av
import numpy as np
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from data.timeline import Levels

_FRAMES_SAMPLED = 32
_VALUES_SAMPLED = 1 << 18  # in each of them
_OUTLIERS = 1e-4  # The share of a frame's values that is ignored at each end, such as hot pixels.
_NARROW = 1 / 4  # A source that uses less than this share of its range is stretched.
# Grey and RGB. YUV video is graded for display, so a dark scene is meant to be dark.
_ADJUSTABLE = re.compile(r"((gray|gbrp)(9|10|12|14|16)|(rgb|bgr)48)[lb]e")


def sample_numbers(n_frames: int) -> list[int]:
    """The frames from which a source's levels are found."""
    return np.linspace(0, n_frames - 1, min(n_frames, _FRAMES_SAMPLED)).round().astype(int).tolist()


def find_levels(samples: Iterable[NDArray[Any]], bits: int = 16) -> Levels | None:
    """Return None if the frames have 8 bits, or use enough of the range of `bits`."""
    bounds, is_integer = [], True
    for frame in samples:
        if frame.dtype == np.uint8:
            return None
        values = frame.reshape(-1)[:: frame.size // _VALUES_SAMPLED | 1]
        is_integer = np.issubdtype(frame.dtype, np.integer)
        if len(values := values[np.isfinite(values)]):
            bounds.append(np.quantile(values, [0, _OUTLIERS, 1 - _OUTLIERS, 1], method="nearest"))
    if not bounds:
        return None
    (least, low), (high, most) = np.min(bounds, axis=0)[:2], np.max(bounds, axis=0)[2:]
    # On a flat background, the outliers are the subject.
    low, high = map(float, (low, high) if low < high else (least, most))
    if is_integer and low >= 0 and high < 2**bits and high - low >= _NARROW * 2**bits:
        return None
    return (low, high) if low < high else None


def apply_levels(frame: NDArray[Any], levels: Levels | None) -> NDArray[np.uint8]:
    """Map the levels to 0 and 255. Without levels, keep the top 8 of 16 bits."""
    if frame.dtype == np.uint8:
        return frame
    low, high = levels or (0, 0)
    values = frame.astype(np.float32)
    scaled = (values - low) * (255 / (high - low)) + 0.5 if levels else values / 256
    return np.nan_to_num(scaled, copy=False).clip(0, 255).astype(np.uint8)


def is_adjustable(pixel_format: av.VideoFormat) -> bool:
    return bool(_ADJUSTABLE.fullmatch(pixel_format.name))


def values_of(frame: av.VideoFrame) -> NDArray[np.uint16]:
    return np.stack(_planes(frame), axis=-1)


def stretch(frame: av.VideoFrame, levels: Levels) -> None:
    """Apply levels to a decoded frame in place, so that it keeps its orientation."""
    frame.make_writable()
    white = 2 ** frame.format.components[0].bits - 1
    table = (apply_levels(np.arange(1 << 16), levels) * (white / 255)).round().astype(np.uint16)
    for plane in _planes(frame):
        plane[:] = table[plane]
    frame.color_range = ColorRange.JPEG


def _planes(frame: av.VideoFrame) -> list[NDArray[np.uint16]]:
    """Views of a frame's values, without the padding at the end of each row."""
    dtype = ">u2" if frame.format.is_big_endian else "<u2"
    width = frame.width * len(frame.format.components) // len(frame.planes)
    planes = (np.frombuffer(cast(bytes, plane), dtype) for plane in frame.planes)
    return [plane.reshape(frame.height, -1)[:, :width] for plane in planes]
