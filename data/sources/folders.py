"""Finding videos, folders of frames and TIFF stacks on the disk."""

import os
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from data.errors import PipelineError, VideoError
from data.support.words import first_few

if TYPE_CHECKING:
    from tifffile import TiffFile

VIDEO_SUFFIXES = frozenset(
    """.264 .265 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v
    .m2t .m2ts .m2v .m4v .mjpeg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb
    .tod .ts .vob .webm .wmv .wtv .y4m""".split()  # noqa: SIM905
)
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
_TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
ARRAY_SUFFIX = ".npy"
OVERLAY_ENDING = ".counted.mp4"
# Hidden files, macOS metadata, Office lock files, and the system folders of Windows and a NAS.
_HIDDEN = (".", "__MACOSX", "~$", "$RECYCLE", "System Volume Information", "@eaDir")
# It matches a frame's number. Group 1 matches a camera's number instead, as in cam1_001.png.
_FRAME_NUMBER = re.compile(r"([a-z][ _-]?\d{1,2}(?=\D+\d{3}))|\d+(?=.*\.)")


@dataclass
class FolderContents:
    videos: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def find_videos(root: Path, suffixes: Collection[str]) -> FolderContents:
    """Walk a folder. One that holds images and no video is itself a video."""
    found = FolderContents()

    def walk(folder: Path, above: frozenset[Path]) -> None:
        if (real := folder.resolve()) in above:  # A link leads back to a parent folder.
            return
        before, rest = len(found.videos), []
        for item in sorted(_visible(folder), key=lambda item: item.name):
            path = folder / item.name
            if item.is_dir():
                if path.suffix not in {".zarr", ".pending"}:
                    walk(path, above | {real})
            elif path.suffix.lower() in suffixes and not item.name.endswith(OVERLAY_ENDING):
                found.videos.append(path)
            else:
                rest.append(path)
        if suffixes is VIDEO_SUFFIXES and (stacks := _stacks_among(rest)):
            found.videos += stacks
            rest = [path for path in rest if path not in stacks]
        images = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in rest)
        if images > 1 and len(found.videos) == before and suffixes is VIDEO_SUFFIXES:
            found.videos.append(folder)
        else:
            found.others += rest

    walk(root, frozenset())
    return found


def names_a_video(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in VIDEO_SUFFIXES


def is_image_sequence(path: Path) -> bool:
    """Whether it is a folder of frames or a TIFF stack."""
    return path.suffix.lower() in _TIFF_SUFFIXES or path.is_dir()


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ARRAY_SUFFIX


def lacks_frame_rate(path: Path) -> bool:
    return is_array(path) or is_image_sequence(path)


def open_tiff(path: Path) -> "TiffFile":
    import tifffile

    return tifffile.TiffFile(path, _multifile=False)  # OME metadata may name other files.


def pages_in(tiff: "TiffFile") -> list[int]:
    """The numbers of the pages that are frames: all but thumbnails."""
    return [number for number, page in enumerate(tiff.pages) if not page.aspage().is_reduced]


def _stacks_among(paths: list[Path]) -> list[Path]:
    """A folder of frames may hold thousands of TIFFs, so the largest is opened first."""
    tiffs = [path for path in paths if path.suffix.lower() in _TIFF_SUFFIXES and path.is_file()]
    if not tiffs or not _is_stack(max(tiffs, key=lambda path: path.stat().st_size)):
        return []
    return [path for path in tiffs if _is_stack(path, if_unreadable=True)]


def _is_stack(path: Path, if_unreadable: bool = False) -> bool:
    with suppress(Exception), open_tiff(path) as tiff:  # Any fault is reported when it is decoded.
        return len(pages_in(tiff)) > 1 or (tiff.imagej_metadata or {}).get("images", 1) > 1
    return if_unreadable


def frames_in(folder: Path) -> list[Path]:
    """A folder's images in the order of their numbers: img_9 before img_10."""
    from natsort import natsorted, ns

    images = (
        path for item in _visible(folder) if (path := Path(item)).suffix.lower() in IMAGE_SUFFIXES
    )
    frames = natsorted(images, key=lambda path: path.stem, alg=ns.IGNORECASE)
    _check_one_series([frame.name.lower() for frame in frames])
    return frames


def _check_one_series(names: list[str]) -> None:
    """Refuse to play img_1, flow_x_1 and flow_y_1, or cam1_001 and cam2_001, as one video."""
    series = Counter(_FRAME_NUMBER.sub(lambda match: match[1] or "*", name) for name in names)
    if len(series) in (1, len(names)):
        return
    leads = [match for name in names if (match := re.match(r"(\D*)(\d+)", name))]
    # Names such as img1_a and img2_b are one series: one prefix, and no number twice.
    if len({lead[1] for lead in leads}) == 1 and len({lead[2] for lead in leads}) == len(names):
        return
    found = first_few([f"{name} ({number})" for name, number in series.most_common()])
    raise VideoError(f"the folder holds several series of images: {found}; keep one in it")


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return [item for item in items if not item.name.startswith(_HIDDEN)]
    except OSError as error:
        raise PipelineError(f"{folder} cannot be listed: {error.strerror}.") from error
