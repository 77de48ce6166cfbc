"""Arrays with a row of numbers for each frame: signals, keypoints or other encoders' features."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data import limits
from data.errors import VideoError
from data.store.formats.base import Features
from data.sync.jobs import PlannedEntry
from data.views import DENSE


def grid_and_channels(shape: tuple[int, ...]) -> tuple[int, int]:
    """Only [frames, g, g, channels] has a grid. Any other shape is flattened to channels."""
    if len(shape) == 4 and shape[1] == shape[2] <= limits.GRID:
        return shape[1], shape[3]
    return 1, math.prod(shape[1:])


def tokens_of(frames: NDArray[np.floating], entry: PlannedEntry) -> Features:
    if entry.view is DENSE:
        return _as_float16(frames[entry.video.start : entry.video.end])
    return _as_float16(frames[entry.cut.frames].mean(axis=1, dtype=float))


def open_array(path: Path) -> NDArray[np.floating]:
    """Map a file without reading it. Pickles are never loaded."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError) as error:
        raise VideoError(
            f"it is not a whole array of numbers ({error}); save it with numpy.save"
        ) from error
    require_numbers(array)
    return array


def require_numbers(array: NDArray[Any]) -> None:
    if array.dtype.kind not in "fiub" or not array.ndim or not array.size:
        raise VideoError(
            f"it holds {array.dtype} {array.shape}, not a row of numbers for each frame"
        )


def as_tokens(array: NDArray[Any]) -> NDArray[Any]:
    """Shape an array as [frames, grid, grid, channels], without reading it."""
    if 2 * array.size > limits.ENTRY_BYTES:
        raise VideoError(
            f"it is past the limit of {limits.ENTRY_BYTES >> 30} GiB; cut it into parts"
        )
    grid, channels = grid_and_channels(array.shape)
    return array.reshape(len(array), grid, grid, channels)


def _as_float16(tokens: NDArray[np.floating]) -> Features:
    sample = tokens[:: 1 + len(tokens) // 2048].astype(float)
    with np.errstate(all="ignore"):
        half = tokens.astype(np.float16)
        rounding_error = np.square(sample.astype(np.float16) - sample).mean()
        variance = sample.var(axis=0).mean()
    if not np.isfinite(half).all():
        raise VideoError(
            "it holds NaN or values past 65,504; write 0 for what is unknown, and scale it"
        )
    if rounding_error > 0.01 * variance and np.ptp(sample, axis=0).any():
        raise VideoError("its changes are too small for float16; subtract its mean and scale it up")
    return half
