"""A queue of packets, which a thread fills as they arrive.

A live source delivers packets at the pace at which they play, and cannot be paused, so a full queue
drops its oldest. A source that delivers them faster is a recording, so a full queue pauses it.
A network stream that is lost is opened again, until the timeout has passed with no packet.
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
from data.support.console import log
from extract.video.container import check_jpeg
from extract.video.streams.sources import LONGEST_SILENCE, Disconnected, EndOfChunks, Source
from extract.video.streams.timestamps import UNTIMED_FORMATS, ArrivalTimestamps, StreamTimes

ENDED, STALLED, BROKEN, STOPPED = "ended", "stalled", "broken", "stopped"

_MOST_SECONDS, _MOST_BYTES = 30, 256 << 20
_LIVE_SHARE = 0.8  # A source is live if the reader waits for this share of its playing time.
_POLL, _RETRY, _RECONNECT = 0.1, 0.005, 0.5  # seconds
_SOURCE_ERRORS = VideoError, av.FFmpegError, OSError


class Connection(NamedTuple):
    """One opening of a source. Each has its own codec and timestamps."""

    decoder: av.VideoCodecContext
    times: StreamTimes  # for the decoded frames


class Arrival(NamedTuple):
    packet: av.Packet
    connection: Connection
    number: int
    played: float  # seconds of the stream before it
    waited: float  # seconds that the reader had spent waiting by then


class Backlog:
    """Entering waits for the first packet. Iterating ends with `ending` set."""

    def __init__(self, source: Source, timeout: float, stop: threading.Event) -> None:
        self._source, self._timeout, self._stop = source, timeout, stop
        self._arrivals: deque[Arrival] = deque()
        self._bytes, self._last_activity = 0, time.monotonic()
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._error: Exception | None = None
        self._latest: Arrival | None = None
        self._first_packet = b""  # of the latest connection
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
    def frame_interval(self) -> float:
        """The usual seconds between frames, or 1 if none has come."""
        return self._latest.connection.times.interval if self._latest else 1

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
            if self._error and not isinstance(self._error, _SOURCE_ERRORS):
                raise self._error
            return bool(self._arrivals)

    def _read(self) -> None:
        try:
            try:
                self._read_connection(self._timeout)
            except Disconnected as error:
                if not self._latest:
                    raise
                if not (isinstance(error, EndOfChunks) and self._is_recording()):
                    self._reconnect()
            self._end(ENDED)
        except (av.ExitError, TimeoutError):
            self._end(STALLED)
        except Exception as error:
            self._end(BROKEN, error)

    def _reconnect(self) -> None:
        """Open the source again and again, until it ends or `_wait` runs out of time."""
        reported = None
        while not self.ending:
            before = self._latest
            try:
                return self._read_connection(min(self._timeout, 2 * LONGEST_SILENCE))
            except _SOURCE_ERRORS as error:
                if self._latest is not before and not isinstance(error, Disconnected):
                    raise  # It sent a video with a stated end, which would only be sent again.
                if not self.ending and self._latest is not reported:
                    log.warning("%s: the connection was lost. Trying again.", self._source.name)
                reported = self._latest
                time.sleep(_RECONNECT)

    def _read_connection(self, timeout: float) -> None:
        opening = time.monotonic()
        with (
            self._source.open(timeout, self._note_activity) as (container, stream),
            closing(self._packets(container, stream)) as packets,
        ):
            for number, arrival in enumerate(self._timed(container, stream, packets, opening)):
                if not number:
                    check_jpeg(stream.codec_context, arrival.packet)
                    if self._is_recording() and bytes(arrival.packet) == self._first_packet:
                        self._end(ENDED)  # The server is sending the same video again.
                    self._first_packet = bytes(arrival.packet)
                if not self._add(arrival):
                    break

    def _is_recording(self) -> bool:
        """Whether all the packets so far have come faster than they play."""
        return bool(self._latest and self._latest.waited < _LIVE_SHARE * self._latest.played)

    def _timed(
        self,
        container: InputContainer,
        stream: av.VideoStream,
        packets: Iterator[av.Packet],
        opening: float,
    ) -> Iterator[Arrival]:
        """A later connection's times go on from the earlier one's, after the time between them."""
        first, start, waited = 0, 0.0, time.monotonic() - opening
        if latest := self._latest:
            gap = max(time.monotonic() - self._last_activity, latest.connection.times.interval)
            first, start, waited = latest.number + 1, latest.played + gap, latest.waited + gap
        connection = Connection(stream.codec_context, StreamTimes(container, stream, start))
        times, by_arrival = StreamTimes(container, stream, start), ArrivalTimestamps(stream)
        is_untimed = container.format.name in UNTIMED_FORMATS
        asked = time.monotonic()
        for number, packet in enumerate(packets, first):
            wait = time.monotonic() - asked
            waited += wait
            if is_untimed:
                packet.pts = packet.dts = by_arrival.after(wait)
            yield Arrival(packet, connection, number, times.time_of(packet.dts), waited)
            asked = time.monotonic()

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
            self._latest = arrival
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


def _copied(packet: av.Packet) -> av.Packet:
    """A camera's packet points into the driver's memory, which is freed when the camera closes."""
    copy = av.Packet(packet.size)
    copy.update(cast(bytes, packet))
    for field in ("pts", "dts", "duration", "time_base", "is_keyframe"):
        setattr(copy, field, getattr(packet, field))
    return copy
