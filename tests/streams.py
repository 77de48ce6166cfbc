"""Small servers on loopback, and videos to send through them."""

import io
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av
import numpy as np
from support import numbered

FPS = 30


def encoded(frames=60, container="mpegts", codec="libx264", options=None, fps=FPS, **muxing):
    """The bytes of a video of numbered pictures, in one piece for each frame or thereabouts."""
    pictures = [numbered(i) for i in range(frames)] if isinstance(frames, int) else frames
    file, ends = io.BytesIO(), []
    with av.open(file, "w", container, {"flush_packets": "1", **muxing}) as output:
        stream = output.add_stream(codec, fps, options or {})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
            ends.append(file.tell())
        output.mux(stream.encode())
    whole = file.getvalue()
    return [whole[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]


def play(pieces, write, fps=FPS):
    """Write them at the pace of a camera."""
    start = time.monotonic()
    for number, piece in enumerate(pieces):
        time.sleep(max(0, start + number / fps - time.monotonic()))
        write(piece)


@contextmanager
def serving(answer):
    """Yield `HOST:PORT`, and a list that gains an item with each connection."""
    visits = []

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as connection, suppress(OSError):
                    visits.append(connection)
                    answer(connection)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}", visits
        server.shutdown(socket.SHUT_RDWR)


def in_turn(*answers):
    """Answer each connection with the next of these. Later ones are closed at once."""
    remaining = iter(answers)
    return lambda connection: next(remaining, lambda _: None)(connection)


def request_from(connection):
    request = b""
    while not request.endswith(b"\r\n\r\n"):
        if not (more := connection.recv(1)):
            raise ConnectionError
        request += more
    return request.decode()


def http(body, head="200 OK", needs=""):
    """`needs` is what a request must hold, lest it be asked for a password."""

    def answer(connection):
        if needs in request_from(connection):
            connection.sendall(f"HTTP/1.0 {head}\r\n\r\n".encode() + body)
        else:
            connection.sendall(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="x"\r\n\r\n')

    return answer


def rtsp(frames=60, needs="", redirects=None):
    """A camera that sends H.264 over its control connection. `redirects` is (method, reply)."""
    sdp = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
    replies = {
        "DESCRIBE": f"Content-Length: {len(sdp)}\r\n\r\n{sdp}",
        "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
    }
    pieces = encoded(frames, "h264", options={"tune": "zerolatency", "x264-params": "slices=1"})

    def answer(connection):
        method = None
        while method != "PLAY":
            request = request_from(connection)
            method, status = request.split()[0], "200 OK"
            rest = replies.get(method, "\r\n")
            if needs not in request:
                status, rest, method = "401 No", 'WWW-Authenticate: Basic realm="x"\r\n\r\n', None
            if redirects and method == redirects[0]:
                status, rest = redirects[1], "\r\n"
            turn = re.search(r"CSeq: \d+", request)[0]
            connection.sendall(f"RTSP/1.0 {status}\r\n{turn}\r\n{rest}".encode())
        sent = 0
        for frame, piece in enumerate(pieces):
            for unit in re.split(b"\0?\0\0\1", piece)[1:]:
                header = struct.pack(">BBHII", 0x80, 96, sent := sent + 1, frame * 90000 // FPS, 7)
                connection.sendall(struct.pack(">cBH", b"$", 0, 12 + len(unit)) + header + unit)

    return answer
