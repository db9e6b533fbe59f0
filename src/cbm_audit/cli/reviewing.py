"""The command that opens the review page."""

import errno
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from cbm_audit.cli import options
from cbm_audit.core.errors import InputError


def _require_free(host: str, port: int) -> None:
    """Refuse a port that can't be opened, before the server ends the program with a message of its own."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"can't be opened ({error.strerror})"
        raise InputError(f"Port {port} {cause}. Give --port another number, or leave it out.") from error


def _serve(app: Any, port: int, notes: list[str], opening: str) -> None:
    from cbm_audit.review import server

    page, address = server.listen(app, port)
    for note in notes:
        print(f"Warning: {note}")
    tunnel = f"ssh -L {page.server_port}:{server.HOST}:{page.server_port} THIS-MACHINE"
    print(opening)
    print(
        f"Open {address}\nFrom another computer, first run: {tunnel}\nCtrl+C stops; every answer is kept.", flush=True
    )
    with suppress(KeyboardInterrupt):
        page.serve_forever()


@options.with_groups
def review(
    *,
    images: options.RequiredImages,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Keeps the answers. An existing review continues.")],
    scores: options.Scores = None,
    activations: options.OptionalActivations = None,
    model: options.Model = None,
    rows: options.Rows,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many of the most relied-on concepts.")] = 30,
    rater: Annotated[str | None, options.name_option("Who is judging. Others can join from the page.")] = None,
    part: Annotated[
        list[str] | None, options.name_option("Click this part in some images instead, for regions.csv. Repeatable.")
    ] = None,
    part_images: Annotated[int, typer.Option(metavar="N", min=1, help="In how many images to click each part.")] = 50,
    for_repair: Annotated[bool, typer.Option("--for-repair", help="Click in training images instead.")] = False,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 0,
    reading: options.Reading,
    seed: options.Seed = 0,
) -> None:
    """Judge a few images of each concept, on a local page.

    For a model without concept labels. Give --scores, or --activations and --model. Writes report.html and
    review-answers.csv when the review is done or you stop it. With --part, it needs only the images.
    """
    from cbm_audit.report import outputs
    from cbm_audit.review.results import Results, check_folder
    from cbm_audit.review.session import Review, rater_named
    from cbm_audit.storage.database import UNNAMED

    try:
        from cbm_audit.review import page, parts, parts_page, server
        from cbm_audit.review.rater import Rater
    except ModuleNotFoundError as error:
        raise InputError("The review page needs its extra: pip install '.[review]' in cbm-audit's folder.") from error

    _require_free(server.HOST, port)
    name = UNNAMED if rater is None else rater_named(rater)
    given = rows | {"scores": scores, "activations": activations, "model": model}
    if part:
        files, notes = parts.images_to_click(images, part_images, seed, to_train=for_repair, reading=reading, **given)
        clicking = parts.Clicking(out, part, files)
        _serve(parts_page.create_app(clicking, name), port, notes, clicking.in_words(name))
        print(clicking.in_words(name))
        return

    outputs.AUDIT.check(out, given)
    check_folder(out)
    session = Review(out, **given, seed=seed, top=top, images=images, **reading)
    results = Results(session, out)
    asking, image_files = session._asking, session._files_of_frame(images)
    cost = Rater(asking.file.known_as(name), asking, image_files, results).cost()
    _serve(page.create_app(asking, image_files, results, name), port, session._notes(), cost)
    results.save()
    print(results.in_words())
