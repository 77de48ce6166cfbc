"""Finding videos, and folders of frames, on the disk."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from data.errors import PipelineError

VIDEO_SUFFIXES = frozenset(
    """.264 .265 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v
    .m2t .m2ts .m2v .m4v .mjpeg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb
    .tod .ts .vob .webm .wmv .wtv .y4m""".split()  # noqa: SIM905
)
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
OVERLAY_ENDING = ".counted.mp4"
# Hidden files, a Mac's companions, an office suite's locks, and what Windows and a NAS keep.
_HIDDEN = (".", "__MACOSX", "~$", "$RECYCLE", "System Volume Information", "@eaDir")


@dataclass
class Found:
    videos: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)


def find_videos(root: Path, suffixes: Collection[str]) -> Found:
    """Walk a folder. One that holds images and no video is itself a video."""
    found = Found()

    def walk(folder: Path, above: frozenset[Path]) -> None:
        if (real := folder.resolve()) in above:  # A link to a folder that we are inside.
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
        images = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in rest)
        if images > 1 and len(found.videos) == before and suffixes is VIDEO_SUFFIXES:
            found.videos.append(folder)
        else:
            found.others += rest

    walk(root, frozenset())
    return found


def frames_in(folder: Path) -> list[Path]:
    """A folder's images in the order of their numbers: img_9 before img_10."""
    from natsort import natsorted, ns

    images = (
        path for item in _visible(folder) if (path := Path(item)).suffix.lower() in IMAGE_SUFFIXES
    )
    return natsorted(images, key=lambda path: path.stem, alg=ns.IGNORECASE)


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return [item for item in items if not item.name.startswith(_HIDDEN)]
    except OSError as error:
        raise PipelineError(f"{folder} cannot be listed: {error.strerror}.") from error
