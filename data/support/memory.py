"""How much more memory this process can take, and when it gives memory back."""

import ctypes
import functools
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For cgroups 2 and 1: their folder, the files of limit and use, and the prefix of their totals.
_CGROUPS = {
    "": ("", "memory.max", "memory.current", ""),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def available_bytes(root: Path = Path("/")) -> int:
    """The machine's free memory, or less where a container or a scheduler sets a limit."""
    return max(0, min([psutil.virtual_memory().available, *_room_under_limits(root)]))


def cache_megabytes() -> int:
    """The size that all caches of features may have together. The rest is for the work itself."""
    return available_bytes() // 2 >> 20


def release_freed_memory() -> None:
    """Give back what glibc has kept. Arrays of ever-changing sizes would let it grow."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@functools.cache
def keep_freed_memory() -> None:
    """Stop glibc from unmapping each activation, whose pages would fault in again at once."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 256), (top_pad, 128), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


def _room_under_limits(root: Path) -> Iterator[int]:
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        mount, limit, used, prefix = _CGROUPS[controller]
        group = Path(own.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            with suppress(OSError, ValueError):  # It is hidden from a container, or has no limit.
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # The page cache counts as used, but the kernel frees it on demand.
                cached = sum(int(stat.get(f"{prefix}{s}_file", 0)) for s in ("active", "inactive"))
                yield int((folder / limit).read_text()) - int((folder / used).read_text()) + cached
