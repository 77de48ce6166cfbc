"""Decoding a backlog, and dropping frames when it falls behind a live source."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import av

from data.support.console import log
from extract.video import bit_depth
from extract.video.streams.backlog import Backlog, Connection

_LATE = 1.5  # seconds behind, from which frames are thinned out
_THINNING = 0.5  # Each further delay of this many seconds drops one more frame for each one kept.
_VERY_LATE = 5.0  # seconds behind, from which packets are not even decoded
_CATCHING_UP = 0.25  # The backlog from start-up must shrink by this many seconds each second.
_SECONDS_BETWEEN_NOTICES = 60


class Frame(NamedTuple):
    picture: av.VideoFrame
    time: float
    stride: int  # One frame in so many is being kept.
    connection: Connection


_Decoded = tuple[av.VideoFrame, float, Connection]


class Frames:
    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self._started, self._head_start = time.monotonic(), backlog.behind
        self._last_notice = -math.inf
        self.arrived = self.dropped = self.damaged = 0

    def __iter__(self) -> Iterator[Frame]:
        passed, levels = 0, None
        for number, (picture, seconds, connection) in enumerate(self._decoded()):
            if not number and bit_depth.is_adjustable(picture.format):
                bits = picture.format.components[0].bits
                levels = bit_depth.find_levels([bit_depth.values_of(picture)], bits)
            passed += 1
            stride = 1 + max(0, math.ceil((self._lateness() - _LATE) / _THINNING))
            if passed < stride:
                self._drop(1)
            else:
                passed = 0
                if levels and bit_depth.is_adjustable(picture.format):
                    bit_depth.stretch(picture, levels)
                yield Frame(picture, seconds, stride, connection)

    def _decoded(self) -> Iterator[_Decoded]:
        skipped, is_skipping, previous = 0, False, None
        for packet, connection, number, *_ in self._backlog:
            if previous and connection is not previous:
                yield from self._decode(previous, None)
            previous = connection
            overflowed, self.arrived = number - self.arrived, number + 1
            # Frames depend on earlier ones, so a gap lasts until the next keyframe.
            is_skipping = (is_skipping or overflowed > 0) and not packet.is_keyframe
            is_skipping = is_skipping or self._lateness() > _VERY_LATE
            self._drop(overflowed + is_skipping)
            skipped += overflowed + is_skipping
            if not is_skipping:
                yield from self._decode(connection, packet, skipped)
                skipped = 0
        if previous:
            yield from self._decode(previous, None)

    def _decode(
        self, connection: Connection, packet: av.Packet | None, skipped: int = 0
    ) -> Iterator[_Decoded]:
        try:
            pictures = connection.decoder.decode(packet)
        except av.FFmpegError:
            self.damaged += 1
            return
        for picture in pictures:
            seconds = connection.times.time_of(picture.best_effort_timestamp, 1 + skipped)
            yield picture, seconds, connection
            skipped = 0

    def _lateness(self) -> float:
        allowed = self._head_start - _CATCHING_UP * (time.monotonic() - self._started)
        return self._backlog.behind - max(allowed, 0)

    def _drop(self, frames: int) -> None:
        self.dropped += frames
        if frames and time.monotonic() - self._last_notice > _SECONDS_BETWEEN_NOTICES:
            self._last_notice = time.monotonic()
            log.warning(
                "This machine is not keeping up, so it is dropping frames (%d so far), and fast "
                "repetitions may be missed. Send a smaller picture, or close other programs.",
                self.dropped,
            )
