"""The feature store. docs/store.md describes its layout."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from data import defaults
from data.errors import DamagedError, PipelineError, UsageError, VideoError, nearest_hint
from data.grids import Pooling, pool
from data.records import FeatureSpec, Listed, Video
from data.store import migrations
from data.store.formats import open_format
from data.store.formats.base import NAME, Features, check_shape, verify_checksum
from data.store.label_log import LabelLog
from data.store.label_set import LabelSet
from data.store.nodes import Nodes
from data.support.words import megabytes
from data.views import VIEWS, Cut, View, view_named


@dataclass(frozen=True)
class Entry:
    """One view of one video. Frames are those of the whole file."""

    features: Features  # [tokens, grid, grid, channels]
    frames: NDArray[np.int64]  # [tokens, 2]: the frames that each token is computed from
    edges: NDArray[np.float64]  # [tokens + 1]: token t covers frames edges[t] to edges[t + 1]
    first_token: int | None  # where the first cycle's four tokens begin, in the `cycle` view
    made_by: dict[str, str]  # device, engine and precision


class _EntryAttributes(msgspec.Struct):
    frames: list[tuple[int, int]]
    edges: list[float]
    first_token: int | None
    made_by: dict[str, str]


class _ViewAttributes(msgspec.Struct):
    grid: int
    pooled_from: tuple[int, ...] = ()


class NoStoreError(PipelineError):
    """Nothing has been written at a location."""


def open_store(location: str | os.PathLike[str], labels: str | None = None) -> "Store":
    """Open a Zarr folder, a .h5 or .zip file, or an s3:// or https:// address.

    `labels` picks a label set; without it, the one named `default`, or the only one.
    """
    store = Store(location, labels)
    if not store.exists():
        raise NoStoreError(
            f"{location}: no store is there. Make one with 'pipeline extract SOURCE'."
        )
    return store


def entry_path(view: View, key: str) -> str:
    return f"views/{view}/{key}"


class Store:
    """A feature store. It caches what it reads: open it again to see what others have added."""

    def __init__(self, location: str | os.PathLike[str], labels: str | None = None) -> None:
        self.location = os.fspath(location)
        self._absolute = self.location
        if "://" not in self.location:
            self._absolute = str(Path(self.location).expanduser().absolute())
        self.format = open_format(self.location)
        self._nodes = Nodes(self.location, self.format)
        if labels is not None and not NAME.fullmatch(labels):
            raise UsageError(f"'{labels}' cannot name a label set. Use letters, digits, - and _.")
        self._labels = labels
        self._logs: dict[str, LabelLog] = {}
        self._keys: dict[View, set[str]] = {}
        self._poolings: dict[View, Pooling] = {}
        self._spec: FeatureSpec | None = None
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["Store"], tuple[str, str | None]]:
        """Another process, such as a DataLoader's worker, opens it for itself."""
        return Store, (self._absolute, self._labels)

    def reopened(self) -> "Store":
        return Store(self._absolute, self._labels)

    def exists(self) -> bool:
        return self.version is not None and "kind" in self._nodes.children("")

    @property
    def version(self) -> int | None:
        """The version of its format."""
        return self._nodes.version()

    @property
    def kind(self) -> FeatureSpec:
        self._spec = self._spec or self._nodes.read("kind", migrations.read_feature_spec)
        return self._spec

    def views(self) -> list[View]:
        return [VIEWS[name] for name in self._nodes.children("views") if name in VIEWS]

    def grid(self, view: View) -> int:
        return self.pooling(view)[-1]

    def pooling(self, view: View) -> Pooling:
        if view not in self._poolings:
            parse = partial(msgspec.convert, type=_ViewAttributes)
            stored = self._nodes.read(f"views/{view}", parse)
            self._poolings[view] = (*stored.pooled_from, stored.grid)
        return self._poolings[view]

    def keys(self, view: View) -> set[str]:
        """The keys of a view's entries, whether or not a label set still uses them."""
        with self._lock:
            if view not in self._keys:
                self._keys[view] = set(self._nodes.children(f"views/{view}"))
            return self._keys[view]

    def label_sets(self) -> list[str]:
        return sorted({*self._nodes.children("labels"), *self.incomplete_label_sets()})

    def incomplete_label_sets(self) -> list[str]:
        """The label sets of which a partial copy lacks some revisions."""
        return sorted({path.split("/")[1] for path in self._nodes.lost("labels")})

    @property
    def labels(self) -> str:
        """The name of the label set in use."""
        if self._labels is None:
            names = self.label_sets() or [defaults.LABELS]
            if defaults.LABELS not in names and len(names) > 1:
                raise UsageError(f"{self.location} has several label sets, {names}. Pass --labels.")
            self._labels = defaults.LABELS if defaults.LABELS in names else names[0]
        return self._labels

    def rows(self, labels: str | None = None) -> Mapping[str, Listed]:
        """Every row of a label set by id: a `Video`, or a bare `Listed` if it was never read."""
        return self.label_set(labels).rows

    def label_set(self, labels: str | None = None) -> LabelSet:
        return self.log(labels).current()

    def log(self, labels: str | None = None) -> LabelLog:
        name = labels or self.labels
        return self._logs.setdefault(name, LabelLog(self._nodes, name))

    def videos(self, labels: str | None = None) -> list[Video]:
        """The rows whose videos were read, by id. `has` tells whether a view is stored."""
        name, names = labels or self.labels, self.label_sets()
        if names and name not in names:
            raise PipelineError(
                f"{self.location} has no label set '{name}'. {nearest_hint(name, names)}"
            )
        return [row for _, row in sorted(self.rows(name).items()) if isinstance(row, Video)]

    def ids(self) -> list[str]:
        """The sorted ids of the videos that have features."""
        views = self.views()
        return [video.id for video in self.videos() if any(self.has(video, v) for v in views)]

    def info(self, id: str) -> Video:
        video = self.rows().get(id)
        if not isinstance(video, Video):
            raise PipelineError(f"{self.location} holds no video '{id}'. See its ids().")
        return video

    def has(self, video: str | Video, view: str | View) -> bool:
        video, view = self.info(video) if isinstance(video, str) else video, view_named(view)
        return view.key(video) in self.keys(view)

    def read(self, video: str | Video, view: str | View) -> Entry:
        video, view = self.info(video) if isinstance(video, str) else video, view_named(view)
        if not self.has(video, view):
            raise PipelineError(f"{self.location} holds no view '{view}' of {video.id}.")
        return self.read_entry(view, view.key(video), f"the view {view} of {video.id}")

    def read_entry(
        self, view: View, key: str, name: str | None = None, cached: bool = True
    ) -> Entry:
        path, grid = entry_path(view, key), self.grid(view)
        with self._nodes.reading(name or path):
            attributes = self.format.attributes(path)
            features = self.format.cached_features(path) if cached else self.format.features(path)
            verify_checksum(attributes, features)
            entry = msgspec.convert(attributes, _EntryAttributes)
            expected = len(entry.frames), grid, grid, self.kind.channels
            if features.shape != expected or len(entry.edges) != len(features) + 1:
                raise DamagedError(f"its shape is {features.shape}, not {expected}")
        frames, edges = np.array(entry.frames), np.array(entry.edges)
        return Entry(features, frames, edges, entry.first_token, entry.made_by)

    def prepare(self, spec: FeatureSpec, poolings: Mapping[View, Pooling]) -> None:
        """Create the store and its views if need be, and refuse features of another kind."""
        if self.exists():
            self.require_spec(spec)
        self._nodes.write_header()
        self._nodes.add("kind", msgspec.to_builtins(spec))
        self.require_spec(spec)  # Another writer may have come first.
        self._nodes.add("views", {})
        for view, pooling in poolings.items():
            self._nodes.add(f"views/{view}", {"grid": pooling[-1], "pooled_from": pooling[:-1]})
            self.require_grid(view, pooling[-1])
            if self.pooling(view) != pooling:
                raise PipelineError(
                    f"{self.location} holds {view} pooled by way of other grids, "
                    f"{self.pooling(view)}, not {pooling}. Write to a new store."
                )

    def require_spec(self, spec: FeatureSpec) -> None:
        if difference := self.kind.difference(spec):
            raise PipelineError(
                f"{self.location} holds another kind of feature ({difference}). "
                "Keep to the store's own encoder and weights, or write to a new store with --store."
            )

    def require_grid(self, view: View, grid: int) -> None:
        if self.grid(view) != grid:
            raise PipelineError(
                f"{self.location} holds {view} on a grid of {self.grid(view)}, not {grid}. "
                f"Use --grid {self.grid(view)}, or write to a new store."
            )

    def write(
        self, video: Video, view: View, cut: Cut, features: Features, made_by: Mapping[str, str]
    ) -> None:
        features = pool(features, *self.pooling(view))
        entry = Entry(features, cut.frames, cut.edges, cut.first_token, dict(made_by))
        self.write_entry(view, view.key(video), entry)

    def write_entry(self, view: View, key: str, entry: Entry) -> None:
        features = entry.features.astype(np.float16, copy=False)
        check_shape(features.shape)
        # Reading the exponent is ten times faster than isfinite on float16.
        if any(
            ((part.view(np.uint16) & 0x7C00) == 0x7C00).any()
            for part in np.array_split(features, 16)
        ):
            raise VideoError(f"its {view} features are not finite in float16")
        attributes = _EntryAttributes(
            entry.frames.tolist(), entry.edges.tolist(), entry.first_token, entry.made_by
        )
        self._nodes.add(entry_path(view, key), msgspec.to_builtins(attributes), features)
        self.keys(view).add(key)

    def remove(self, paths: list[str]) -> None:
        with self._nodes.writing():
            self.format.remove(paths)
        self._keys.clear()
        self._logs.clear()

    def clear_staging(self) -> int:
        with self._nodes.writing():
            return self.format.clear_staging()

    def commit(self, index: bool = False) -> None:
        """Write the pending entries into a .h5 or .zip file, or renew a folder's index."""
        with self._nodes.writing():
            self.format.commit(index)

    def require_space(self, needed: int) -> None:
        if needed > (free := self.format.free_bytes()):
            raise PipelineError(
                f"{self.location} needs {megabytes(needed)} of disk, and there is space for "
                f"{megabytes(free)}. Free some, or name another place with --store."
            )
