"""Views: the ways in which a video's frames are sampled for an encoder.

A view cuts a video into clips. The encoder turns each clip into tokens, one for each two frames.
A plan is the group of views that one family of heads needs.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data import limits
from data.errors import UsageError, VideoError, nearest_hint
from data.records import Video

UNIFORM_SAMPLES = 64
SAMPLES_PER_CYCLE = 4
DENSE_RATE = 15  # tokens a second, unless the encoder declares its own
DENSE_GRID = 3
MOTION_GRID = 20
# The places at which the `camera` view is measured: (x, y), in shares of the picture.
CAMERA_CORNERS = np.array([[[0.0, 0], [1, 0]], [[0, 1], [1, 1]]])


@dataclass(frozen=True)
class Cut:
    """The frames that one view samples from one video. They are numbered in the whole file."""

    clips: NDArray[np.int64]  # [clips, frames]: the input of the encoder
    edges: NDArray[np.float64]  # [tokens + 1]: token t covers edges[t] to edges[t + 1]
    first_token: int | None = None  # where the first cycle's four tokens begin

    @property
    def tokens(self) -> int:
        return len(self.edges) - 1

    @property
    def frames(self) -> NDArray[np.int64]:
        """The two frames that each token is computed from."""
        pairs = self.clips.repeat(2, axis=1) if self.clips.shape[1] == 1 else self.clips
        return pairs.reshape(-1, 2)


@dataclass(frozen=True)
class View(ABC):
    name: str
    enough_grid: int | None = None  # The default grid. A finer one does not improve its heads.

    def __str__(self) -> str:
        return self.name

    def exists_for(self, video: Video) -> bool:
        return True

    def check(self, video: Video) -> None:  # noqa: B027
        """Refuse a video that this view could not be cut from."""

    def key(self, video: Video) -> str:
        """Name a video's features after everything that they depend on, and nothing else."""
        key = f"{video.content[:24]}-{video.start}-{video.end}"
        if levels := video.timeline.levels:
            key += f"-levels{levels[0]:g}_{levels[1]:g}"
        return f"{key}-crop{'_'.join(map(str, video.crop))}" if video.crop else key

    @abstractmethod
    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        """`dense_rate` is the encoder's: see `FeatureSpec`."""


@dataclass(frozen=True, kw_only=True)
class Uniform(View):
    """64 evenly spaced frames, in windows of `scale` frames."""

    scale: int

    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        length = max(video.n_frames, UNIFORM_SAMPLES)
        steps = np.arange(UNIFORM_SAMPLES + 1) * length // UNIFORM_SAMPLES
        edges = np.minimum(video.start + steps, video.end)
        samples = np.minimum(edges[:-1], video.end - 1)
        return Cut(_windows(samples, self.scale), edges.astype(float))


class Cycle(View):
    """Four frames for each length of the first cycle."""

    def exists_for(self, video: Video) -> bool:
        return video.labels.first_cycle is not None  # It is never guessed.

    def key(self, video: Video) -> str:
        first, last = video.labels.first_cycle or (0, 0)
        return f"{super().key(video)}-{first}-{last}"

    def check(self, video: Video) -> None:
        if not video.labels.first_cycle:
            return
        first, last = video.labels.first_cycle
        if (tokens := sum(_samples_around(first, last, video))) > limits.CYCLE_TOKENS:
            raise VideoError(
                f"its first cycle, {first}-{last}, is so short that it needs {tokens} tokens, and "
                f"the limit is {limits.CYCLE_TOKENS}; mark a whole cycle, or select a segment"
            )

    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        if not video.labels.first_cycle:
            raise VideoError("it has no first cycle")
        self.check(video)
        first, last = video.labels.first_cycle
        length, (before, after) = last - first, _samples_around(first, last, video)
        # A window gives two tokens and is anchored on the first cycle, so each side is made even.
        steps = np.arange(-before - before % 2, after + after % 2)
        samples = first + steps.clip(-before, after - 1) * length // SAMPLES_PER_CYCLE
        inner = np.clip(first + steps[1:] * length / SAMPLES_PER_CYCLE, video.start, video.end)
        edges = np.concatenate([[video.start], inner, [video.end]])
        return Cut(_windows(samples, 4), edges, int(-steps[0]))


class Dense(View):
    """Tokens at a fixed rate in time."""

    def key(self, video: Video) -> str:
        # The same frames at another frame rate are cut differently.
        return f"{super().key(video)}-{_tokens_at(DENSE_RATE, video)}"

    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        tokens = _tokens_at(dense_rate, video) if dense_rate else video.n_frames
        if tokens == video.n_frames:
            edges = np.arange(video.start, video.end + 1)
            return Cut(edges[:-1, None].repeat(2, axis=1), edges.astype(float))
        start, end = video.timeline.time_of([video.start, video.end])
        edges = video.timeline.frame_of(np.linspace(start, end, tokens + 1))
        edges[[0, -1]] = video.start, video.end
        # Every token gets two adjacent frames. If some got one frame twice, the alternation
        # of sharp and blurred tokens would look like a repetition.
        middles = np.round((edges[:-1] + edges[1:]) / 2).astype(np.int64)
        return Cut(np.clip(middles[:, None] + [-1, 0], video.start, video.end - 1), edges)


class Cells(Dense):
    """A grid fine enough to tell subjects apart, at no more than DENSE_RATE tokens a second."""

    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        return super().cut(video, DENSE_RATE)


class Motion(Dense):
    """Optical flow, not features. Each token is the step from one `dense` token to the next.

    A step ends at the frame where its token begins. The first token has no step.
    """

    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        frames = super().cut(video, dense_rate).frames[:, 0]
        steps = np.column_stack([np.append(frames[0], frames[:-1]), frames])
        return Cut(steps, np.append(frames, video.end).astype(float))


class Camera(Motion):
    """The background's flow at the picture's corners, from each `cells` token to the next."""

    def cut(self, video: Video, dense_rate: float | None = DENSE_RATE) -> Cut:
        return super().cut(video, DENSE_RATE)


UNIFORM = {scale: Uniform(f"uniform{scale}", scale=scale) for scale in (1, 4, 8)}
CYCLE = Cycle("cycle")
DENSE = Dense("dense", DENSE_GRID)
CELLS = Cells("cells", 6)  # Only `predict` makes it.
MOTION = Motion("motion", MOTION_GRID)  # Only `predict` makes it.
CAMERA = Camera("camera", len(CAMERA_CORNERS))  # Only `predict` makes it.

PLANS: dict[str, tuple[View, ...]] = {
    "htrm": tuple(UNIFORM.values()),
    "fca": (CYCLE,),
    "dense": (DENSE,),
}
VIEWS = {view.name: view for views in PLANS.values() for view in views}


def view_named(view: str | View) -> View:
    if isinstance(view, View):
        return view
    if view not in VIEWS:
        raise UsageError(f"There is no view '{view}'. {nearest_hint(view, VIEWS)}")
    return VIEWS[view]


def views_of(plans: Iterable[str]) -> list[View]:
    """The views of some plans. A single view may be named in place of a plan."""
    return list(dict.fromkeys(view for plan in plans for view in PLANS.get(plan) or [VIEWS[plan]]))


def _windows(samples: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    starts = np.arange(0, len(samples), max(size // 2, 1)) - size // 4
    return samples[np.clip(starts[:, None] + np.arange(size), 0, len(samples) - 1)]


def _samples_around(first: int, last: int, video: Video) -> tuple[int, int]:
    """How many of the `cycle` view's samples lie before a cycle's start, and from it on."""
    before = (first - video.start) * SAMPLES_PER_CYCLE // (last - first)
    return before, -((first - video.end) * SAMPLES_PER_CYCLE // (last - first))


def _tokens_at(rate: float, video: Video) -> int:
    return max(1, min(video.n_frames, round(video.duration * rate)))
