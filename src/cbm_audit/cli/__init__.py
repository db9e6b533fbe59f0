"""The `cbm-audit` command. Commands import what they need when they run, so that --help is quick."""

import sys
import warnings
from typing import Annotated

import typer

from cbm_audit import __version__
from cbm_audit.cli import arrays, building, demo, explaining, images, models, naming, repairing, reviewing, studies
from cbm_audit.cli.options import OnceEach
from cbm_audit.core.errors import InputError
from cbm_audit.core.garbage import collect_seldom

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    arrays.check,
    building.build,
    reviewing.review,
    arrays.sheet,
    repairing.repair,
    images.repair_parts,
    images.extract,
    models.fit,
    models.compare,
    explaining.explain,
    naming.name,
):
    app.command(cls=OnceEach)(command)
app.command()(studies.init)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(studies.run)
app.command()(studies.status)
app.command()(studies.verify)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"cbm-audit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Tells you, concept by concept, whether a post-hoc concept bottleneck model means what it says.

    Start with demo.

    For one model: check, build, review, sheet, repair, repair-parts, extract, fit, compare, explain, name.
    For a study: init, run, status, verify.
    """


def main() -> None:
    collect_seldom()
    warnings.formatwarning = lambda message, *rest, **named: f"Warning: {message}\n"  # type: ignore[assignment]
    try:
        app(prog_name="cbm-audit")
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = (
            f"{error.filename or 'A file'}: {error.strerror or error}. Check the path, its permissions and free space."
        )
    except MemoryError:
        message = "Out of memory. Give large activations as .npy or Zarr, which are read in blocks."
    except ModuleNotFoundError as error:
        if error.name not in ("snakemake", "yaml"):
            raise
        message = (
            "This command needs the workflow. Install cbm-audit with its extra: pip install '.[all]' in its folder."
        )
    else:
        return
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
