"""`store import`: per-frame features from any encoder, as .npy files."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data import defaults, limits
from data.errors import UsageError, VideoError
from data.filling.filling import Filled, Job, find_gap, known_timelines, summarise
from data.records import IMPORTED, Kind
from data.sources.reading import AnyPath, read_source
from data.store.formats.base import Features
from data.store.store import Store
from data.support.console import progress
from data.support.parallel import in_parallel
from data.views import cut_every_frame


def import_features(
    source: AnyPath,
    store: AnyPath,
    fps: float | None = None,
    plans: Sequence[str] = tuple(defaults.PLANS),
    encoder: str | None = None,
    videos: AnyPath | None = None,
    first_cycles: AnyPath | None = None,
    labels: str | None = None,
    skip_missing: bool = False,
    prune: bool = False,
) -> Filled:
    """Store arrays [frames, ...] on a grid of 1. `encoder` names what made them."""
    dataset = read_source(source, videos, first_cycles, {".npy"}).with_fps(fps)
    # A manifest may name the videos, with the arrays lying beside them.
    rows = [
        row
        if row.fault or row.path.suffix.lower() == ".npy"
        else replace(row, path=row.path.with_suffix(".npy"))
        for row in dataset.rows
    ]
    if not any(row.fps or row.fault for row in rows):
        raise UsageError(f"{source} gives no frame rate. Pass --fps, or add an fps column.")
    target = Store(store, labels or dataset.labels)
    grids = {view: 1 for plan in plans for view in defaults.PLANS[plan]}
    known = known_timelines(target) if target.exists() else {}
    gap = find_gap(
        target, dataset, rows, plans, grids, lambda path: len(_open(path)), known, prune=prune
    )

    widths: Counter[int] = Counter()
    for job in gap.jobs:
        with suppress(VideoError):
            widths[_open(job.path).shape[1]] += 1
    if widths:
        old = target.kind if target.exists() else None
        channels = old.channels if old and old.channels in widths else widths.most_common(1)[0][0]
        name = encoder or (old.preprocessing if old and old.encoder == IMPORTED else "unnamed")
        target.require_space(2 * gap.cells() * channels)
        target.prepare(
            Kind(IMPORTED, name, channels, IMPORTED),
            {e.view: 1 for job in gap.jobs for e in job.entries},
        )
    errors: dict[str, VideoError] = {}

    def write(job: Job) -> None:
        try:
            frames = _open(job.path)
            if frames.shape[1] != target.kind.channels:
                raise VideoError(
                    f"it has {frames.shape[1]} values a frame, and the store {target.kind.channels}"
                )
            for entry in job.entries:
                video, view = entry.video, entry.view
                cut = cut_every_frame(video) if view == "dense" else entry.cut
                pairs = cut.frames
                tokens = (
                    frames[video.start : video.end]
                    if view == "dense"
                    else frames[pairs].mean(axis=1, dtype=float)
                )
                target.write(video, view, cut, _as_half(tokens), {"engine": IMPORTED})
        except VideoError as error:
            errors[job.content] = error

    if target.exists():
        gap.label(target)
        with progress("Importing", len(gap.jobs)) as advance:
            for _ in in_parallel(write, gap.jobs, 4):
                advance()
        target.commit()
    return summarise(target, gap, plans, gap.problems(errors), skip_missing)


def _open(path: Path) -> NDArray[np.floating]:
    """Map a file as [frames, values] without reading it. Pickles are never loaded."""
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
    return array.reshape(len(array), math.prod(array.shape[1:]))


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
    return half[:, None, None]
