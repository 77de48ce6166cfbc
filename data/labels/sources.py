"""Telling sources apart. Many are called labels.csv, so one is known by where it lies."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from data.sources.names import home_folders, without_home
from data.store.label_log import Source
from data.store.store import Store


def identify(path: Path, store: Store, has_moved: Callable[[str], bool] = bool) -> Source:
    """Return a source under the key that the store has recorded for it, or under a new one.

    Where only its path from the store is the same, either the two were moved together or the
    store was put beside a namesake. `has_moved(key)` says which.
    """
    place = beside = _hashed(path.resolve())
    if "://" not in store.location:
        with suppress(ValueError):  # They are on two Windows drives.
            folder = Path(store.location).expanduser().resolve().parent
            beside = _hashed(Path(os.path.relpath(path.resolve(), folder)).as_posix())
    recorded = [source for name in store.label_sets() for source in store.label_set(name).sources]
    keys = [source.key for source in recorded if source.place == place]
    keys = keys or [*filter(has_moved, {s.key: None for s in recorded if s.beside == beside})]
    name = without_home(path.name, path, home_folders()).encode(errors="replace").decode()
    return Source(keys[-1] if keys else f"{name}#{place}", place, beside)


def _hashed(path: Path | str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
