"""The review page's routes. Nothing that they send holds a score, class, stratum or file name, except the results."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from flask import Flask, Response, abort, request

from cbm_audit.report import pages
from cbm_audit.review import server
from cbm_audit.review.asking import Asking
from cbm_audit.review.rater import Change, Rater
from cbm_audit.review.results import ANSWERS, REPORT, Results
from cbm_audit.review.session import rater_named
from cbm_audit.storage.csv_files import csv_text
from cbm_audit.storage.database import Outdated
from cbm_audit.storage.review_file import Answer

_TOO_EARLY = "The report shows other raters' answers. It opens when you have answered the same questions."


def _chosen_concept(asking: Asking, key: str = "concept") -> int:
    number = request.get_json().get(key)
    if type(number) is not int or not 0 <= number < len(asking.frame.concepts):
        abort(400)
    return number


def _require_drawn(asking: Asking, concept: int, numbers: list[Any]) -> None:
    drawn = [draw.number for draw in asking.file.draws().get(concept, [])]
    if not drawn or any(number not in drawn for number in numbers):
        abort(400)


def _given_changes(asking: Asking, concept: int) -> list[Change]:
    changes = [Change(*map(entry.get, Change._fields)) for entry in request.get_json().get("changes", [])]
    _require_drawn(asking, concept, [change.draw for change in changes])
    if any(answer not in (*get_args(Answer), None) for change in changes for answer in (change.seen, change.answer)):
        abort(400)
    return changes


def _add_screens(app: Flask, asking: Asking, current: Callable[[], Rater]) -> None:
    @app.post("/show")
    def show() -> dict[str, Any]:
        """A view of the concept asked for, or else the next grid."""
        asked, rater = request.get_json(), current()
        number: int | None
        if "concept" in asked:
            number = _chosen_concept(asking)
            if (found := asking.progress().get(number)) is None:
                abort(400)
            if "view" not in asked and found.wants_images:
                rater.prepare_questions(number)
        else:
            number = rater.next_concept(_chosen_concept(asking, "stay") if "stay" in asked else None)
        if number is None:
            return {"grid": None, "saved": {}, "standing": rater.standing()}
        grid = rater.grid(number, asked.get("view"))
        return {"grid": grid, "saved": rater.answers(number), "standing": rater.standing()}

    @app.post("/standing")
    def standing() -> dict[str, Any]:
        return current().standing()

    @app.post("/join")
    def join() -> dict[str, Any]:
        """The name as the review knows it, and whether somebody has judged under it."""
        name = asking.file.known_as(rater_named(request.get_json().get("name")))
        return {"name": name, "isTaken": any(entry.rater == name for entry in asking.file.history())}


def _add_answering(app: Flask, asking: Asking, current: Callable[[], Rater]) -> None:
    @app.post("/answers")
    def answers() -> dict[str, Any]:
        """Make all the changes, or none if another tab has made one of them outdated. An undo is taken as it is."""
        concept, rater = _chosen_concept(asking), current()
        changes = _given_changes(asking, concept)
        if not request.get_json().get("isUndo"):
            changes = rater.with_other_showings(concept, changes)
        try:
            rater.save(changes)
        except Outdated:
            return {"made": None, "saved": rater.answers(concept)}
        return {"made": [change._asdict() for change in changes], "saved": rater.answers(concept)}

    @app.post("/skip")
    def skip() -> dict[str, Any]:
        numbers = request.get_json().get("draws", [])
        _require_drawn(asking, _chosen_concept(asking), numbers)
        asking.file.set_skipped(numbers, True)
        return {}

    @app.post("/visible")
    def visible() -> dict[str, Any]:
        asking.file.set_visible(_chosen_concept(asking), bool(request.get_json().get("visible")))
        return {}

    @app.post("/history/<int:draw>")
    def history(draw: int) -> list[dict[str, Any]]:
        own = draw, current().name
        return [{"answer": e.answer, "time": e.time} for e in asking.file.history() if (e.draw, e.rater) == own]


def _add_results(app: Flask, results: Results, current: Callable[[], Rater]) -> None:
    @app.post("/report")
    def write_report() -> dict[str, Any]:
        results.save()
        return current().standing()

    @app.get(f"/{REPORT}")
    def report() -> Response:
        if current().behind():
            return Response(_TOO_EARLY, 403, mimetype="text/plain")
        results.save()
        return Response((results.folder / REPORT).read_bytes(), mimetype="text/html")

    @app.get(f"/{ANSWERS}")
    def own_answers() -> Response:
        return Response(csv_text(results.answers_of(current().name)), mimetype="text/csv")


def create_app(asking: Asking, files: list[Path], results: Results, first_rater: str) -> Flask:
    """`files` follow the review's images. A page's address names its rater, unless that is the `first_rater`."""
    app = server.guarded_app()

    def current() -> Rater:
        name = rater_named(request.args.get("rater", first_rater))
        return Rater(asking.file.known_as(name), asking, files, results)

    @app.get("/")
    def page() -> str:
        rater, is_ranked = current(), any(concept.reliance >= 0 for concept in asking.frame.concepts)
        about = {"rater": rater.name, "is_ranked": is_ranked, "folder": results.folder}
        return pages.render("review.html", standing=rater.standing(), **about)

    @app.get("/<any(image, large):size>/<int(max=1000000000):draw>")
    def image(size: str, draw: int) -> Response:
        if (number := asking.file.image_of(draw)) is None:
            abort(404)
        return server.image_response(files[number], server.LARGE if size == "large" else server.SMALL)

    _add_screens(app, asking, current)
    _add_answering(app, asking, current)
    _add_results(app, results, current)
    return app
