"""Telling sources apart. Many are called labels.csv, so a source is known by where it lies."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from data.sources.video_names import home_folders, without_home
from data.store.label_set import Source, source_name
from data.store.store import Store
from data.support import cache

_SECTION = "source-paths"


def identify(path: Path, store: Store, share_found: Callable[[str], float] | None = None) -> Source:
    """Return a source under the key that the store has recorded for it, or under a new key.

    A key with the same absolute path is certainly this source's. A key with the same path
    relative to the store, or with the same name and no recorded path, is taken only if the source
    still has about half of that key's videos. `share_found(key)` returns that share.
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
        keys = [key for key in moved if not share_found or share_found(key) >= 0.5]
    if not keys and share_found:
        listing_keys = {
            key for labels in label_sets for c in labels.claims.values() for key in c.row
        }
        unplaced = sorted(listing_keys - {source.key for source in recorded})
        keys = [key for key in unplaced if source_name(key) == path.name and share_found(key) > 0.5]
    source = Source(keys[-1] if keys else f"{name}#{place}", place, beside)
    if cache.recall(_SECTION, source.key, bytes) != os.fsencode(path.resolve()):
        cache.remember(_SECTION, source.key, os.fsencode(path.resolve()))
    return source


def sources_in_place(store: Store) -> set[str]:
    """The keys of the sources that this user has read, and that have not moved since.

    A store holds no paths, so only the user's cache can tell.
    """
    paths = {s.key: cache.recall(_SECTION, s.key, bytes) for s in store.label_set().sources}
    return {key for key, path in paths.items() if path and os.path.exists(path)}  # noqa: PTH110


def _hashed(path: Path | str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
