"""`store import`: per-frame features from any encoder, as .npy files."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data import defaults
from data.arrays import as_tokens, grid_and_channels, open_array, tokens_of
from data.errors import PipelineError, UsageError, VideoError
from data.records import IMPORTED, FeatureSpec
from data.sources.folders import ARRAY_SUFFIX, VIDEO_SUFFIXES, is_array
from data.sources.reading import AnyPath, read_source
from data.sources.rows import Dataset, Row
from data.support.parallel import in_parallel
from data.sync.jobs import Encode, Job, JobResult
from data.sync.request import SyncRequest, SyncResult
from data.sync.sync import Sync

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
    """Store arrays [frames, g, g, channels] or [frames, ...], made by the model `encoder`."""
    if not isinstance(source, Dataset):
        source = read_source(source, videos, first_cycles, {ARRAY_SUFFIX})
    dataset = source.with_fps(fps)
    if not any(row.fps or row.fault for row in dataset.rows):
        raise UsageError(f"{dataset.name} gives no frame rate. Pass --fps, or add an fps column.")
    request = SyncRequest(
        dataclasses.replace(dataset, rows=_with_arrays(dataset.rows)),
        store,
        plans,
        grid=grid,
        labels=labels,
        skip_missing=skip_missing,
        replace=replace,
        prune=prune,
    )
    sync = Sync(request)
    stored = sync.store.kind if sync.store.exists() else None
    stored = stored if stored and stored.encoder == IMPORTED else None

    def probe(path: Path) -> int:
        """An array that does not fit the store fails here, before the store takes its labels."""
        return len(
            _reshaped_for(open_array(path), stored) if stored else as_tokens(open_array(path))
        )

    return sync.run(probe, functools.partial(_start_reading, stored, encoder))


def _with_arrays(rows: list[Row]) -> list[Row]:
    """Point each row at its array. A manifest may name the video that the array lies beside."""
    arrays = {row.path: _array_of(row.path) for row in rows if not row.fault}
    videos = defaultdict(list)
    for path, array in arrays.items():
        if path != array:
            videos[array].append(path.name)

    def with_array(row: Row) -> Row:
        array = arrays[row.path]
        if row.path != array and videos[array][1:]:
            names = " and ".join(videos[array])
            return dataclasses.replace(
                row, fault=f"{array.name} could belong to {names}; list the arrays instead"
            )
        return dataclasses.replace(row, path=array)

    return [row if row.fault else with_array(row) for row in rows]


def _array_of(path: Path) -> Path:
    """The array of `a.mp4` is `a.mp4.npy` or else `a.npy`. That of `take.1` is `take.1.npy`."""
    if is_array(path):
        return path
    appended = path.with_name(path.name + ARRAY_SUFFIX)
    is_video = path.suffix.lower() in VIDEO_SUFFIXES
    return path.with_suffix(ARRAY_SUFFIX) if is_video and not appended.exists() else appended


@contextmanager
def _start_reading(
    stored: FeatureSpec | None, encoder: str | None, paths: list[Path]
) -> Iterator[tuple[FeatureSpec, Encode]]:
    """A new store takes the commonest shape, so that only the files of other shapes fail."""
    if stored:
        spec = FeatureSpec.imported(encoder or stored.preprocessing, stored.grid, stored.channels)
    else:
        shapes: Counter[tuple[int, int]] = Counter()
        for path in paths:
            with suppress(VideoError):
                shapes[grid_and_channels(open_array(path).shape)] += 1
        if not shapes:
            raise PipelineError(f"{paths[0]} changed while it was being read. Run again.")
        spec = FeatureSpec.imported(encoder or "unnamed", *shapes.most_common(1)[0][0])

    def encode(jobs: list[Job], advance: Callable[[int], None]) -> Generator[JobResult, None, None]:
        for result in in_parallel(functools.partial(_read, spec), jobs, _READERS):
            advance(result.job.tokens)
            yield result

    yield spec, encode


def _read(spec: FeatureSpec, job: Job) -> JobResult:
    try:
        if job.crop:
            raise VideoError("imported features cannot be cropped; leave its crop blank")
        frames = _reshaped_for(open_array(job.source), spec)
        return JobResult(
            job, [tokens_of(frames, entry) for entry in job.entries], {"engine": IMPORTED}
        )
    except VideoError as error:
        return JobResult(job, error=error)


def _reshaped_for(frames: NDArray[np.floating], spec: FeatureSpec) -> NDArray[np.floating]:
    """Reshape an array to [frames, grid, grid, channels], if it has the store's width."""
    grid, channels = grid_and_channels(frames.shape)
    if spec.grid == 1:
        grid, channels = 1, grid * grid * channels
    if (grid, channels) != (spec.grid, spec.channels):
        raise VideoError(
            f"it has {_size(grid, channels)} values a frame, and the store "
            f"{_size(spec.grid, spec.channels)}; a store holds one width, so import it into a new "
            "store with --store"
        )
    return frames.reshape(len(frames), grid, grid, channels)


def _size(grid: int, channels: int) -> str:
    return f"{grid}x{grid}x{channels}" if grid > 1 else str(channels)
