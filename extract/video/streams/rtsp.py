"""FFmpeg follows any RTSP redirect, and has no option against it. A relay keeps them from it."""

import re
import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import SplitResult

import av

from data.errors import VideoError

_PORT = 554
_CHUNK = 1 << 16
_LONGEST_SETUP = 1 << 18  # bytes of replies before the stream plays
_STATUS = re.compile(rb"RTSP/\S*\s+([+-]?\d+)\D")
_NO_REDIRECT = re.compile(rb"[1245]\d\d")


@contextmanager
def relayed(address: SplitResult, timeout: float) -> Iterator[SplitResult]:
    """Yield an address on loopback, good for one connection, that stands for the camera's."""
    with (
        socket.create_connection((address.hostname, address.port or _PORT), timeout) as camera,
        socket.create_server(("127.0.0.1", 0)) as door,
    ):
        door.settimeout(timeout)
        user, at, _ = address.netloc.rpartition("@")
        local = address._replace(netloc=f"{user}{at}127.0.0.1:{door.getsockname()[1]}")
        redirected = threading.Event()
        threading.Thread(target=_relay, args=(door, camera, redirected), daemon=True).start()
        try:
            yield local
        except av.FFmpegError:
            if redirected.is_set():
                raise VideoError("it redirects; type the address that it leads to") from None
            raise


def _relay(door: socket.socket, camera: socket.socket, redirected: threading.Event) -> None:
    # Either side's closing, even in the middle of `select`, is the end.
    with suppress(OSError, ValueError), door.accept()[0] as player:
        door.close()
        replies, is_playing = b"", False
        while len(replies) < _LONGEST_SETUP:
            speaker = select.select([player, camera], [], [])[0][0]
            if not (said := speaker.recv(_CHUNK)):
                return
            if speaker is player:
                is_playing = is_playing or said.startswith(b"PLAY ")
                camera.sendall(said)
                continue
            if not is_playing:  # From then on, FFmpeg follows none.
                replies += said.replace(b"\r", b"")  # It ignores these, wherever they stand.
                if not all(map(_NO_REDIRECT.fullmatch, _STATUS.findall(replies))):
                    redirected.set()
                    return
            player.sendall(said)
