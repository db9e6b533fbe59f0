"""The command that shows the whole loop on drawn images."""

import shlex
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from cbm_audit.cli import options
from cbm_audit.core.errors import InputError
from cbm_audit.storage.atomic import unused_name


def _run_command(arguments: list[str]) -> None:
    from cbm_audit.cli import app

    app(arguments, prog_name="cbm-audit", standalone_mode=False)


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder. By default demo, or demo.2 and so on.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Catch a shortcut in drawn images, and repair it.

    It takes under a minute and downloads nothing. Its inputs stay, as examples for your own.
    """
    from cbm_audit.storage.outputs import require_writable

    folder = out or unused_name(Path("demo"))
    require_writable(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder}: isn't empty, so it was left as it is. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    print(f"The demo works in the folder {folder}.", flush=True)

    from cbm_audit.demo.walkthrough import CHECK, walk_through

    with chdir(folder):
        audits = walk_through(_run_command, seed)
    pages = [str(folder / name / "report.html") for name in audits]
    print(f"\nFor the verdicts with their images, open {' and '.join(pages)}")
    print("To audit your own model, copy the form of labels.csv and activations.npz, and of this command:")
    print(f"   cd {shlex.quote(str(folder.absolute()))}\n   {CHECK}")
