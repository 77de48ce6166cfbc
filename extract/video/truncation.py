"""Checking from a file's structure that all of it is there. Demuxers do not report a lost end."""

import os
from pathlib import Path
from typing import BinaryIO

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
# The distance of the last sync byte, "G", from the end, and the length of a packet.
_TRANSPORT_PACKETS = ((188, 188), (188, 192), (204, 204))


def is_whole(path: Path, demuxer: str) -> bool | None:
    """Whether the file is complete, or None if its structure does not show that."""
    with path.open("rb") as stream:
        size, head = os.fstat(stream.fileno()).st_size, stream.read(1 << 16)
        stream.seek(max(size - (1 << 16), 0))
        tail, declared = stream.read(), 0
        match demuxer.partition(",")[0]:
            case "mov":
                return _boxes_fit(stream, size)
            case "mpegts":
                return any(tail[-last::-step][:3] == b"GGG" for last, step in _TRANSPORT_PACKETS)
            case "gif":
                return b"\0;" in tail.rstrip(b"\0")[-16:]
            case "ogg":
                page = tail[tail.rfind(b"OggS") :]
                is_last = len(page) > 27 and page[5] & 4
                return bool(is_last) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
            case "mxf":
                fields = 17 + (head[16] & 0x7F if head[16] & 0x80 else 0)
                declared = int.from_bytes(head[fields + 24 : fields + 32])  # Where its footer is.
            case "avi":
                declared = int.from_bytes(head[4:8], "little")
                declared *= declared != 0xFFFFFFFF  # Written to a pipe.
            case "asf":
                properties = head.partition(_ASF_PROPERTIES)[2]
                is_broadcast = len(properties) < 73 or properties[72] & 1
                declared = 0 if is_broadcast else int.from_bytes(properties[24:32], "little")
            case "matroska":
                declared = _segment_size(head)
    return False if declared > size else None


def ends_in_zeros(path: Path) -> bool:
    """An unfinished download may end in zeros, because its whole length was reserved first."""
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - 64, 0))
        return not any(stream.read())


def _boxes_fit(stream: BinaryIO, size: int) -> bool | None:
    position, settled = 0, True
    while position + 8 <= size:
        stream.seek(position)
        header = stream.read(16)
        length, kind = int.from_bytes(header[:4]), header[4:8]
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:
            return None
        position += length
        settled &= kind != b"moof"  # More fragments could have followed.
        if position > size and kind in {b"mdat", b"moof", b"moov"}:
            return False
    return settled or None


def _segment_size(head: bytes) -> int:
    """Return 0 for a live recording, which declares none."""
    number = head.partition(_MATROSKA_SEGMENT)[2][:8]
    if not number or not number[0]:
        return 0
    length = 9 - number[0].bit_length()
    unknown = (1 << 7 * length) - 1
    return (int.from_bytes(number[:length]) & unknown) % unknown
