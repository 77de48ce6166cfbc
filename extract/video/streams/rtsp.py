"""FFmpeg follows any RTSP redirect, and has no option against it. A relay blocks redirects."""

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
def relayed(address: SplitResult, timeout: float | None) -> Iterator[SplitResult]:
    """Yield an address on loopback, good for one connection, that leads to the camera."""
    with (
        socket.create_connection((address.hostname, address.port or _PORT), timeout) as camera,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        listener.settimeout(timeout)
        user, at, _ = address.netloc.rpartition("@")
        local = address._replace(netloc=f"{user}{at}127.0.0.1:{listener.getsockname()[1]}")
        redirected = threading.Event()
        threading.Thread(target=_relay, args=(listener, camera, redirected), daemon=True).start()
        try:
            yield local
        except av.FFmpegError:
            if redirected.is_set():
                raise VideoError("it redirects; type the address that it leads to") from None
            raise


def _relay(listener: socket.socket, camera: socket.socket, redirected: threading.Event) -> None:
    # Either side's closing, even in the middle of `select`, is the end.
    with suppress(OSError, ValueError), listener.accept()[0] as player:
        listener.close()
        replies, is_playing = b"", False
        while len(replies) < _LONGEST_SETUP:
            sender = select.select([player, camera], [], [])[0][0]
            if not (data := sender.recv(_CHUNK)):
                return
            if sender is player:
                is_playing = is_playing or data.startswith(b"PLAY ")
                camera.sendall(data)
                continue
            if not is_playing:  # Once it plays, FFmpeg follows no redirect.
                replies += data.replace(b"\r", b"")  # FFmpeg ignores carriage returns anywhere.
                if not all(map(_NO_REDIRECT.fullmatch, _STATUS.findall(replies))):
                    redirected.set()
                    return
            player.sendall(data)
