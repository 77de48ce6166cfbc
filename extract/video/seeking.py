"""Decoding from a keyframe to the frames that are wanted after it, checked against the index."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from extract.video.container import open_video
from extract.video.index import Index, decode_packets, packets_in

_PACKETS_IN_A_CHUNK = 48  # Adjacent shorter ones are joined, since each flushes the decoder.
_PACKETS_READ_OVER = 256  # A longer distance is crossed by seeking.
_KEYFRAMES_TRIED = 3  # Some containers land after the keyframe that is asked for.


class IrregularError(Exception):
    """Decoding met damage, or did not match the index. Only a full decode can be trusted."""


@dataclass
class Chunk:
    """Consecutive packets that can be decoded without any others."""

    first: int  # a keyframe's packet
    last: int
    numbers: list[int]  # of the frames that are wanted from it


def whole_file(index: Index) -> Chunk:
    return Chunk(0, len(index.packets) - 1, list(range(len(index))))


def chunks_for(index: Index, numbers: Sequence[int]) -> list[Chunk]:
    """Group rising frame numbers by the keyframe that they need."""
    chunks: list[Chunk] = []
    for group in np.split(numbers, np.flatnonzero(np.diff(index.keyframe_of[numbers])) + 1):
        first, last = int(index.keyframe_of[group[0]]), int(index.packet_of[group].max())
        before = chunks[-1] if chunks else None
        if before and 0 <= first - before.first < _PACKETS_IN_A_CHUNK and first <= before.last + 1:
            before.last, before.numbers = max(before.last, last), before.numbers + group.tolist()
        else:
            chunks.append(Chunk(first, last, group.tolist()))
    return chunks


class ChunkDecoder:
    """Decodes chunks of one file, in any order. Close it afterwards."""

    def __init__(self, path: Path, index: Index, threads: int) -> None:
        self._path, self._index, self._threads = path, index, threads
        self._file = ExitStack()
        self._packets: Iterator[av.Packet]
        self._next: int  # The number of the packet that comes next.
        self._open()

    def close(self) -> None:
        self._file.close()

    def first_frames(self) -> list[av.VideoFrame]:
        """Decode the first packet, which may state how all others are decoded and rotated."""
        return [frame for _, frame in self._decode(0, 0, {0}) if frame]

    def frames(self, chunk: Chunk) -> Iterator[tuple[int, av.VideoFrame]]:
        targets = self._index.packet_of[chunk.numbers].tolist()
        due, wanted = deque(zip(chunk.numbers, targets, strict=True)), set(targets)
        for packet, frame in self._decode(chunk.first, chunk.last, wanted):
            if frame is None or frame.is_corrupt:
                raise IrregularError
            if packet in wanted:
                if not due or packet != due[0][1]:
                    raise IrregularError
                yield due.popleft()[0], frame
        if due:
            raise IrregularError

    def _decode(
        self, first: int, last: int, wanted: set[int]
    ) -> Iterator[tuple[int, av.VideoFrame | None]]:
        if not 0 <= first - self._next <= _PACKETS_READ_OVER and not self._seek(first):
            self.close()
            self._open()  # Reading from the start always works, and decodes nothing on the way.
        return decode_packets(self._stream.codec_context, self._read(first, last, wanted))

    def _read(self, first: int, last: int, wanted: set[int]) -> Iterator[tuple[int, av.Packet]]:
        sizes = self._index.packets["size"][self._next : last + 1].tolist()
        for number, size in enumerate(sizes, self._next):
            packet, self._next = next(self._packets, None), number + 1
            if packet is None or packet.size != size:
                raise IrregularError
            if number >= first:
                self._stream.codec_context.skip_frame = "DEFAULT" if number in wanted else "NONREF"
                yield number, packet

    def _open(self) -> None:
        opened = self._file.enter_context(open_video(self._path, self._threads))
        self._container, self._stream = opened
        self._packets, self._next = packets_in(*opened), 0

    def _seek(self, number: int) -> bool:
        """Go to a keyframe's packet, and return whether it was found."""
        earlier = self._index.packets[: number + 1]
        target, keys = earlier[-1], earlier["pts"][earlier["is_key"]][-_KEYFRAMES_TRIED:]
        for pts in keys[np.isfinite(keys)][::-1]:
            with suppress(av.FFmpegError):
                self._container.seek(int(pts), stream=self._stream)
                packets = packets_in(self._container, self._stream)
                for packet in packets:
                    if (packet.pts, packet.size) == (target["pts"], target["size"]):
                        self._packets, self._next = itertools.chain([packet], packets), number
                        return True
                    if packet.pts is not None and packet.pts > target["pts"]:
                        break
        return False
