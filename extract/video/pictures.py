"""From a decoded frame to upright RGB of a given size."""

import io
from functools import partial

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from data.errors import VideoError
from data.records import Crop
from extract.video.colours import RESERVED_MATRIX, SCALER_MATRICES, to_rgb

Picture = NDArray[np.uint8]  # [height, width, 3]


class Converter:
    """Converts the frames of one video, keeping the scaler and the orientation between them."""

    def __init__(self, crop: Crop | None = None) -> None:
        self._crop = crop
        self._scaler, self._crop_scaler = VideoReformatter(), VideoReformatter()
        self._matrix = np.eye(2)

    def size(self, frame: av.VideoFrame, pixel_aspect: float) -> tuple[int, int]:
        """The whole picture's upright width and height, in square pixels."""
        width, height = max(round(frame.width * pixel_aspect), 1), frame.height
        return (height, width) if self.is_sideways(frame) else (width, height)

    def __call__(self, frame: av.VideoFrame, width: int, height: int) -> Picture:
        if not self._crop:
            return np.ascontiguousarray(self._upright(frame, width, height))
        # Cut in RGB: a frame's own colour planes are coarser than its pixels.
        (x, y, across, down), size = self._crop, self.size(frame, 1)
        if min(x, y) < 0 or min(across, down) < 1 or x + across > size[0] or y + down > size[1]:
            raise VideoError(
                f"its crop, {x},{y},{across},{down}, is not inside its upright picture of "
                f"{size[0]}x{size[1]}; give x, y, width and height in pixels"
            )
        region = np.ascontiguousarray(self._upright(frame, *size)[y : y + down, x : x + across])
        frame = av.VideoFrame.from_ndarray(region, format="rgb24")
        return np.ascontiguousarray(_scaled(self._crop_scaler, frame, width, height))

    def _upright(self, frame: av.VideoFrame, width: int, height: int) -> Picture:
        sideways = self.is_sideways(frame)
        picture = _scaled(self._scaler, frame, *((height, width) if sideways else (width, height)))
        (a, b), (c, d) = self._matrix
        if sideways:
            picture, a, d = picture.swapaxes(0, 1), c, b
        return picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]

    def is_sideways(self, frame: av.VideoFrame) -> bool:
        """The orientation that a frame declares holds for those after it too."""
        if (display := frame.side_data.get("DISPLAYMATRIX")) is not None:
            self._matrix = (
                np.frombuffer(bytes(display), np.int32).reshape(3, 3)[:2, :2].astype(float)
            )
        return bool(abs(self._matrix[0, 1]) > abs(self._matrix[0, 0]))


def reframed(picture: Picture, framing: NDArray[np.float64], side: int) -> Picture:
    """A part of a square picture. `framing` [2, 3] maps it to the picture, in shares of a side."""
    import cv2

    matrix = framing * len(picture) / [side, side, 1]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    part = cv2.warpAffine(picture, matrix, (side, side), None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(part, np.uint8)


def _scaled(scaler: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> Picture:
    scale = partial(scaler.reformat, frame, width, height, threads=1)
    if frame.colorspace in SCALER_MATRICES:
        return np.asarray(scale("rgb24", src_color_range=frame.color_range).to_ndarray(), np.uint8)
    scale = partial(scale, src_colorspace=Colorspace.ITU601, dst_colorspace=Colorspace.ITU601)
    if frame.colorspace == RESERVED_MATRIX or frame.format.is_rgb:
        return np.asarray(scale("rgb24").to_ndarray(), np.uint8)
    planes = scale("yuv444p16le", dst_color_range=ColorRange.MPEG).to_ndarray(channel_last=True)
    return to_rgb(np.asarray(planes, np.uint16), frame)


def as_jpeg(picture: Picture, quality: int = 80) -> bytes:
    from PIL import Image  # Counting alone does not need it.

    Image.fromarray(picture).save(content := io.BytesIO(), "JPEG", quality=quality)
    return content.getvalue()
