"""Telling sources apart. Many are called labels.csv, so one is known by where it lies."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from data.sources.names import home_folders, without_home
from data.store.label_log import UNPLACED, Source
from data.store.store import Store


def identify(
    path: Path, store: Store, is_borne_out: Callable[[str, bool], bool] | None = None
) -> Source:
    """Return a source under the key that the store has recorded for it, or under a new one.

    Where only its path from the store is the same, either the two were moved together or the
    store was put beside a namesake. Format version 1 recorded only a name. In those two cases,
    `is_borne_out(key, by_name_only)` is asked whether its videos are the recorded ones.
    """
    place = beside = _hashed(path.resolve())
    if "://" not in store.location:
        with suppress(ValueError):  # They are on two Windows drives.
            folder = Path(store.location).expanduser().resolve().parent
            beside = _hashed(Path(os.path.relpath(path.resolve(), folder)).as_posix())
    name = without_home(path.name, path, home_folders()).encode(errors="replace").decode()
    label_sets = [store.label_set(labels) for labels in store.label_sets()]
    recorded = [source for labels in label_sets for source in labels.sources]
    keys = [source.key for source in recorded if source.place == place]
    if not keys:
        moved = {source.key: None for source in recorded if source.beside == beside}
        keys = [key for key in moved if not is_borne_out or is_borne_out(key, False)]
    if not keys and is_borne_out:
        listers = {key for labels in label_sets for c in labels.claims.values() for key in c.row}
        unplaced = sorted(listers - {source.key for source in recorded})
        named = f"{path.name}#{UNPLACED}"
        keys = [key for key in unplaced if key.startswith(named) and is_borne_out(key, True)]
    return Source(keys[-1] if keys else f"{name}#{place}", place, beside)


def _hashed(path: Path | str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
