"""Reading frames that are in memory as a video."""

import functools
from collections.abc import Sequence
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from data.errors import VideoError
from data.timeline import Levels
from extract.video import bit_depth
from extract.video.container import check_picture


class ArrayFrames:
    """Grey or RGB frames. If they have been shrunk, `size` is their original width and height."""

    def __init__(self, frames: Sequence[Any], size: tuple[int, int] | None = None) -> None:
        self._frames, self._first = frames, checked_frame(frames[0])
        self.size = size or (self._first.shape[1], self._first.shape[0])

    def __len__(self) -> int:
        return len(self._frames)

    @functools.cached_property
    def levels(self) -> Levels | None:
        return bit_depth.find_levels(map(self._read, bit_depth.sample_numbers(len(self))))

    def without_enlarging(self) -> "ArrayFrames":
        """The frames at the size at which they are kept. Only a crop needs the original size."""
        return ArrayFrames(self._frames)

    def frame(self, number: int) -> av.VideoFrame:
        frame = video_frame(self._read(number), self.levels)
        return frame.reformat(self.size[0], self.size[1], threads=1)

    def _read(self, number: int) -> NDArray[Any]:
        return checked_frame(self._frames[number], self._first)


def checked_frame(frame: Any, first: NDArray[Any] | None = None) -> NDArray[Any]:
    """Return a frame as an array, or refuse it. It must be like the `first` of its video."""
    if frame is None:
        raise VideoError("a frame is None; OpenCV returns that when a video ends or a read fails")
    array = np.asarray(frame)
    if array.ndim == 3 and array.shape[2] in (1, 4):  # Alpha is dropped.
        array = array[..., 0] if array.shape[2] == 1 else array[..., :3]
    has_shape = array.ndim in (2, 3) and array.shape[2:] in {(), (3,)} and array.size
    if not has_shape or array.dtype not in (np.uint8, np.uint16):
        raise VideoError(
            f"a frame is {array.dtype} {array.shape}; give uint8 or uint16, shaped "
            "[height, width] or [height, width, 3]"
        )
    if first is not None and (array.shape, array.dtype) != (first.shape, first.dtype):
        raise VideoError(
            f"a frame is {array.dtype} {array.shape}, and the first was {first.dtype} {first.shape}"
        )
    check_picture(array.shape[1], array.shape[0])
    return array


def video_frame(array: NDArray[Any], levels: Levels | None = None) -> av.VideoFrame:
    array = bit_depth.apply_levels(array, levels)
    frame = av.VideoFrame(array.shape[1], array.shape[0], "rgb24" if array.ndim == 3 else "gray")
    # `from_ndarray` would copy the picture twice.
    rows = np.frombuffer(memoryview(frame.planes[0]), np.uint8).reshape(len(array), -1)
    rows[:, : array[0].size] = array.reshape(len(array), -1)
    return frame
