"""Finding a video's id and its file from the name that a file of labels gives it."""

import functools
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import unquote

import xxhash

from data.sources.folders import find_videos

_ADDRESS = re.compile(r"(\w{2,}):(?://([^/]*))?(/[^?#]*)")
_HOMES = (
    r"(?:^(?:/var|/usr|/export)?/home|^//[^/]+/homes?"
    r"|(?:^|^/mnt/\w|^/Volumes/[^/]+|^//[^/]+|(?:^|/)\w:)/(?:Users|Documents and Settings))/[^/]+"
)


def as_posix(name: str) -> str:
    return posixpath.normpath(name.strip('"').replace("\\", "/")) if name else ""


def from_address(name: str) -> str:
    """The path in a file: URL. Any other URL becomes a path with a NUL, which no file has."""
    if not (match := _ADDRESS.match(name)):
        return as_posix(name)
    scheme, host, path = match[1], match[2], unquote(match[3])
    if scheme.lower() == "file" and not host:
        return as_posix(re.sub(r"^/(?=\w:)", "", path))
    return as_posix(f"/\0{path}" if not host else f"/\0/{host}{path}")


def find_file(folder: Path, name: str) -> Path:
    # macOS stores accented names in Unicode form NFD, and a spreadsheet writes them in NFC.
    forms = () if name.isascii() else ("NFC", "NFD")
    others = (folder / unicodedata.normalize(form, name) for form in forms)  # type: ignore[arg-type]
    path = folder / name
    return path if not forms or os.path.exists(path) else next(filter(os.path.exists, others), path)  # noqa: PTH110


def ids_of(names: Iterable[str], folder: Path) -> dict[str, str]:
    """Map paths to ids. An absolute path outside `folder` keeps its shortest unique ending."""
    prefix = f"{posixpath.normpath(folder.as_posix())}/"
    ids = {name: name.removeprefix(prefix) for name in names}
    absolute = (n for n in ids.values() if n[:1] == "/" or (":" in n and PureWindowsPath(n).drive))
    outside = {name: PurePosixPath(name).parts for name in absolute}
    inside = set(ids.values()) - outside.keys()
    for depth in range(1, max(map(len, outside.values()), default=0) + 1):
        ids |= {name: "/".join(parts[-depth:]).lstrip("/\0") for name, parts in outside.items()}
        if len({ids[name] for name in outside} - inside) == len(outside):
            break
    return ids


def without_home(name: str, path: Path, homes: re.Pattern[str]) -> str:
    """Replace a user's home folder in `name` by a code. `name` is the end of `path`."""
    whole = os.path.normpath(path).replace(os.sep, "/")
    for match in homes.finditer(whole):
        parts, depth = name.split("/"), 1 + whole.count("/", match.end())
        user = match[0].rpartition("/")[2]
        if parts[-depth:][0] == user and (depth > 1 or not path.is_file()):
            parts[-min(depth, len(parts))] = f"home-{xxhash.xxh32_hexdigest(os.fsencode(user))[:4]}"
            name = "/".join(parts)
    return name


def home_folders() -> re.Pattern[str]:
    own = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises where there is none)
    own = own.replace(os.sep, "/").rstrip("/") or "/root"
    return re.compile(rf"{_HOMES}|^{re.escape(own)}(?=/|$)", re.I)


class VideoFinder:
    """Finds the videos of labels that were made elsewhere: in their folder, or in `videos`."""

    def __init__(self, source: Path, videos: Path | None, suffixes: Collection[str]) -> None:
        self.source, self.root, self.suffixes = source, videos or source, suffixes

    @functools.cached_property
    def by_stem(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in find_videos(self.root, self.suffixes).videos:
            if path.parent.name != "annotations":
                found[path.stem].append(path)
        return dict(found)

    def in_layout(self, expected: str, *other_stems: str) -> tuple[str, Path]:
        """A benchmark's video: its id and its file. A missing one gets the expected path."""
        path = self.root / expected
        stem = next((s for s in (path.stem, *other_stems) if s in self.by_stem), None)
        if stem is None:
            return expected, path
        namesakes = self.by_stem[stem]
        path = max(
            namesakes, key=lambda p: (p.parent.name == path.parent.name, p.name == path.name)
        )
        inside = path.is_relative_to(self.source)
        return path.relative_to(self.source).as_posix() if inside else expected, path

    def by_ending(self, written: str, ending: str) -> list[tuple[str, Path]]:
        """The files, with their ids, that a path from another machine can mean.

        `ending` is that path's shortest unique ending. If it has no suffix, it matches a stem.
        """
        parts = PurePosixPath(written).parts
        for first in range(len(parts) - ending.count("/")):
            tail = posixpath.join(*parts[first:])
            if os.path.isfile(path := find_file(self.root, tail)):  # noqa: PTH113
                return [(ending if posixpath.isabs(tail) or ":" in parts[first] else tail, path)]
        if ending.startswith("../"):
            return self.by_ending(written, ending.removeprefix("../"))
        name = PurePosixPath(ending)
        found = [path for path in self.by_stem.get(name.stem, []) if _ends_with(path, name)]
        found = found or [
            path for path in self.by_stem.get(name.name, []) if _ends_with(path.parent, name.parent)
        ]
        return [(path.relative_to(self.root).as_posix(), path) for path in found]


def _ends_with(path: Path, ending: PurePosixPath) -> bool:
    return path.parts[len(path.parts) - len(ending.parts) :] == ending.parts
