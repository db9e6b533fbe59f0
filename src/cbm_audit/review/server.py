"""The review page's server. It listens on loopback only, and answers nothing without the token in its address."""

import io
import logging
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from cbm_audit.core.errors import InputError
from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.report import pages
from cbm_audit.review.asking import Asking
from cbm_audit.review.progress import cost_in_words
from cbm_audit.storage.review_file import Answer

HOST = "127.0.0.1"
_SIDE = 640
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; connect-src 'self'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def page_state(asking: Asking, shown: int | None = None) -> dict[str, Any]:
    """What the page shows. It holds no score, class, stratum or file name, and no verdict that is still open."""
    progress, invisible = asking.progress(), asking.file.invisible()
    concepts = [
        {
            "number": number,
            "name": asking.frame.concepts[number].name,
            "answered": found.answered,
            "visible": number not in invisible,
            "verdict": found.verdict and found.verdict.grade,
            "reason": found.verdict and found.verdict.reason,
        }
        for number, found in progress.items()
    ]
    draws = [] if shown is None else asking.file.draws().get(shown, [])
    current = next((draw.round for draw in draws if draw.answer is None), draws[-1].round if draws else None)
    grid = [{"draw": draw.number, "answer": draw.answer} for draw in draws if draw.round == current]
    done = all(found.state != "open" for found in progress.values())
    cost = cost_in_words(list(progress.values()))
    return {"concepts": concepts, "shown": shown, "grid": grid, "cost": cost, "done": done}


def _chosen_concept(asking: Asking) -> int:
    number = request.get_json().get("concept")
    if number not in asking.order:
        abort(400)
    return number


def _add_answering(app: Flask, asking: Asking, when_done: Callable[[], None]) -> None:
    @app.post("/show")
    def show() -> dict[str, Any]:
        """The grid of the concept asked for, or of the next one."""
        number = _chosen_concept(asking) if "concept" in request.get_json() else asking.next_concept()
        if number is None:
            when_done()
        elif asking.progress()[number].state == "open":
            asking.draw_rounds([number])
        return page_state(asking, number)

    @app.post("/answers")
    def answers() -> dict[str, Any]:
        given = [(entry.get("draw"), entry.get("answer")) for entry in request.get_json().get("answers", [])]
        for draw, answer in given:
            if (
                not isinstance(draw, int)
                or asking.file.image_of(draw) is None
                or answer not in (*get_args(Answer), None)
            ):
                abort(400)
        asking.file.save_answers(given)
        return {}

    @app.post("/visible")
    def visible() -> dict[str, Any]:
        asking.file.set_visible(_chosen_concept(asking), bool(request.get_json().get("visible")))
        return {}


def create_app(asking: Asking, files: list[Path], token: str, when_done: Callable[[], None]) -> Flask:
    """`files` follow the review's images."""
    app = Flask(__name__, static_folder=None)

    @app.before_request
    def require_token() -> None:
        if not secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            abort(403, "Open the whole address that `cbm-audit review` printed. It changes each time that it starts.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(InputError)
    def report_error(error: InputError) -> Response:
        app.logger.error(str(error))
        return Response(str(error), 500, mimetype="text/plain")

    @app.get("/")
    def page() -> str:
        return pages.render("review.html", state=page_state(asking))

    @app.get("/image/<int(max=1000000000):draw>")
    def image(draw: int) -> Response:
        if (number := asking.file.image_of(draw)) is None:
            abort(404)
        content = io.BytesIO()
        picture = load_image(files[number])
        (thumbnail(picture, _SIDE) if max(picture.size) > _SIDE else picture).save(content, "JPEG", quality=92)
        return Response(content.getvalue(), mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    _add_answering(app, asking, when_done)
    return app


def listen(asking: Asking, files: list[Path], port: int, when_done: Callable[[], None]) -> tuple[BaseWSGIServer, str]:
    """The server, not yet serving, and the page's address. Port 0 takes a free one."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # its lines would hold the token
    token = secrets.token_urlsafe(24)
    server = make_server(HOST, port, create_app(asking, files, token, when_done), threaded=True)
    return server, f"http://{HOST}:{server.server_port}/?token={token}"
