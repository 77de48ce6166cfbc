"""Reading a folder of images, or a multi-page TIFF, as a video."""

import functools
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from data.errors import VideoError
from data.sources.folders import frames_in, open_tiff, pages_in
from data.sync.survey import check_length
from data.timeline import Levels
from extract.video import bit_depth
from extract.video.container import check_picture

_IMAGE_FORMATS = ["JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP"]


class ImageSequence:
    """A folder of images or a TIFF stack. Any number of threads may read its frames."""

    def __init__(self, path: Path) -> None:
        self._images = _Folder(path) if path.is_dir() else _TiffStack(path)

    def __len__(self) -> int:
        return len(self._images)

    @functools.cached_property
    def levels(self) -> Levels | None:
        return bit_depth.find_levels(map(self._images.read, bit_depth.sample_numbers(len(self))))

    def frame(self, number: int) -> av.VideoFrame:
        values = self._images.read(number)
        if values.dtype != np.uint8:
            values = bit_depth.apply_levels(values, self.levels)
        rgb = np.dstack([values] * 3) if values.ndim == 2 else np.ascontiguousarray(values)
        return av.VideoFrame.from_ndarray(rgb, format="rgb24")


class _Folder:
    def __init__(self, path: Path) -> None:
        self._files = frames_in(path)
        if not self._files:
            raise VideoError("the folder holds no images")

    def __len__(self) -> int:
        return len(self._files)

    def read(self, number: int) -> NDArray[Any]:
        path = self._files[number]
        with _open_image(path) as image:
            try:
                if _is_deep_colour(image):  # Pillow would keep only the top 8 bits.
                    decoder: Any = av.CodecContext.create(str(image.format).lower(), "r")
                    [frame] = decoder.decode(av.Packet(path.read_bytes()))
                    return frame.to_ndarray(format="rgb48le")
                return _values_of(ImageOps.exif_transpose(image))
            except (OSError, SyntaxError, ValueError, av.FFmpegError) as error:
                raise VideoError(f"{path.name} is damaged ({error}); copy it again") from error


class _TiffStack:
    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._files = path, threading.Lock(), ExitStack()
        weakref.finalize(self, self._files.close)
        with _tiff_errors():
            self._tiff = self._files.enter_context(open_tiff(path))
            first = self._tiff.pages.first
            check_length(len(self._tiff.pages), 0)
            self._pages, series = pages_in(self._tiff), self._tiff.series[0]
            # ImageJ writes one page header for a stack past 4 GB, and the frames one after another.
            self._headerless_frames = series.size // first.size if series.is_truncated else 0
            self._require_whole()
        axes = {a: n for a, n in zip(series.axes, series.shape, strict=True) if a not in "YXS"}
        if len(axes) > 1 or "C" in axes:
            found = ", ".join(f"{axis}={size}" for axis, size in axes.items())
            raise VideoError(
                f"it has channels or slices ({found}); save one channel of one slice as a stack"
            )
        if len(self) < 2:
            raise VideoError("it is a single TIFF image, not a video; name the folder of frames")

    def __len__(self) -> int:
        return self._headerless_frames or len(self._pages)

    def read(self, number: int) -> NDArray[Any]:
        import tifffile

        with self._lock, _tiff_errors():
            page = self._tiff.pages[self._pages[0 if self._headerless_frames else number]].aspage()
            check_picture(page.imagewidth, page.imagelength)
            if self._headerless_frames:
                dtype = np.dtype(page.dtype).newbyteorder(self._tiff.byteorder)
                start = page.dataoffsets[0] + number * page.nbytes
                values = np.fromfile(self._path, dtype, page.size, offset=start).reshape(page.shape)
            elif page.compression in tifffile.TIFF.DECOMPRESSORS and page.bitspersample % 8 == 0:
                values = page.asarray()
            else:  # For LZW and JPEG, tifffile needs a large package, and Pillow does not.
                self._in_pillow.seek(self._pages[number])
                return _values_of(self._in_pillow)
        if "S" not in page.axes:
            return values
        values = np.moveaxis(values, page.axes.index("S"), -1)
        return values[..., :3] if values.shape[-1] >= 3 else values[..., 0]

    @functools.cached_property
    def _in_pillow(self) -> Image.Image:
        return self._files.enter_context(_open_image(self._path))

    def _require_whole(self) -> None:
        """tifffile reads a file that was cut short as a shorter stack."""
        file, last = self._tiff.filehandle, self._tiff.pages[-1].aspage()
        end = last.dataoffsets[-1] + last.databytecounts[-1]
        end += last.nbytes * max(self._headerless_frames - 1, 0)
        stated = (self._tiff.imagej_metadata or {}).get("images", 0)
        file.seek(self._tiff.pages.next_page_offset or 0)
        if any(file.read(self._tiff.tiff.offsetsize)) or end > file.size or stated > len(self):
            raise VideoError("the file ends early, or is damaged; copy or download it again")


@contextmanager
def _tiff_errors() -> Iterator[None]:
    try:
        yield
    except VideoError:
        raise
    except Exception as error:  # tifffile and its codecs raise errors of many types.
        raise VideoError(f"it cannot be read as a TIFF stack ({error}); copy it again") from error


def _open_image(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=_IMAGE_FORMATS)
    except (OSError, Image.DecompressionBombError) as error:
        cause = "is not an image" if isinstance(error, OSError) else "is past the limit on pixels"
        raise VideoError(f"{path.name} {cause}; remove or replace it") from error
    check_picture(*image.size)
    return image


def _is_deep_colour(image: Image.Image) -> bool:
    has_16_bits = any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    return image.format in {"PNG", "TIFF"} and image.mode == "RGB" and has_16_bits


def _values_of(image: Image.Image) -> NDArray[Any]:
    """Grey values of more than 8 bits are kept as they are. Anything else becomes RGB."""
    return np.asarray(image if image.mode[0] in "IF" else image.convert("RGB"))
