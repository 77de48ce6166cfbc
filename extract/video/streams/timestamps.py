"""A stream's own time, from timestamps that may be absent, stand still or jump."""

from av.container import InputContainer
from av.video.stream import VideoStream

from extract.video.container import LONGEST_GAP_IN_A_STREAM, frame_interval, may_jump

_LEAST_STEP = 1e-3  # seconds
_JITTER = 1.0  # seconds; a timestamp that goes back further has started afresh
_FRAMES_AVERAGED = 30
_FASTEST_CAMERA = 65  # frames a second
# These formats carry no timestamps, and FFmpeg makes up 25 frames a second for them.
UNTIMED_FORMATS = {"mpjpeg", "mjpeg", "jpeg_pipe"}


class StreamTimes:
    """Turns timestamps into rising seconds, from `start` at the first frame."""

    def __init__(self, container: InputContainer, stream: VideoStream, start: float = 0) -> None:
        self.interval, self._time_base = frame_interval(stream), float(stream.time_base or 0)
        self._longest = LONGEST_GAP_IN_A_STREAM if may_jump(container) else float("inf")
        self._time: float | None = None
        self._start, self._offset = start, 0.0

    def time_of(self, timestamp: int | None, frames: int = 1) -> float:
        """`frames` is the number that have passed since the last call."""
        time = self._start if self._time is None else self._time + frames * self.interval
        if timestamp is not None and self._time_base:
            stated = timestamp * self._time_base + self._offset
            if self._time is not None and -_JITTER < stated - self._time < self._longest:
                time = max(stated, self._time + _LEAST_STEP)
            else:
                self._offset += time - stated
        self._time = time
        return time


class ArrivalTimestamps:
    """Times a camera's bare JPEGs by their arrival. A file of them keeps FFmpeg's rate."""

    def __init__(self, stream: VideoStream) -> None:
        self._interval, self._time_base = frame_interval(stream), float(stream.time_base or 1)
        self._time, self._mean_wait, self._frames = 0.0, 0.0, 0

    def after(self, wait: float) -> int:
        """The timestamp of a frame that arrived after a wait of so many seconds."""
        self._frames += 1
        self._mean_wait += (wait - self._mean_wait) / min(self._frames, _FRAMES_AVERAGED)
        self._time += self._mean_wait if self._mean_wait * _FASTEST_CAMERA > 1 else self._interval
        return round(self._time / self._time_base)
