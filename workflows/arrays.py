"""Frames and signals that are given as arrays."""

import errno
import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from data import limits
from data.arrays import as_tokens, require_numbers
from data.errors import VideoError
from data.sync.survey import check_length

if TYPE_CHECKING:
    from extract.video.arrays import ArrayFrames

_SMALLEST_PICTURE = 8  # pixels along a side
_SPOOLED_PIXELS = 480 * 320  # That is enough for the encoder to see half of the picture sharply.
_SMALLEST_VALUE = np.finfo(np.float16).tiny


@dataclass(frozen=True)
class Signal:
    """A signal, keypoints or features, [samples, grid, grid, channels]. NaN is missing."""

    values: NDArray[Any]

    def __len__(self) -> int:
        return len(self.values)

    def as_imported(self) -> NDArray[Any]:
        """The values as `store import` takes them, with 0 for what is missing."""
        return np.where(np.isfinite(self.values), self.values, 0)

    def normalised(self) -> NDArray[np.float64]:
        """Centre and scale the values, so that they fit in float16 whatever their unit.

        Gaps in a channel are interpolated. A sample is all zeros only if all of it is missing,
        because the head treats such a sample as missing.
        """
        values = self.values.reshape(len(self), -1).astype(np.float64)
        is_known, samples = np.isfinite(values), np.arange(len(values))
        if not is_known.any():
            raise VideoError("all of its values are missing")
        for channel in np.flatnonzero(~is_known.all(axis=0)):
            known = is_known[:, channel]
            points = (samples[known], values[known, channel]) if known.any() else ([0], [0])
            values[:, channel] = np.interp(samples, *points)
        values -= values.mean(axis=0)
        values /= np.abs(values).max() or 1
        values[np.abs(values).max(axis=1) < _SMALLEST_VALUE] = _SMALLEST_VALUE
        values[~is_known.any(axis=1)] = 0
        return values.reshape(self.values.shape)


def read_array(source: Any) -> "ArrayFrames | Signal":
    """Read unsigned pictures as frames, and other numbers as a signal. An iterable is read once."""
    if hasattr(source, "__array__"):
        is_masked = np.ma.isMaskedArray(source) and source.mask.any()
        array = _as_array(source.astype(float).filled(np.nan) if is_masked else source)
        require_numbers(array)
        return _frames(array) if _is_picture(array[0]) else Signal(as_tokens(array))
    if not isinstance(source, Iterable):
        raise VideoError(
            f"A {type(source).__name__} cannot be counted. Give a path, bytes, a binary file, an "
            "array, or an iterable of frames."
        )
    items = iter(source)
    first = next(items, None)
    every = itertools.chain([first], items)
    if not _is_picture(_as_array(first)):
        return read_array(_as_array(list(itertools.islice(every, limits.VIDEO_FRAMES + 1))))
    return _frames(source) if isinstance(source, Sequence) else _spooled(every)


def _as_array(value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise VideoError(f"It cannot be read as an array of numbers: {error}") from error


def _is_picture(sample: NDArray[Any]) -> bool:
    """Refuse pictures of another type or layout, which would be miscounted as a signal."""
    sides = sample.shape[:2] if sample.ndim in (2, 3) else (0,)
    if sample.dtype.kind == "u" and min(sides) >= _SMALLEST_PICTURE:
        return True
    if sum(side > limits.GRID for side in sample.shape) > 1:
        raise VideoError(
            f"These look like pictures, of {sample.dtype} {sample.shape}. Give frames as unsigned "
            "integers, such as uint8, shaped [height, width] or [height, width, 3]."
        )
    return False


def _frames(frames: Any, size: tuple[int, int] | None = None) -> "ArrayFrames":
    from extract.video.arrays import ArrayFrames

    return ArrayFrames(frames, size)


def _spooled(frames: Iterator[Any]) -> "ArrayFrames":
    """Keep frames that can be read only once in a temporary file, shrunk if they are large."""
    import cv2

    from extract.video.arrays import checked_frame

    first = checked_frame(next(frames))
    height, width = first.shape[:2]
    factor = min((_SPOOLED_PIXELS / (width * height)) ** 0.5, 1)
    size = max(round(width * factor), 1), max(round(height * factor), 1)
    try:
        with tempfile.TemporaryFile() as file:
            for count, frame in enumerate(itertools.chain([first], frames), start=1):
                check_length(count, 0)
                small = cv2.resize(checked_frame(frame, first), size, interpolation=cv2.INTER_AREA)
                file.write(small.data)
            file.flush()
            kept = np.memmap(file, small.dtype, "r", shape=(count, *small.shape))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise VideoError(
            "The temporary folder is too small for these frames. Count them with stream()."
        ) from error
    return _frames(kept, (width, height))
