"""Views: which frames make each clip, and which span of the video each token owns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data import limits
from data.defaults import PLANS
from data.errors import VideoError
from data.records import Video

UNIFORM_SAMPLES = 64
SAMPLES_PER_CYCLE = 4
DENSE_RATE = 15  # tokens a second
DENSE_GRID = 3
FULL_GRID = 7

VIEWS = tuple(view for views in PLANS.values() for view in views)


@dataclass(frozen=True)
class Cut:
    """One view of one video, in frames of the whole file."""

    clips: NDArray[np.int64]  # [clips, frames]: what the encoder sees
    edges: NDArray[np.float64]  # [tokens + 1]: token t owns edges[t] to edges[t + 1]
    first_token: int | None = None  # where the first cycle's four tokens begin

    @property
    def frames(self) -> NDArray[np.int64]:
        """The two frames behind each token."""
        pairs = self.clips.repeat(2, axis=1) if self.clips.shape[1] == 1 else self.clips
        return pairs.reshape(-1, 2)


def views_of(plans: Iterable[str], video: Video) -> list[str]:
    """List the views that the plans need of a video. A first cycle is never guessed."""
    views = dict.fromkeys(view for plan in plans for view in PLANS[plan])
    return [view for view in views if view != "cycle" or video.labels.first_cycle]


def default_grid(view: str) -> int:
    return DENSE_GRID if view == "dense" else FULL_GRID


def entry_key(view: str, video: Video) -> str:
    """Name a view's features after everything that they depend on, and nothing else."""
    key = f"{video.content[:24]}-{video.start}-{video.end}"
    if view == "cycle":
        first, last = video.labels.first_cycle or (0, 0)
        return f"{key}-{first}-{last}"
    return f"{key}-{_dense_tokens(video)}" if view == "dense" else key


def cut(view: str, video: Video) -> Cut:
    if view == "cycle":
        return _cut_cycle(video)
    if view == "dense":
        return _cut_dense(video)
    steps = np.arange(UNIFORM_SAMPLES + 1) * max(video.n_frames, UNIFORM_SAMPLES) // UNIFORM_SAMPLES
    edges = np.minimum(video.start + steps, video.end)
    samples = np.minimum(edges[:-1], video.end - 1)
    return Cut(_windows(samples, int(view.removeprefix("uniform"))), edges.astype(float))


def cut_every_frame(video: Video) -> Cut:
    """The `dense` view of imported features, which cost nothing to keep at their own rate."""
    return Cut(np.arange(video.start, video.end)[:, None], np.arange(video.start, video.end + 1.0))


def _windows(samples: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    starts = np.arange(0, len(samples), max(size // 2, 1)) - size // 4
    return samples[np.clip(starts[:, None] + np.arange(size), 0, len(samples) - 1)]


def _cut_cycle(video: Video) -> Cut:
    if not video.labels.first_cycle:
        raise VideoError("it has no first cycle")
    first, last = video.labels.first_cycle
    length = last - first
    before = (first - video.start) * SAMPLES_PER_CYCLE // length
    after = -((first - video.end) * SAMPLES_PER_CYCLE // length)
    if before + after > limits.CYCLE_TOKENS:
        raise VideoError(
            f"its first cycle, {first}-{last}, is so short that it needs {before + after} tokens, "
            f"and the limit is {limits.CYCLE_TOKENS}; mark a whole cycle, or select a segment"
        )
    # A window gives two tokens and is anchored on the first cycle, so each side is made even.
    steps = np.arange(-before - before % 2, after + after % 2)
    samples = first + steps.clip(-before, after - 1) * length // SAMPLES_PER_CYCLE
    inner = np.clip(first + steps[1:] * length / SAMPLES_PER_CYCLE, video.start, video.end)
    edges = np.concatenate([[video.start], inner, [video.end]])
    return Cut(_windows(samples, 4), edges, int(-steps[0]))


def _dense_tokens(video: Video) -> int:
    return max(1, min(video.n_frames, round(video.duration * DENSE_RATE)))


def _cut_dense(video: Video) -> Cut:
    tokens = _dense_tokens(video)
    if tokens == video.n_frames:
        every = cut_every_frame(video)
        return Cut(every.frames, every.edges)
    start, end = video.timeline.time_of([video.start, video.end])
    times = np.linspace(start, end, tokens + 1)
    edges = video.timeline.frame_of(times)
    edges[[0, -1]] = video.start, video.end
    # Always two neighbours: a mix of sharp and blended tokens would have a rhythm of its own.
    middles = np.round((edges[:-1] + edges[1:]) / 2).astype(np.int64)
    return Cut(np.clip(middles[:, None] + [-1, 0], video.start, video.end - 1), edges)


def pooling_weights(side: int, grid: int) -> NDArray[np.float32]:
    """The matrix [grid², side²] that averages over the cells of torch's adaptive pooling."""
    cells, line = np.arange(grid)[:, None], np.arange(side)
    inside = (line >= cells * side // grid) & (line < (cells + 1) * side / grid)
    mean = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.kron(mean, mean)


def pool(features: NDArray[np.floating], grid: int) -> NDArray[np.float16]:
    """Average [tokens, g, g, C] down to a grid."""
    tokens, side, _, channels = features.shape
    if side == grid:
        return features.astype(np.float16, copy=False)
    weights = pooling_weights(side, grid)
    pooled = np.empty((tokens, grid * grid, channels), np.float16)
    for i in range(0, tokens, 256):
        pooled[i : i + 256] = weights @ features[i : i + 256].reshape(-1, side * side, channels)
    return pooled.reshape(tokens, grid, grid, channels)
