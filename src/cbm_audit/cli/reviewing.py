"""The command that opens the review page."""

import errno
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from cbm_audit.cli import options
from cbm_audit.core.errors import InputError


def _require_free(host: str, port: int) -> None:
    """The server would otherwise end the program with a message of its own."""
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"can't be opened ({error.strerror})"
        raise InputError(f"Port {port} {cause}. Give --port another number, or leave it out.") from error


def review(
    images: options.RequiredImages,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Keeps the answers. An existing review continues.")],
    scores: options.Scores = None,
    activations: options.OptionalActivations = None,
    model: options.Model = None,
    split: options.Split = None,
    classes: options.Classes = None,
    groups: options.Groups = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many of the most relied-on concepts.")] = 30,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 0,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    class_column: options.ClassColumn = None,
    split_codes: options.SplitCodes = None,
    label_codes: options.LabelCodes = None,
    list_separator: options.ListSeparator = None,
    long_columns: options.LongColumns = None,
    seed: options.Seed = 0,
) -> None:
    """Judge a few images of each concept, on a local page.

    For a model without concept labels. Give --scores, or --activations and --model. Writes report.html when the review
    is done or you stop it.
    """
    from cbm_audit import Review
    from cbm_audit.datasets.image_files import image_files
    from cbm_audit.report import outputs
    from cbm_audit.review.progress import cost_in_words

    try:
        from cbm_audit.review import server
    except ModuleNotFoundError as error:
        raise InputError("The review page needs its extra: pip install '.[review]' in cbm-audit's folder.") from error

    options.check_out(out, ("concepts.csv",), scores, split, classes)
    outputs.AUDIT.check(out)
    _require_free(server.HOST, port)
    given = {"scores": scores, "activations": activations, "model": model, "split": split, "classes": classes}
    reading = options.how_to_read(
        id_column, ignore, class_column, split_codes, label_codes, list_separator, long_columns
    )
    session = Review(out, **given, groups=groups, seed=seed, top=top, images=images, **reading)
    asking = session._asking
    files = image_files(images, asking.frame.ids, str(asking.file.path))

    def save_report() -> None:
        report = session.report()
        report.save(out)
        print(f"{report}\nThe report is {out / 'report.html'}", flush=True)

    page, address = server.listen(asking, files, port, save_report)
    for note in session._notes():
        print(f"Warning: {note}")
    tunnel = f"ssh -L {page.server_port}:{server.HOST}:{page.server_port} THIS-MACHINE"
    print(cost_in_words(list(asking.progress().values())))
    print(
        f"Open {address}\nFrom another computer, first run: {tunnel}\nCtrl+C stops; every answer is kept.", flush=True
    )
    with suppress(KeyboardInterrupt):
        page.serve_forever()
    save_report()
