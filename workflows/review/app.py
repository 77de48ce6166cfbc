"""The page's routes. Each starts with a secret token, and refuses other hosts and origins."""

import secrets
import struct
from pathlib import Path
from typing import Any

import flask
import msgspec

from data.errors import PipelineError
from data.sources.editing.csv_file import BusyError
from data.sources.editing.manifest import ConflictError
from workflows.review.session import Edit, Recount, Resolution, Review, UnlistedError

_STATIC = Path(__file__).with_name("static")
_FOLDERS = {"static": _STATIC, "parts": Path(__file__).parents[2] / "heads" / "report" / "parts"}
# Windows takes these from its registry, where they are often wrong.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_STATUSES = {UnlistedError: 404, ConflictError: 409, BusyError: 503, OSError: 503}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def make_app(review: Review, token: str, ticket: str) -> flask.Flask:
    """`ticket` redirects to the page once. It is for a browser's command line, which is public."""
    app, tickets = flask.Flask(__name__, static_folder=None), [ticket]
    page = flask.Blueprint("page", __name__, url_prefix=f"/{token}")

    @app.before_request
    def guard() -> Any:
        request = flask.request
        hosts = [f"{name}:{request.environ['SERVER_PORT']}" for name in ("127.0.0.1", "localhost")]
        host, own = request.headers.get("Host"), f"http://{request.headers.get('Host')}"
        elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        if request.endpoint == "page.index":  # A notebook may link to the page.
            elsewhere = False
        if host in hosts and request.headers.get("Origin", own) == own and not elsewhere:
            secret = request.path.split("/")[1].encode()
            if secrets.compare_digest(secret, token.encode()):
                return None
            if tickets and secrets.compare_digest(secret, tickets[0].encode()):
                tickets.clear()
                return flask.redirect(f"/{token}/")
        return _json({"error": "Open the address that `pipeline review` printed."}, 403)

    @app.after_request
    def restrict(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(PipelineError)
    @app.errorhandler(OSError)
    @app.errorhandler(msgspec.DecodeError)
    def refuse(error: Exception) -> flask.Response:
        statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return _json({"error": str(error)}, next(statuses, 422))

    @page.get("/", endpoint="index")
    @page.get("/<any(static, parts):folder>/<name>")
    def file(folder: str = "static", name: str = "index.html") -> flask.Response:
        mimetype = _TYPES.get(Path(name).suffix)
        return flask.send_from_directory(_FOLDERS[folder], name, mimetype=mimetype)

    @page.get("/videos")
    def overview() -> flask.Response:
        asked = flask.request.args
        most = asked.get("most", 100, type=int)
        return _json(review.overview(asked.get("search", ""), most, asked.get("open", "")))

    @page.get("/videos/<key>")
    def video(key: str) -> flask.Response:
        return _json(review.video(key))

    @page.put("/videos/<key>")
    def edit(key: str) -> flask.Response:
        return _json(review.edit(key, msgspec.json.decode(flask.request.data, type=Edit)))

    @page.post("/videos/<key>/count")
    def recount(key: str) -> flask.Response:
        return _json(review.recount(key, msgspec.json.decode(flask.request.data, type=Recount)))

    @page.get("/videos/<key>/frames/<int:chunk>")
    def frames(key: str, chunk: int) -> flask.Response:
        pictures = (struct.pack(">I", len(one)) + one for one in review.frames(key, chunk))
        return flask.Response(b"".join(pictures), mimetype="application/octet-stream")

    @page.post("/conflicts")
    def resolve_conflicts() -> flask.Response:
        resolution = msgspec.json.decode(flask.request.data, type=Resolution)
        review.manifest.resolve_conflicts(resolution.keys, resolution.keep_edits)
        return _json({})

    app.register_blueprint(page)
    return app


def _json(value: object, status: int = 200) -> flask.Response:
    return flask.Response(msgspec.json.encode(value), status, mimetype="application/json")
