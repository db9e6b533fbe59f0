"""The review page's routes. Nothing that they send holds a score, class, stratum or file name, except the results."""

from pathlib import Path
from typing import Any, get_args

from flask import Flask, Response, abort, request

from cbm_audit.report import pages, reasons
from cbm_audit.review import server
from cbm_audit.review.asking import Asking
from cbm_audit.review.progress import Progress, cost_in_words
from cbm_audit.review.results import ANSWERS, REPORT, Results
from cbm_audit.storage.review_file import Answer, Draw

View = int | str  # a grid's number, or an answer: every image that was given it


def _listed(number: int, name: str, found: Progress, reported: tuple[str, str] | None) -> dict[str, Any]:
    """Describe a concept for the page. A verdict that is still open isn't shown, so that it can't sway the answers."""
    verdict, reason = None, None
    if found.verdict and not found.has_work:
        verdict, reason = reported or (found.verdict.grade, reasons.in_words(found.verdict))
    about = {"number": number, "name": name, "state": found.state, "answered": found.answered}
    return about | {"verdict": verdict, "reason": reason}


def _standing(asking: Asking, results: Results) -> dict[str, Any]:
    progress, reported = asking.progress(), results.verdicts()
    return {
        "concepts": [
            _listed(n, asking.frame.concepts[n].name, found, reported.get(n)) for n, found in progress.items()
        ],
        "cost": cost_in_words(progress),
        "done": not asking.open_concepts(),
        "hasReport": (results.folder / REPORT).exists(),
    }


def _tiles(asking: Asking, draws: list[Draw], files: list[Path], rater: str) -> list[dict[str, Any]]:
    """Other raters' answers aren't shown, only who gave one."""
    is_shown = {draw.number: server.can_show(files[draw.image], server.SMALL) for draw in draws}
    for skipped in (True, False):
        if changed := [draw.number for draw in draws if draw.skipped == is_shown[draw.number] != skipped]:
            asking.file.set_skipped(changed, skipped)
    return [
        {
            "draw": draw.number,
            "answer": draw.answers.get(rater),
            "others": [name for name in draw.answers if name != rater],
            "skipped": not is_shown[draw.number],
        }
        for draw in draws
    ]


def _grid(asking: Asking, number: int, view: View | None, files: list[Path], rater: str) -> dict[str, Any]:
    draws = asking.file.draws().get(number, [])
    grids = draws[-1].round + 1 if draws else 0
    if view is None:
        view = next((draw.round for draw in draws if draw.is_open), grids - 1)
    chosen = [draw for draw in draws if view in (draw.round, draw.answers.get(rater))]
    return {"concept": number, "view": view, "grids": grids, "tiles": _tiles(asking, chosen, files, rater)}


def _chosen_concept(asking: Asking, key: str = "concept") -> int:
    number = request.get_json().get(key)
    if type(number) is not int or number not in asking.progress():
        abort(400)
    return number


def _next_concept(asking: Asking, wanted: int | None) -> int | None:
    """The concept that has questions once the next round is drawn, which may be a rival of the one in turn."""
    for number in sorted(asking.open_concepts(), key=lambda number: number != wanted):
        asking.draw_rounds([number])
        if waiting := asking.with_open_questions(asking.file.draws(), asking.file.invisible()):
            return number if number in waiting else waiting[0]
    return None


def _add_answering(app: Flask, asking: Asking, files: list[Path], results: Results, rater: str) -> None:
    @app.post("/show")
    def show() -> dict[str, Any]:
        """A view of the concept asked for, or else the next grid."""
        asked = request.get_json()
        number: int | None
        if "concept" in asked:
            number = _chosen_concept(asking)
            if "view" not in asked and asking.progress()[number].wants_images:
                asking.draw_rounds([number])
        else:
            number = _next_concept(asking, _chosen_concept(asking, "stay") if "stay" in asked else None)
        grid = None if number is None else _grid(asking, number, asked.get("view"), files, rater)
        return {"grid": grid, "standing": _standing(asking, results)}

    @app.post("/standing")
    def standing() -> dict[str, Any]:
        return _standing(asking, results)

    @app.post("/answers")
    def answers() -> dict[str, Any]:
        given = request.get_json().get("answers", [])
        for entry in given:
            is_drawn = type(entry.get("draw")) is int and asking.file.image_of(entry["draw"]) is not None
            if not is_drawn or any(entry.get(key, "") not in (*get_args(Answer), None) for key in ("answer", "seen")):
                abort(400)
        seen = {entry["draw"]: entry["seen"] for entry in given}
        asking.file.save_answers({(entry["draw"], rater): entry["answer"] for entry in given}, seen)
        return {}

    @app.post("/visible")
    def visible() -> dict[str, Any]:
        asking.file.set_visible(_chosen_concept(asking), bool(request.get_json().get("visible")))
        return {}


def _add_results(app: Flask, asking: Asking, results: Results) -> None:
    @app.post("/report")
    def write_report() -> dict[str, Any]:
        results.save()
        return _standing(asking, results)

    @app.get(f"/{REPORT}")
    def report() -> Response:
        results.save()
        return Response((results.folder / REPORT).read_bytes(), mimetype="text/html")

    @app.get(f"/{ANSWERS}")
    def table_of_answers() -> Response:
        results.save()
        return Response((results.folder / ANSWERS).read_bytes(), mimetype="text/csv")


def create_app(asking: Asking, files: list[Path], results: Results, rater: str) -> Flask:
    """`files` follow the review's images."""
    app = server.guarded_app()

    @app.get("/")
    def page() -> str:
        is_ranked = any(concept.reliance >= 0 for concept in asking.frame.concepts)
        standing = _standing(asking, results)
        return pages.render("review.html", standing=standing, rater=rater, is_ranked=is_ranked, folder=results.folder)

    @app.get("/<any(image, large):size>/<int(max=1000000000):draw>")
    def image(size: str, draw: int) -> Response:
        if (number := asking.file.image_of(draw)) is None:
            abort(404)
        return server.image_response(files[number], server.LARGE if size == "large" else server.SMALL)

    @app.post("/history/<int(max=1000000000):draw>")
    def history(draw: int) -> list[dict[str, Any]]:
        return [{"answer": answer, "time": time} for who, answer, time in asking.file.history(draw) if who == rater]

    _add_answering(app, asking, files, results, rater)
    _add_results(app, asking, results)
    return app
