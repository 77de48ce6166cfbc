"""A thread that takes packets as they come, and tells a live source from a recorded one.

A live source keeps its reader waiting for as long as it plays, and goes on whether or not anyone
keeps up. One that arrives faster than it plays is recorded, and can be made to wait.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Self

import av

from data.errors import VideoError
from extract.video.streams.clock import Clock, Stamper
from extract.video.streams.sources import Source

ENDED, STALLED, BROKEN, STOPPED = "ended", "stalled", "broken", "stopped"

_MOST_SECONDS, _MOST_BYTES = 30, 256 << 20
_PACED = 0.8  # of its playing time spent waiting makes a source live
_POLL = 0.1  # seconds


class Arrival(NamedTuple):
    packet: av.Packet
    number: int
    played: float  # seconds of the stream before it
    waited: float  # seconds that the source had kept the reader waiting by then


class Backlog:
    """Entering waits for the first packet. Iterating ends with `ending` set."""

    decoder: av.VideoCodecContext
    clock: Clock  # for the decoded frames

    def __init__(self, source: Source, timeout: float, stop: threading.Event) -> None:
        self._source, self._timeout, self._stop = source, timeout, stop
        self._arrivals: deque[Arrival] = deque()
        self._bytes, self._heard = 0, time.monotonic()
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._error: Exception | None = None
        self.ending: str | None = None

    def __enter__(self) -> Self:
        self._reader.start()
        if self._wait() or self.ending == STOPPED:
            return self
        raise VideoError(f"{self._source.name}: {self.fault or 'it holds no frames'}.")

    def __exit__(self, *_: object) -> None:
        self._end(STOPPED)
        self._reader.join(2 * _POLL)  # Long enough to free a camera. A silent pipe never returns.

    def __iter__(self) -> Iterator[Arrival]:
        while self._wait():
            with self._changed:
                arrival = self._pop()
                self._changed.notify_all()
            yield arrival

    @property
    def behind(self) -> float:
        """How many seconds of a live source are waiting. A recorded one is never ahead."""
        with self._changed:
            if self._source.can_wait or self.ending or not self._arrivals:
                return 0.0
            first, last = self._arrivals[0], self._arrivals[-1]
        played = last.played - first.played
        return played if last.waited - first.waited >= _PACED * played else 0.0

    @property
    def fault(self) -> str | None:
        """What ended it early, in words that hold no address."""
        if self.ending == STALLED:
            return f"nothing arrived for {self._timeout:g} s; --timeout waits longer"
        error = self._error
        if isinstance(error, av.EOFError):
            return "it ended before any video came"
        if isinstance(error, av.InvalidDataError | av.ArgumentError):
            return "what it sends is damaged, or is not video (a playlist or a web page is not)"
        return (getattr(error, "strerror", None) or str(error)) if error else None

    def _wait(self) -> bool:
        """Wait for a packet, and say whether there is one."""
        with self._changed:
            while not (self._arrivals or self.ending or self._stop.is_set()):
                self._changed.wait(_POLL)
                if not self._arrivals and time.monotonic() - self._heard > self._timeout:
                    self._end(STALLED)
            if self._stop.is_set():
                self.ending, self._error = STOPPED, None
                return False
            if not isinstance(self._error, VideoError | av.FFmpegError | OSError | None):
                raise self._error
            return bool(self._arrivals)

    def _read(self) -> None:
        try:
            with self._source.open(self._timeout, self._hear) as (container, stream):
                self.decoder, self.clock = stream.codec_context, Clock(container, stream)
                for arrival in _arrivals(container, stream):
                    if not self._add(arrival):
                        break
            self._end(ENDED)
        except (av.ExitError, TimeoutError):
            self._end(STALLED)
        except Exception as error:
            self._end(BROKEN, error)

    def _add(self, arrival: Arrival) -> bool:
        with self._changed:
            while self._is_full() and not self.ending:
                if self.behind:
                    self._pop()
                else:
                    self._changed.wait()
            if self.ending:
                return False
            self._arrivals.append(arrival)
            self._bytes += arrival.packet.size
            self._hear()
            self._changed.notify_all()
            return True

    def _is_full(self) -> bool:
        held = self._arrivals
        seconds = held[-1].played - held[0].played if held else 0
        return seconds > _MOST_SECONDS or self._bytes > _MOST_BYTES

    def _pop(self) -> Arrival:
        arrival = self._arrivals.popleft()
        self._bytes -= arrival.packet.size
        return arrival

    def _hear(self) -> None:
        self._heard = time.monotonic()

    def _end(self, ending: str, error: Exception | None = None) -> None:
        with self._changed:
            if not self.ending:
                self.ending, self._error = ending, error
            self._changed.notify_all()


def _arrivals(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[Arrival]:
    clock = Clock(container, stream)
    stamper = Stamper(stream) if Stamper.is_needed_by(container) else None
    waited, asked = 0.0, time.monotonic()
    for number, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
        wait = time.monotonic() - asked
        waited += wait
        if stamper:
            packet.pts = packet.dts = stamper.stamp_after(wait)
        yield Arrival(packet, number, clock.time_of(packet.dts), waited)
        asked = time.monotonic()
