"""Counting frames that arrive one at a time."""

import math
from typing import Any

import av
import numpy as np

from data.errors import UsageError
from data.grids import choose_grid
from data.records import Crop, TimeRange
from data.sources.positions import Seconds
from data.support.memory import release_freed_memory
from data.views import CELLS, DENSE
from extract.engine.lazy_encoder import LazyEncoder
from extract.video.arrays import checked_frame, video_frame
from extract.video.bit_depth import find_levels
from extract.video.pictures import Converter, Picture
from heads.dense.head import DenseHead
from heads.runs.model import Model
from workflows.inputs import SHORTEST_HINT, CountOptions, Hint, read_crop, require_fps
from workflows.streaming.counting import FeatureCounter
from workflows.streaming.events import Event
from workflows.streaming.measuring import MotionHistory

_BATCH_SECONDS = 0.5  # Frames are encoded together for this long.
_RELEASE_SECONDS = 10  # Freed memory is given back this often.
_RATE_SLACK = 0.75  # A frame may come after this share of the shortest interval, as cameras jitter.


class Stream:
    """`push` each frame, and `close` it at the end. Both return the events that are new."""

    def __init__(
        self,
        model: Model,
        encoder: LazyEncoder,
        fps: float,
        crop: str | Crop | None = None,
        measures: bool = True,
        first_cycle: Hint | None = None,
    ) -> None:
        require_fps(fps)
        self._crop = None if crop is None else read_crop(crop)
        self._convert, cycle = Converter(self._crop), read_first_cycle(first_cycle, fps)
        if not isinstance(head := model.head, DenseHead):
            raise UsageError(
                f"{model.name} counts only whole videos. To count live, use builtin or a run of "
                "the dense head."
            )
        self._encoder, self._fps = encoder, float(fps)
        self._grids = [choose_grid(view, encoder.runner().spec, None) for view in (DENSE, CELLS)]
        self._motion = MotionHistory() if measures else None
        self._counter = FeatureCounter(head.network, self._motion, model.exemplars, cycle)
        self._pictures: list[Picture] = []
        self._times: list[float] = []
        self._latest, self._step = -math.inf, 0.0
        self._pushed, self._is_closed = 0, False

    @property
    def count(self) -> int:
        """The repetitions of subject 1 that have been announced."""
        return self._counter.subjects[0].sets.count

    def push(self, frame: Any) -> list[Event]:
        """Take the next frame: unsigned integers, [height, width] or RGB [height, width, 3]."""
        frame = checked_frame(frame)
        if not self._pushed:
            self._levels = find_levels([frame])
        picture = video_frame(frame, self._levels)
        events = self.add(picture, self._pushed / self._fps, 1 / self._fps)
        self._pushed += 1
        return events

    def close(self) -> list[Event]:
        """Return the last events, which end with the totals. A second call returns none."""
        return self.finish(self._pushed, 0, "ended")

    def add(
        self, frame: av.VideoFrame, time: float, interval: float, stride: int = 1, lag: float = 0
    ) -> list[Event]:
        """Take a frame of a source that has its own timing.

        Frames usually come `interval` seconds apart, one in `stride` is being kept, and the source
        has gone on for `lag` seconds since this one.
        """
        if self._is_closed:
            raise UsageError("This stream is closed. Start another with Counter.stream.")
        spec = self._encoder.spec
        shortest = _RATE_SLACK / spec.dense_rate if spec.dense_rate else 0
        if time - self._latest < shortest:
            return []
        self._pictures.append(self._convert(frame, spec.picture, spec.picture))
        self._times.append(time)
        self._counter.area = self._crop or (0, 0, *self._convert.size(frame, 1))
        if self._motion:
            self._motion.add(self._pictures[-1], time)
        self._latest, self._step = time, min(time - self._latest, max(interval, shortest))
        # Dropping frames spaces out the batches too, and with them the counter's work.
        if time + 1.5 * self._step - self._times[0] < _BATCH_SECONDS * stride:
            return []
        return self._count_batch(lag)

    def skip_to(self, time: float) -> list[Event]:
        """End what came before a gap in the frames. The next frame is at `time`."""
        events = self._count_batch(0) if self._pictures else []
        return events + self._counter.skip_to(time)

    def finish(self, frames: int, dropped: int, reason: str, lag: float = 0) -> list[Event]:
        """Like `close`, for a source that counts its own frames."""
        if self._is_closed:
            return []
        self._is_closed = True
        events = self._count_batch(lag) if self._pictures else []
        return events + self._counter.finish(frames, dropped, reason, lag)

    def _count_batch(self, lag: float) -> list[Event]:
        windows = [[picture] * self._encoder.spec.frames_per_token for picture in self._pictures]
        by_grid = self._encoder.runner().submit(windows, self._grids).result()
        features, cells = (by_grid[grid][:, 0] for grid in self._grids)
        edges = np.append(self._times, self._latest + self._step)
        self._pictures, self._times = [], []
        if np.ptp(edges // _RELEASE_SECONDS):
            release_freed_memory()
        return self._counter.add(features, cells, edges, lag)


def read_first_cycle(hint: Hint | None, fps: float) -> TimeRange | None:
    """A hint in seconds of the stream."""
    if not (hints := CountOptions(first_cycle=hint).hints):
        return None
    start, end = (at.value if isinstance(at, Seconds) else at / fps for at in hints[0])
    if hints[1:] or end - start < (SHORTEST_HINT if type(hints[0][1]) is int else 1e-3):
        raise UsageError("--first-cycle takes one repetition, as times (1s-2.4s) or frames (0-35).")
    return start, end
