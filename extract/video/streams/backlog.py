"""A queue of packets, which a thread fills as they arrive.

A live source delivers packets at the pace at which they play, and cannot be paused, so a full queue
drops its oldest. A source that delivers them faster is a recording, so a full queue pauses it.
"""

import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from operator import attrgetter
from typing import NamedTuple, Self, cast

import av
from av.container import InputContainer

from data.errors import VideoError
from extract.video.container import check_jpeg, frame_interval
from extract.video.streams.sources import Source
from extract.video.streams.timestamps import UNTIMED_FORMATS, ArrivalTimestamps, StreamTimes

ENDED, STALLED, BROKEN, STOPPED = "ended", "stalled", "broken", "stopped"

_MOST_SECONDS, _MOST_BYTES = 30, 256 << 20
_LIVE_SHARE = 0.8  # A source is live if the reader waits for this share of its playing time.
_POLL, _RETRY = 0.1, 0.005  # seconds


class Arrival(NamedTuple):
    packet: av.Packet
    number: int
    played: float  # seconds of the stream before it
    waited: float  # seconds that the reader had spent waiting by then


class Backlog:
    """Entering waits for the first packet. Iterating ends with `ending` set."""

    decoder: av.VideoCodecContext
    times: StreamTimes  # for the decoded frames
    frame_interval: float  # seconds

    def __init__(self, source: Source, timeout: float, stop: threading.Event) -> None:
        self._source, self._timeout, self._stop = source, timeout, stop
        self._arrivals: deque[Arrival] = deque()
        self._bytes, self._last_activity = 0, time.monotonic()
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
        """How many seconds of a live source are waiting. For a recording, this is 0."""
        with self._changed:
            if self._source.can_wait or self.ending or not self._arrivals:
                return 0.0
            first, last = self._arrivals[0], self._arrivals[-1]
        played = last.played - first.played
        return played if last.waited - first.waited >= _LIVE_SHARE * played else 0.0

    @property
    def fault(self) -> str | None:
        """Why the source ended early. The text never includes its address."""
        if self.ending == STALLED:
            return f"nothing arrived for {self._timeout:g} s; --timeout waits longer"
        error = self._error
        if isinstance(error, av.EOFError):
            return "it ended before any video came"
        if isinstance(error, av.InvalidDataError | av.ArgumentError):
            return "what it sends is damaged, or is not video (a playlist or a web page is not)"
        return (getattr(error, "strerror", None) or str(error)) if error else None

    def _wait(self) -> bool:
        """Wait for a packet, and return whether there is one."""
        with self._changed:
            while not (self._arrivals or self.ending or self._stop.is_set()):
                self._changed.wait(_POLL)
                if not self._arrivals and time.monotonic() - self._last_activity > self._timeout:
                    self._end(STALLED)
            if self._stop.is_set():
                self.ending, self._error = STOPPED, None
                return False
            if not isinstance(self._error, VideoError | av.FFmpegError | OSError | None):
                raise self._error
            return bool(self._arrivals)

    def _read(self) -> None:
        try:
            with (
                self._source.open(self._timeout, self._note_activity) as (container, stream),
                closing(self._packets(container, stream)) as packets,
            ):
                self.decoder, self.times = stream.codec_context, StreamTimes(container, stream)
                self.frame_interval = frame_interval(stream)
                for arrival in _arrivals(container, stream, packets):
                    if not self._add(arrival):
                        break
            self._end(ENDED)
        except (av.ExitError, TimeoutError):
            self._end(STALLED)
        except Exception as error:
            self._end(BROKEN, error)

    def _packets(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Generator[av.Packet, None, None]:
        """Close this before the container, so that a camera's last packet is freed first."""
        while not self.ending:
            try:
                with closing(cast(Generator, container.demux(stream))) as demuxed:
                    # No variable may hold a camera's own packet: a traceback would keep it.
                    packets = filter(attrgetter("size"), demuxed)
                    yield from map(_copied, packets) if self._source.is_camera else packets
                return
            except BlockingIOError:  # AVFoundation raises EAGAIN whenever no frame is ready.
                time.sleep(_RETRY)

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
            self._note_activity()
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

    def _note_activity(self) -> None:
        self._last_activity = time.monotonic()

    def _end(self, ending: str, error: Exception | None = None) -> None:
        with self._changed:
            if not self.ending:
                self.ending, self._error = ending, error
            self._changed.notify_all()


def _arrivals(
    container: InputContainer, stream: av.VideoStream, packets: Iterator[av.Packet]
) -> Iterator[Arrival]:
    times, by_arrival = StreamTimes(container, stream), ArrivalTimestamps(stream)
    is_untimed = container.format.name in UNTIMED_FORMATS
    waited, asked = 0.0, time.monotonic()
    for number, packet in enumerate(packets):
        wait = time.monotonic() - asked
        waited += wait
        if not number:
            check_jpeg(stream.codec_context, packet)
        if is_untimed:
            packet.pts = packet.dts = by_arrival.after(wait)
        yield Arrival(packet, number, times.time_of(packet.dts), waited)
        asked = time.monotonic()


def _copied(packet: av.Packet) -> av.Packet:
    """A camera's packet points into the driver's memory, which is freed when the camera closes."""
    copy = av.Packet(packet.size)
    copy.update(cast(bytes, packet))
    for field in ("pts", "dts", "duration", "time_base", "is_keyframe"):
        setattr(copy, field, getattr(packet, field))
    return copy
