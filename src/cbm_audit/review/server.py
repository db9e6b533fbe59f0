"""What the review's pages share: they listen on loopback only, and answer nothing without the token in the address."""

import io
import logging
import secrets
from functools import lru_cache
from pathlib import Path

from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from cbm_audit.core.errors import InputError
from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.storage.database import Outdated

HOST = "127.0.0.1"
SMALL, LARGE = 640, 3000  # the longest side of an image in a grid, and enlarged
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; connect-src 'self'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@lru_cache(maxsize=48)
def _jpeg(path: Path, side: int, changed: float | None) -> bytes:
    content, picture = io.BytesIO(), load_image(path)
    (thumbnail(picture, side) if max(picture.size) > side else picture).save(content, "JPEG", quality=92)
    return content.getvalue()


def jpeg_of(path: Path, side: int) -> bytes:
    """The image as a viewer shows it, and without its metadata."""
    return _jpeg(path, side, path.stat().st_mtime if path.exists() else None)


def can_show(path: Path, side: int) -> bool:
    try:
        jpeg_of(path, side)
    except InputError as error:
        print(f"Warning: an image is skipped. {error}", flush=True)
        return False
    return True


def image_response(path: Path, side: int) -> Response:
    return Response(jpeg_of(path, side), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def guarded_app() -> Flask:
    app = Flask(__name__, static_folder=None)
    token = app.config["TOKEN"] = secrets.token_urlsafe(24)

    @app.before_request
    def require_token() -> None:
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the whole address that `cbm-audit review` printed. It changes each time that it starts.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def report_error(error: Exception) -> Response:
        print(f"Error: {error}", flush=True)
        return Response(str(error), 500, mimetype="text/plain")

    @app.errorhandler(Outdated)
    def refuse(error: Outdated) -> Response:
        return Response("This was answered in another tab.", 409, mimetype="text/plain")

    return app


def listen(app: Flask, port: int) -> tuple[BaseWSGIServer, str]:
    """The server, not yet serving, and the page's address. Port 0 takes a free one."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # its lines would hold the token
    server = make_server(HOST, port, app, threaded=True)
    return server, f"http://{HOST}:{server.server_port}/?token={app.config['TOKEN']}"
