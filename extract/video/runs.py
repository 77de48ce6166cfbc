"""Decoding from a keyframe to the frames wanted after it, checked against the file's index."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av
import numpy as np

from extract.video.probe import Index

_FRAMES_ALWAYS_CHECKED = 16
_PACKETS_IN_A_RUN = 48  # Shorter runs that touch are joined: each end drains the decoder.
_PACKETS_READ_OVER = 256  # More are sought over.
_KEYS_TRIED = 3  # Some containers land after the keyframe that is asked for.


class IrregularError(Exception):
    """The file does not behave as its index says, so only a full decode can be trusted."""


@dataclass
class Run:
    """Packets that decode without any others."""

    first: int  # a keyframe
    last: int
    numbers: list[int]  # The frames that must come of them.


def runs_for(index: Index, wanted: Sequence[int]) -> list[Run]:
    n_frames = len(index.shown)
    # The first frames show whether packets are frames, and the last that the end is there.
    numbers = np.unique([*wanted, *range(min(_FRAMES_ALWAYS_CHECKED, n_frames)), n_frames - 1])
    targets, keys = index.shown[numbers], np.flatnonzero(index.keys)
    nearest = keys.searchsorted(targets, side="right") - 1
    # In an open GOP, a frame shown before its keyframe also needs the GOP before.
    nearest -= index.stamps[keys[nearest]] > index.stamps[targets]
    firsts = keys[nearest.clip(0)]
    starts = np.append(0, np.flatnonzero(np.diff(firsts)) + 1)
    runs: list[Run] = []
    for start, end in itertools.pairwise([*starts, len(numbers)]):
        run = Run(int(firsts[start]), int(targets[start:end].max()), numbers[start:end].tolist())
        before = runs[-1] if runs else None
        if (
            before
            and 0 <= run.first - before.first < _PACKETS_IN_A_RUN
            and run.first <= before.last + 1
        ):
            before.last, before.numbers = max(before.last, run.last), before.numbers + run.numbers
        else:
            runs.append(run)
    return runs


class RunDecoder:
    """Decodes runs of one open file, in any order."""

    def __init__(
        self, container: av.container.InputContainer, stream: av.VideoStream, index: Index
    ) -> None:
        self._container, self._stream, self._index = container, stream, index
        self._packets, self._next = self._demuxed(), 0

    def opening(self) -> list[av.VideoFrame]:
        """Decode the first packet, which may say how all others are to be decoded and turned."""
        return list(self._decoded(0, 0, {0}))

    def frames(self, run: Run) -> Iterator[tuple[int, av.VideoFrame]]:
        targets = self._index.shown[run.numbers]
        due = deque(zip(run.numbers, self._index.stamps[targets].tolist(), strict=True))
        before = None
        for frame in self._decoded(run.first, run.last, set(targets.tolist())):
            if frame.is_corrupt or frame.pts in {None, before}:
                raise IrregularError
            before = frame.pts
            if due and frame.pts > due[0][1]:
                raise IrregularError
            if due and frame.pts == due[0][1]:
                yield due.popleft()[0], frame
        if due:
            raise IrregularError

    def _decoded(self, first: int, last: int, targets: set[int]) -> Iterator[av.VideoFrame]:
        codec = self._stream.codec_context
        if not 0 <= first - self._next <= _PACKETS_READ_OVER:
            self._seek(first)
        stamps = self._index.stamps[self._next : last + 1].tolist()
        for place, stamp in enumerate(stamps, self._next):
            packet, self._next = next(self._packets, None), place + 1
            if packet is None or packet.pts != stamp:
                raise IrregularError
            if place >= first:
                codec.skip_frame = "DEFAULT" if place in targets else "NONREF"
                yield from codec.decode(packet)
        yield from codec.decode(None)
        codec.flush_buffers()

    def _seek(self, first: int) -> None:
        """Land on that packet or before it, and find out on which."""
        stamps = self._index.stamps[: first + 1]
        for stamp in stamps[self._index.keys[: first + 1]][::-1][:_KEYS_TRIED]:
            self._container.seek(int(stamp), stream=self._stream)
            packets = self._demuxed()
            if (landed := next(packets, None)) is not None:
                for place in np.flatnonzero(stamps == landed.pts):
                    self._packets, self._next = itertools.chain([landed], packets), int(place)
                    return
        raise IrregularError

    def _demuxed(self) -> Iterator[av.Packet]:
        return (packet for packet in self._container.demux(self._stream) if packet.size)
