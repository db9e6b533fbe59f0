"""The routes of the page for clicking parts."""

from typing import Any

from flask import Flask, Response, abort, request

from cbm_audit.inputs.images import load_image
from cbm_audit.report import pages
from cbm_audit.review import server
from cbm_audit.review.parts import REGIONS, Clicking


def _point(shares: Any, size: tuple[int, int]) -> tuple[float, float] | None:
    """In pixels, from shares of the image's width and height."""
    if shares is None:
        return None
    if not isinstance(shares, list) or len(shares) != 2 or not all(isinstance(s, int | float) for s in shares):
        abort(400)
    x, y = (round(min(max(share * side, 0), side - 0.1), 1) for share, side in zip(shares, size, strict=True))
    return x, y


def create_app(clicking: Clicking, rater: str) -> Flask:
    app, skipped = server.guarded_app(), set[str]()

    def question(number: Any) -> tuple[str, str]:
        if type(number) is not int or not 0 <= number < len(clicking.questions):
            abort(400)
        return clicking.questions[number]

    def is_readable(row_id: str) -> bool:
        if row_id not in skipped and not server.can_show(clicking.files[row_id], server.LARGE):
            skipped.add(row_id)
        return row_id not in skipped

    @app.get("/")
    def page() -> str:
        return pages.render("review_parts.html", rater=rater, table=clicking.table)

    @app.post("/show")
    def show() -> dict[str, Any]:
        """The question asked for, or else the first that has no answer; with none left, only the counts."""
        clicks, number = clicking.file.latest(rater), request.get_json().get("number")
        if number is None:
            waiting = (n for n, key in enumerate(clicking.questions) if key not in clicks and is_readable(key[0]))
            number = next(waiting, None)
        answered = [clicks[key] for key in clicking.questions if key in clicks]
        counts = {"total": len(clicking.questions), "answered": len(answered), "number": number}
        if number is None:
            return counts | {"points": sum(click.x is not None for click in answered)}
        row_id, region = question(number)
        if not is_readable(row_id):
            return counts | {"region": region, "skipped": True}
        click = clicks.get((row_id, region))
        size = load_image(clicking.files[row_id]).size if click else None
        return counts | {"region": region, "click": click and click._asdict(), "size": size}

    @app.get("/image/<int:number>")
    def image(number: int) -> Response:
        return server.image_response(clicking.files[question(number)[0]], server.LARGE)

    @app.post("/click")
    def click() -> dict[str, Any]:
        given = request.get_json()
        row_id, region = question(given.get("number"))
        point = _point(given.get("at"), load_image(clicking.files[row_id]).size)
        clicking.file.add(row_id, region, point, rater, given.get("seen"))
        clicking.write_table()
        return {}

    @app.get(f"/{REGIONS}")
    def table() -> Response:
        return Response(clicking.table.read_bytes(), mimetype="text/csv")

    return app
