"""A stream's own time, from timestamps that may be absent, stand still or jump."""

from av.container import InputContainer
from av.video.stream import VideoStream

from extract.video.probe import LONGEST_GAP_IN_A_STREAM, may_jump

_LEAST_STEP = 1e-3  # seconds
_JITTER = 1.0  # seconds: a timestamp further back has started afresh
_MEMORY = 30  # frames over which the pace of arrival is averaged
_FASTEST_CAMERA = 65  # frames a second
_UNSTAMPED = {"mpjpeg", "mjpeg", "jpeg_pipe"}  # FFmpeg makes up 25 frames a second for these.


class Clock:
    """Rising seconds, from zero at the first frame."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.usual = 1 / float(stream.guessed_rate or 25)  # seconds between frames
        self._unit = float(stream.time_base or 0)
        self._longest = LONGEST_GAP_IN_A_STREAM if may_jump(container) else float("inf")
        self._time: float | None = None
        self._offset = 0.0

    def time_of(self, stamp: int | None, frames: int = 1) -> float:
        """`frames` says how many have passed since the last call."""
        time = 0.0 if self._time is None else self._time + frames * self.usual
        if stamp is not None and self._unit:
            told = stamp * self._unit + self._offset
            if self._time is not None and -_JITTER < told - self._time < self._longest:
                time = max(told, self._time + _LEAST_STEP)
            else:
                self._offset += time - told
        self._time = time
        return time


class Stamper:
    """Times a camera's bare JPEGs by their arrival. A file of them keeps FFmpeg's rate."""

    def __init__(self, stream: VideoStream) -> None:
        self._unit = float(stream.time_base or 1)
        self._usual = 1 / float(stream.guessed_rate or 25)
        self._time, self._interval, self._frames = 0.0, 0.0, 0

    @staticmethod
    def is_needed_by(container: InputContainer) -> bool:
        return container.format.name in _UNSTAMPED

    def stamp_after(self, waited: float) -> int:
        self._frames += 1
        self._interval += (waited - self._interval) / min(self._frames, _MEMORY)
        self._time += self._interval if self._interval * _FASTEST_CAMERA > 1 else self._usual
        return round(self._time / self._unit)
