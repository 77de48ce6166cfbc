"""The feature store. docs/store.md describes its layout."""

import errno
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from data import defaults
from data.errors import (
    DamagedError,
    PipelineError,
    ReadOnlyError,
    UsageError,
    VideoError,
    nearest_hint,
)
from data.grids import Pooling, pool
from data.records import FeatureSpec, Listed, Video
from data.store.formats import open_format
from data.store.formats.base import (
    NAME,
    Attributes,
    Features,
    Format,
    check_seal,
    check_shape,
    seal,
)
from data.store.label_log import LabelSet, Revision, from_version_1
from data.support.versions import require_readable
from data.support.words import megabytes
from data.views import VIEWS, Cut, View, view_named

FORMAT = "repcount-features"
FORMAT_VERSION = 2
_HEADER = {"format": FORMAT, "format_version": FORMAT_VERSION}
_MOST_LOST_REVISIONS = 1000

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    """One view of one video. Frames are those of the whole file."""

    features: Features  # [tokens, grid, grid, channels]
    frames: NDArray[np.int64]  # [tokens, 2]: the source frames behind each token
    edges: NDArray[np.float64]  # [tokens + 1]: token t owns frames edges[t] to edges[t + 1]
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


def _revision_path(labels: str, number: int) -> str:
    return f"labels/{labels}/{number:06}"


def _number_of(revision: str) -> int:
    return int(revision.rpartition("/")[2].partition("-")[0])  # Version 1 added a hash.


class Store:
    """What is read is remembered: open the store again to see what others have added since."""

    def __init__(
        self,
        location: str | os.PathLike[str],
        labels: str | None = None,
        format: Format | None = None,
    ) -> None:
        self.location = os.fspath(location)
        self._absolute = self.location
        if "://" not in self.location:
            self._absolute = str(Path(self.location).expanduser().absolute())
        self.format = format or open_format(self.location)
        if labels is not None and not NAME.fullmatch(labels):
            raise UsageError(f"'{labels}' cannot name a label set. Use letters, digits, - and _.")
        self._labels = labels
        self._label_sets: dict[str, LabelSet] = {}
        self._keys: dict[View, set[str]] = {}
        self._poolings: dict[View, Pooling] = {}
        self._kind: FeatureSpec | None = None
        self.version = FORMAT_VERSION  # of its format, once `exists` has read it
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["Store"], tuple[str, str | None]]:
        """Another process, such as a DataLoader's worker, opens it for itself."""
        return Store, (self._absolute, self._labels)

    def reopened(self) -> "Store":
        return Store(self._absolute, self._labels)

    def exists(self) -> bool:
        with self._reading("its header"):
            try:
                header = self.format.attributes("")
            except FileNotFoundError:
                return False
            if header.get("format") != FORMAT:
                raise PipelineError(f"{self.location} is not a feature store. Name another path.")
            require_readable(self.location, header["format_version"], FORMAT_VERSION)
            check_seal(header)
            self.version = header["format_version"]
            return "kind" in self.format.children("")

    @property
    def kind(self) -> FeatureSpec:
        self._kind = self._kind or self._document("kind", FeatureSpec)
        return self._kind

    def views(self) -> list[View]:
        return [VIEWS[name] for name in self._children("views") if name in VIEWS]

    def grid(self, view: View) -> int:
        return self.pooling(view)[-1]

    def pooling(self, view: View) -> Pooling:
        if view not in self._poolings:
            stored = self._document(f"views/{view}", _ViewAttributes)
            self._poolings[view] = (*stored.pooled_from, stored.grid)
        return self._poolings[view]

    def keys(self, view: View) -> set[str]:
        """The keys of a view's entries, whether or not a label set still uses them."""
        with self._lock:
            if view not in self._keys:
                self._keys[view] = set(self._children(f"views/{view}"))
            return self._keys[view]

    def label_sets(self) -> list[str]:
        with self._reading("labels"):
            lost = {path.split("/")[1] for path in self.format.lost("labels/")}
        return sorted({*self._children("labels"), *lost})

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
        name = labels or self.labels
        if name not in self._label_sets:
            self._label_sets[name] = self._caught_up(name, LabelSet())
        return self._label_sets[name]

    def revision_paths(self, labels: str) -> list[str]:
        """Also those that the index lists and a partial copy lacks: reading them then fails."""
        with self._reading("labels"):
            lost = self.format.lost(f"labels/{labels}/")
        present = (f"labels/{labels}/{name}" for name in self._children(f"labels/{labels}"))
        return sorted({*present, *lost})

    def revisions(self, labels: str, first: int = 0) -> Iterator[Revision]:
        for seen, path in enumerate(self.revision_paths(labels)[first:], start=first):
            with self._reading(path):
                # A revision is numbered by how many its writer saw.
                if _number_of(path) > seen:
                    raise DamagedError("a revision before it is missing")
            yield self._revision(path)

    def damaged_revisions(self, labels: str) -> dict[str, str]:
        """Why each of them cannot be read, by its path."""
        damaged, seen = dict[str, str](), 0
        for path in self.revision_paths(labels):
            try:
                with self._reading(path):
                    skipped = range(seen, _number_of(path))
                    if len(skipped) > _MOST_LOST_REVISIONS:
                        raise DamagedError("its number is far past the others'")
                damaged |= {_revision_path(labels, n): "it is missing" for n in skipped}
                seen += len(skipped) + 1
                self._revision(path)
            except DamagedError as error:
                damaged[path] = str(error)
        return damaged

    def mend(self, labels: str) -> None:
        """Put empty revisions in the place of damaged ones, so that the others still count."""
        damaged = list(self.damaged_revisions(labels))
        places = len({*damaged, *self.revision_paths(labels)})
        self.remove(damaged)
        self._upgrade()
        self._add("labels", {})
        self._add(f"labels/{labels}", {})
        for number in sorted({*range(places)} - {*map(_number_of, self.revision_paths(labels))}):
            if any(path.startswith(_revision_path(labels, number)) for path in damaged):
                lost = Revision(stamp=uuid.uuid4().hex[:16], cause="lost")
                self._add(_revision_path(labels, number), msgspec.to_builtins(lost))
        self.commit()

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
        with self._reading(name or path):
            attributes = self.format.attributes(path)
            features = self.format.cached_features(path) if cached else self.format.features(path)
            check_seal(attributes, features)
            entry = msgspec.convert(attributes, _EntryAttributes)
            expected = len(entry.frames), grid, grid, self.kind.channels
            if features.shape != expected or len(entry.edges) != len(features) + 1:
                raise DamagedError(f"its shape is {features.shape}, not {expected}")
        frames, edges = np.array(entry.frames), np.array(entry.edges)
        return Entry(features, frames, edges, entry.first_token, entry.made_by)

    def prepare(self, kind: FeatureSpec, poolings: Mapping[View, Pooling]) -> None:
        """Create the store and its views if need be, and refuse features of another kind."""
        if not self.exists():
            self._add("", _HEADER)
            self._add("kind", msgspec.to_builtins(kind))
        self.require_kind(kind)
        self._upgrade()
        self._add("views", {})
        for view, pooling in poolings.items():
            self._add(f"views/{view}", {"grid": pooling[-1], "pooled_from": pooling[:-1]})
            self.require_grid(view, pooling[-1])
            if self.pooling(view) != pooling:
                raise PipelineError(
                    f"{self.location} holds {view} pooled by way of other grids, "
                    f"{self.pooling(view)}, not {pooling}. Write to a new store."
                )

    def require_kind(self, kind: FeatureSpec) -> None:
        if difference := self.kind.difference(kind):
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

    def append(self, revision: Revision, labels: str | None = None) -> bool:
        """Add the next revision of a label set. If another writer did, read theirs instead.

        Label a video before writing its features, or cleaning could take them for superseded.
        """
        name, now = labels or self.labels, datetime.now(UTC).isoformat(timespec="seconds")
        current = self.label_set(name)
        revision = msgspec.structs.replace(revision, stamp=uuid.uuid4().hex[:16], time=now)
        path = _revision_path(name, current.revisions)
        self._upgrade()
        self._add("labels", {})
        self._add(f"labels/{name}", {})
        self._add(path, msgspec.to_builtins(revision))
        with self._reading(path):
            came_first = self.format.attributes(path).get("stamp") == revision.stamp
        if came_first:
            current.apply(revision)
            current.revisions += 1
        else:
            self.format.forget()
            self._caught_up(name, current)
        return came_first

    def label(
        self, rows: Iterable[Listed], dropped: Iterable[str] = (), labels: str | None = None
    ) -> None:
        """Drop some ids and set some rows, whoever owns them."""
        rows, dropped = list(rows), list(dropped)
        while True:
            wanted = self.label_set(labels).copy()
            for name in dropped:
                wanted.remove(name)
            wanted.rows.update((row.id, row) for row in rows)
            revision = self.label_set(labels).revision_to(wanted)
            if not revision or self.append(revision, labels):
                return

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
        self._add(entry_path(view, key), msgspec.to_builtins(attributes), features)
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

    def _revision(self, path: str) -> Revision:
        with self._reading(path):
            document = self.format.attributes(path)
            check_seal(document)
            is_new = "stamp" in document
            return msgspec.convert(document, Revision) if is_new else from_version_1(document)

    def _caught_up(self, name: str, labels: LabelSet) -> LabelSet:
        for revision in self.revisions(name, labels.revisions):
            labels.apply(revision)
            labels.revisions += 1
        return labels

    def _upgrade(self) -> None:
        """Version 2 only adds to version 1, but an older release must not misread what it adds."""
        if self.exists() and self.version < FORMAT_VERSION:
            with self._writing():
                self.format.renew_header(seal(_HEADER))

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
            is_barred = error.errno in {errno.EACCES, errno.EPERM, errno.EROFS}
            raise (ReadOnlyError if is_barred else PipelineError)(
                f"{self.location} cannot be written: {error.strerror or error}. Finished entries "
                "are kept: make room or allow writing, and run the command again."
            ) from error
