"""`store import`: per-frame features from any encoder, as .npy files."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace as changed
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data import defaults, limits
from data.errors import PipelineError, UsageError, VideoError
from data.records import IMPORTED, FeatureSpec
from data.sources.folders import VIDEO_SUFFIXES
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Dataset, Row
from data.store.formats.base import Features
from data.store.store import Store
from data.support.parallel import in_parallel
from data.sync.jobs import Encode, Job, JobResult, PlannedEntry
from data.sync.request import SyncRequest, SyncResult
from data.sync.sync import Sync
from data.views import DENSE

_SUFFIX = ".npy"
_READERS = 4


def import_features(
    source: AnyPath | Dataset,
    store: AnyPath,
    fps: float | None = None,
    plans: Sequence[str] = defaults.PLANS,
    encoder: str | None = None,
    videos: AnyPath | None = None,
    first_cycles: AnyPath | None = None,
    labels: str | None = None,
    skip_missing: bool = False,
    prune: bool = False,
    replace: bool = False,
    grid: int | None = None,
) -> SyncResult:
    """Store arrays [frames, g, g, channels], or else [frames, ...]. `encoder` names their maker."""
    if not isinstance(source, Dataset):
        source = read_source(source, videos, first_cycles, {_SUFFIX})
    dataset = source.with_fps(fps)
    if not any(row.fps or row.fault for row in dataset.rows):
        raise UsageError(f"{dataset.name} gives no frame rate. Pass --fps, or add an fps column.")
    request = SyncRequest(
        changed(dataset, rows=_with_arrays(dataset.rows)),
        store,
        plans,
        grid=grid,
        labels=labels,
        skip_missing=skip_missing,
        replace=replace,
        prune=prune,
    )
    sync = Sync(request)
    start = functools.partial(_start, sync.store, encoder)
    return sync.run(lambda path: len(_open(path)), start)


def _with_arrays(rows: list[Row]) -> list[Row]:
    """A manifest may name the videos, with the arrays lying beside them."""
    arrays = {row.path: _array_of(row.path) for row in rows if not row.fault}
    videos = defaultdict(list)
    for path, array in arrays.items():
        if path != array:
            videos[array].append(path.name)

    def with_array(row: Row) -> Row:
        array = arrays[row.path]
        if row.path != array and videos[array][1:]:
            names = " and ".join(videos[array])
            return changed(row, fault=f"{array.name} could be of {names}; name the arrays instead")
        return changed(row, path=array)

    return [row if row.fault else with_array(row) for row in rows]


def _array_of(path: Path) -> Path:
    """`a.mp4` has `a.mp4.npy` or else `a.npy`. Any other ending, as in `take.1`, is a name's."""
    if path.suffix.lower() == _SUFFIX:
        return path
    appended = path.with_name(path.name + _SUFFIX)
    is_video = path.suffix.lower() in VIDEO_SUFFIXES
    return path.with_suffix(_SUFFIX) if is_video and not appended.exists() else appended


@contextmanager
def _start(
    store: Store, maker: str | None, paths: list[Path]
) -> Iterator[tuple[FeatureSpec, Encode]]:
    """A new store takes the commonest shape, so that an odd file fails alone."""
    if store.exists() and store.kind.encoder == IMPORTED:
        kind = FeatureSpec.imported(
            maker or store.kind.preprocessing, store.kind.grid, store.kind.channels
        )
    else:
        shapes: Counter[tuple[int, int]] = Counter()
        for path in paths:
            with suppress(VideoError):
                shapes[_grid_and_channels(_open(path).shape)] += 1
        if not shapes:
            raise PipelineError(f"{paths[0]} changed while it was being read. Run again.")
        kind = FeatureSpec.imported(maker or "unnamed", *shapes.most_common(1)[0][0])

    def encode(jobs: list[Job], advance: Callable[[int], None]) -> Generator[JobResult, None, None]:
        for outcome in in_parallel(functools.partial(_read, kind), jobs, _READERS):
            advance(outcome.job.tokens)
            yield outcome

    yield kind, encode


def _grid_and_channels(shape: tuple[int, ...]) -> tuple[int, int]:
    if len(shape) == 4 and shape[1] == shape[2] <= limits.GRID:
        return shape[1], shape[3]
    return 1, math.prod(shape[1:])


def _read(kind: FeatureSpec, job: Job) -> JobResult:
    try:
        if job.crop:
            raise VideoError("imported features cannot be cropped; leave its crop blank")
        frames = _open(job.path)
        grid, channels = _grid_and_channels(frames.shape)
        if kind.grid == 1:
            grid, channels = 1, grid * grid * channels
        if (grid, channels) != (kind.grid, kind.channels):
            raise VideoError(
                f"it has {_size(grid, channels)} values a frame, and the store "
                f"{_size(kind.grid, kind.channels)}"
            )
        frames = frames.reshape(len(frames), grid, grid, channels)
        return JobResult(
            job, [_tokens(frames, entry) for entry in job.entries], {"engine": IMPORTED}
        )
    except VideoError as error:
        return JobResult(job, error=error)


def _size(grid: int, channels: int) -> str:
    return f"{grid}x{grid}x{channels}" if grid > 1 else str(channels)


def _tokens(frames: NDArray[np.floating], entry: PlannedEntry) -> Features:
    if entry.view is DENSE:
        return _as_half(frames[entry.video.start : entry.video.end])
    return _as_half(frames[entry.cut.frames].mean(axis=1, dtype=float))


def _open(path: Path) -> NDArray[np.floating]:
    """Map a file without reading it. Pickles are never loaded."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError) as error:
        raise VideoError(
            f"it is not a whole array of numbers ({error}); save it with numpy.save"
        ) from error
    if array.dtype.kind not in "fiub" or not array.ndim or not array.size:
        raise VideoError(
            f"it holds {array.dtype} {array.shape}, not a row of numbers for each frame"
        )
    if 2 * array.size > limits.ENTRY_BYTES:
        raise VideoError(
            f"it is past the limit of {limits.ENTRY_BYTES >> 30} GiB; cut it into parts"
        )
    return array


def _as_half(tokens: NDArray[np.floating]) -> Features:
    sample = tokens[:: 1 + len(tokens) // 2048].astype(float)
    with np.errstate(all="ignore"):
        half = tokens.astype(np.float16)
        lost, varies = (
            np.square(sample.astype(np.float16) - sample).mean(),
            sample.var(axis=0).mean(),
        )
    if not np.isfinite(half).all():
        raise VideoError(
            "it holds NaN or values past 65,504; write 0 for what is unknown, and scale it"
        )
    if lost > 0.01 * varies and np.ptp(sample, axis=0).any():
        raise VideoError("its changes are too small for float16; subtract its mean and scale it up")
    return half
