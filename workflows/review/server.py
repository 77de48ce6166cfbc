"""Serving a review on 127.0.0.1."""

import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import waitress

from data.errors import PipelineError
from workflows.review.app import make_app
from workflows.review.session import Review

_THREADS = 12  # Each long decode or count occupies one, and a save must not wait for them.
_LARGEST_REQUEST = 32 << 20
_WATCH_SECONDS = 0.5
_PORTS = range(20_000, 30_000)


class Address(NamedTuple):
    url: str
    once: str  # It redirects to `url` only once, since other users can read a command line.


@contextmanager
def serving(review: Review, port: int = 0) -> Iterator[Address]:
    """Serve the page, count drafts and watch the manifest, until the block ends."""
    token, ticket, ended = secrets.token_urlsafe(24), secrets.token_urlsafe(24), threading.Event()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    # A browser keeps unsaved edits by port, so a manifest always gets the same one if it is free.
    usual_port = _PORTS[int(review.manifest.id, 16) % len(_PORTS)]
    try:
        try:
            listener = socket.create_server(("127.0.0.1", port or usual_port))
        except OSError:
            listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PipelineError(
            f"Port {port} cannot be used: {error.strerror}. Give --port another, or leave it out."
        ) from error
    app, limits = make_app(review, token, ticket), {"max_request_body_size": _LARGEST_REQUEST}
    server = waitress.create_server(app, sockets=[listener], threads=_THREADS, **limits)

    def watch() -> None:
        while not ended.wait(_WATCH_SECONDS):
            review.watch()

    for work in (server.run, watch, lambda: review.teacher.run(ended)):
        threading.Thread(target=work, daemon=True).start()
    review.drafts.start()
    try:
        origin = f"http://127.0.0.1:{server.effective_port}"
        yield Address(f"{origin}/{token}/", f"{origin}/{ticket}")
    finally:
        ended.set()
        review.drafts.stop()
        review.watch()  # It waits for a save that is under way.
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(server._map))
        server.task_dispatcher.shutdown(timeout=1)
