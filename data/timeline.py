"""When each frame of a file is shown."""

from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Levels = tuple[float, float]  # The pixel values that are stretched to black and to white.

# Matroska rounds timestamps to a millisecond, which is not a change of rate.
_TOLERANCE = 0.0015


class Timeline(msgspec.Struct, frozen=True, omit_defaults=True):
    """A piecewise linear map from frames to seconds, from (0, 0) to (n_frames, duration)."""

    frames: tuple[int, ...]
    seconds: tuple[float, ...]
    levels: Levels | None = None  # Only a dim source of more than 8 bits has them.

    def __post_init__(self) -> None:
        if not (
            len(self.frames) == len(self.seconds) > 1 and min(self.n_frames, self.duration) > 0
        ):
            raise ValueError("a timeline needs frames and a duration")

    @classmethod
    def constant(cls, n_frames: int, fps: float, levels: Levels | None = None) -> Self:
        return cls((0, n_frames), (0.0, n_frames / fps), levels)

    @classmethod
    def from_times(cls, times: NDArray[np.float64]) -> Self:
        """Keep only the frames where the rate changes. `times` ends with the last frame's end."""
        times = times - times[0]
        knots, pending = {0, len(times) - 1}, [(0, len(times) - 1)]
        while pending:
            first, last = pending.pop()
            line = np.linspace(times[first], times[last], last - first + 1)
            error = np.abs(times[first : last + 1] - line)
            if error.max() > _TOLERANCE:
                # With jitter, the largest error may lie near an end. Always splitting there
                # would take quadratic time, so the split keeps a margin.
                margin = (last - first) // 16
                knot = first + int(np.clip(error.argmax(), margin, last - first - margin))
                knots.add(knot)
                pending += [(first, knot), (knot, last)]
        frames = sorted(knots)
        return cls(tuple(frames), tuple(times[frames].round(6).tolist()))

    @property
    def n_frames(self) -> int:
        return self.frames[-1]

    @property
    def duration(self) -> float:
        return self.seconds[-1]

    @property
    def fps(self) -> float:
        return round(self.n_frames / self.duration, 3)

    def time_of(self, frames: ArrayLike) -> Any:
        return np.interp(np.asarray(frames), self.frames, self.seconds)

    def frame_of(self, seconds: ArrayLike) -> Any:
        """Return fractional frames. Times past the end are extrapolated at the mean rate."""
        seconds = np.asarray(seconds)
        beyond = np.maximum(seconds - self.duration, 0) * self.n_frames / self.duration
        return np.interp(seconds, self.seconds, self.frames) + beyond
