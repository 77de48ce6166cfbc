"""The feature store. docs/store.md describes its layout."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from data import defaults
from data.errors import DamagedError, PipelineError, UsageError, VideoError, nearest_hint
from data.records import Kind, Listed, Video
from data.store.formats import open_format
from data.store.formats.base import NAME, Attributes, Features, check_seal, check_shape, seal
from data.store.label_log import LabelSet, Revision, revision_towards
from data.support.console import megabytes
from data.views import VIEWS, Cut, entry_key

FORMAT = "repcount-features"
FORMAT_VERSION = 1

T = TypeVar("T")


@dataclass(frozen=True)
class Clip:
    """One view of one video. Frames are those of the whole file."""

    features: Features  # [tokens, grid, grid, channels]
    frames: NDArray[np.int64]  # [tokens, 2]: the source frames behind each token
    edges: NDArray[np.float64]  # [tokens + 1]: token t owns frames edges[t] to edges[t + 1]
    first_token: int | None  # where the first cycle's four tokens begin, in the `cycle` view
    made_by: dict[str, str]  # device, engine and precision


class _Entry(msgspec.Struct):
    frames: list[tuple[int, int]]
    edges: list[float]
    first_token: int | None
    made_by: dict[str, str]


class _View(msgspec.Struct):
    grid: int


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


class Store:
    """What is read is remembered: open the store again to see what others have added since."""

    def __init__(self, location: str | os.PathLike[str], labels: str | None = None) -> None:
        self.location = os.fspath(location)
        self.format = open_format(self.location)
        if labels is not None and not NAME.fullmatch(labels):
            raise UsageError(f"'{labels}' cannot name a label set. Use letters, digits, - and _.")
        self._labels = labels
        self._label_sets: dict[str, LabelSet] = {}
        self._keys: dict[str, set[str]] = {}
        self._grids: dict[str, int] = {}
        self._kind: Kind | None = None
        self._lock = threading.RLock()

    def exists(self) -> bool:
        with self._reading("its header"):
            try:
                header = self.format.attributes("")
            except FileNotFoundError:
                return False
            if header.get("format") != FORMAT:
                raise PipelineError(f"{self.location} is not a feature store. Name another path.")
            if header["format_version"] > FORMAT_VERSION:
                raise PipelineError(
                    f"{self.location} has format version {header['format_version']}, newer than "
                    f"the {FORMAT_VERSION} that this release reads. Upgrade the package."
                )
            check_seal(header)
            return "kind" in self.format.children("")

    @property
    def kind(self) -> Kind:
        self._kind = self._kind or self._document("kind", Kind)
        return self._kind

    def views(self) -> list[str]:
        return [view for view in self._children("views") if view in VIEWS]

    def grid(self, view: str) -> int:
        if view not in self._grids:
            self._grids[view] = self._document(f"views/{view}", _View).grid
        return self._grids[view]

    def keys(self, view: str) -> set[str]:
        """The keys of a view's entries, whether or not a label set still uses them."""
        with self._lock:
            if view not in self._keys:
                self._keys[view] = set(self._children(f"views/{view}"))
            return self._keys[view]

    def label_sets(self) -> list[str]:
        return self._children("labels")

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
        name = labels or self.labels
        if name not in self._label_sets:
            rows: LabelSet = {}
            for revision in self.revisions(name):
                revision.apply(rows)
            self._label_sets[name] = rows
        return self._label_sets[name]

    def revision_paths(self, labels: str) -> list[str]:
        return [f"labels/{labels}/{name}" for name in self._children(f"labels/{labels}")]

    def revisions(self, labels: str) -> Iterator[Revision]:
        for seen, path in enumerate(self.revision_paths(labels)):
            with self._reading(path):
                # A revision is numbered by how many its writer saw.
                if int(path.rpartition("/")[2].partition("-")[0]) > seen:
                    raise DamagedError("a revision before it is missing")
            yield self._document(path, Revision)

    def videos(self, labels: str | None = None) -> list[Video]:
        """The rows whose videos were read, by id. Ask `has` whether a view is stored."""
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

    def has(self, video: str | Video, view: str) -> bool:
        video = self.info(video) if isinstance(video, str) else video
        return entry_key(view, video) in self.keys(view)

    def read(self, video: str | Video, view: str) -> Clip:
        video = self.info(video) if isinstance(video, str) else video
        if not self.has(video, view):
            raise PipelineError(f"{self.location} holds no view '{view}' of {video.id}.")
        return self.read_entry(view, entry_key(view, video), f"the view {view} of {video.id}")

    def read_entry(self, view: str, key: str, name: str | None = None, cached: bool = True) -> Clip:
        path, grid = f"views/{view}/{key}", self.grid(view)
        with self._reading(name or path):
            attributes = self.format.attributes(path)
            features = self.format.cached_features(path) if cached else self.format.features(path)
            check_seal(attributes, features)
            entry = msgspec.convert(attributes, _Entry)
            expected = len(entry.frames), grid, grid, self.kind.channels
            if features.shape != expected or len(entry.edges) != len(features) + 1:
                raise DamagedError(f"its shape is {features.shape}, not {expected}")
        frames, edges = np.array(entry.frames), np.array(entry.edges)
        return Clip(features, frames, edges, entry.first_token, entry.made_by)

    def prepare(self, kind: Kind, grids: Mapping[str, int]) -> None:
        """Create the store and its views if need be, and refuse features of another kind."""
        if not self.exists():
            self._add("", {"format": FORMAT, "format_version": FORMAT_VERSION})
            self._add("kind", msgspec.to_builtins(kind))
        self.require_kind(kind)
        self._add("views", {})
        for view, grid in grids.items():
            self._add(f"views/{view}", {"grid": grid})
            self.require_grid(view, grid)

    def require_kind(self, kind: Kind) -> None:
        if difference := self.kind.difference(kind):
            raise PipelineError(
                f"{self.location} holds another kind of feature ({difference}). "
                "Keep to the store's own weights, or write to a new store with --store."
            )

    def require_grid(self, view: str, grid: int) -> None:
        if self.grid(view) != grid:
            raise PipelineError(
                f"{self.location} holds {view} on a grid of {self.grid(view)}, not {grid}. "
                f"Use --grid {self.grid(view)}, or write to a new store."
            )

    def label(
        self, rows: Iterable[Listed], dropped: Iterable[str] = (), labels: str | None = None
    ) -> None:
        """Drop some ids from a label set, then add or update rows.

        Label a video before writing its features, or cleaning could take them for superseded.
        """
        name = labels or self.labels
        with self._lock:
            if revision := revision_towards(self.rows(name), rows, dropped):
                self._add("labels", {})
                self._add(f"labels/{name}", {})
                document = seal(msgspec.to_builtins(revision))
                number = len(self.revision_paths(name))
                self._add(f"labels/{name}/{number:06}-{document['checksum'][:12]}", document)
                revision.apply(self._label_sets[name])

    def foresee(self, rows: Iterable[Listed], dropped: Iterable[str]) -> list[str]:
        """Do what `label` does, in memory only. Return the ids that change."""
        revision = revision_towards(self.rows(), rows, dropped)
        revision.apply(self._label_sets[self.labels])
        return sorted(
            {*revision.dropped, *(row.id for row in (*revision.listed, *revision.videos))}
        )

    def write(
        self, video: Video, view: str, cut: Cut, features: Features, made_by: Mapping[str, str]
    ) -> None:
        clip = Clip(features, cut.frames, cut.edges, cut.first_token, dict(made_by))
        self.write_entry(view, entry_key(view, video), clip)

    def write_entry(self, view: str, key: str, clip: Clip) -> None:
        features = clip.features.astype(np.float16, copy=False)
        check_shape(features.shape)
        # Reading the exponent is ten times faster than isfinite on float16.
        if any(
            ((part.view(np.uint16) & 0x7C00) == 0x7C00).any()
            for part in np.array_split(features, 16)
        ):
            raise VideoError(f"its {view} features are not finite in float16")
        entry = _Entry(clip.frames.tolist(), clip.edges.tolist(), clip.first_token, clip.made_by)
        self._add(f"views/{view}/{key}", msgspec.to_builtins(entry), features)
        self.keys(view).add(key)

    def remove(self, paths: list[str]) -> None:
        with self._writing():
            self.format.remove(paths)
        self._keys.clear()
        self._label_sets.clear()

    def clear_staging(self) -> int:
        with self._writing():
            return self.format.clear_staging()

    def commit(self, index: bool = False) -> None:
        """Fold the waiting entries into a .h5 or .zip file, or renew a folder's index."""
        with self._writing():
            self.format.commit(index)

    def require_space(self, needed: int) -> None:
        if needed > (free := self.format.free_bytes()):
            raise PipelineError(
                f"{self.location} needs {megabytes(needed)} of disk, and there is space for "
                f"{megabytes(free)}. Free some, or move it (--store, or TMPDIR for predict)."
            )

    def _children(self, path: str) -> list[str]:
        with self._reading(path):
            return self.format.children(path)

    def _document(self, path: str, schema: type[T]) -> T:
        with self._reading(path):
            attributes = self.format.attributes(path)
            check_seal(attributes)
            return msgspec.convert(attributes, schema)

    def _add(self, path: str, attributes: Attributes, features: Features | None = None) -> None:
        with self._writing():
            self.format.add(path, seal(attributes, features), features)

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise PipelineError(f"{self.location} cannot be read: {error.strerror}.") from error
        except Exception as error:  # Damaged bytes fail in as many ways as there are parsers.
            if isinstance(error, PipelineError) and not isinstance(error, DamagedError):
                raise
            cause = f"{error} is missing" if isinstance(error, FileNotFoundError) else error
            raise DamagedError(
                f"{self.location} is damaged in {what}: {cause}. Copy it again, or run "
                "'pipeline store verify --repair' and extract again."
            ) from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PipelineError(
                f"{self.location} cannot be written: {error.strerror or error}. Finished entries "
                "are kept: make room or allow writing, and run the command again."
            ) from error
