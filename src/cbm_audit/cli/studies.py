"""Commands for studies."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from cbm_audit.core.errors import InputError


def init(directory: Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]) -> None:
    """Write a commented study config to edit."""
    from cbm_audit.study.config import schema
    from cbm_audit.study.launch import workflow_folder

    config = directory / "config.yaml"
    if config.exists():
        raise InputError(f"{config}: exists already. Edit it, or choose another folder.")
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(workflow_folder() / "workflow" / "configs" / "template.yaml", config)
    if not (directory / schema.FILE_NAME).exists():
        (directory / schema.FILE_NAME).write_text(schema.schema_text())
    print(f"Wrote {config}. Point it at your images, then run `cbm-audit run` in that folder.")


def run(context: typer.Context) -> None:
    """Run a study: run [CONFIG] [FILES TO MAKE] [--verbose] [SNAKEMAKE FLAGS].

    CONFIG is ./config.yaml by default, or else the paper's Elements study. Results go to ./results/<study>.
    --verbose shows all that Snakemake and the jobs print. Flags such as -n, --cores 4, --use-conda and
    --profile profiles/slurm go to Snakemake.
    """
    from cbm_audit.study import launch

    flags = list(context.args)
    config = Path(flags.pop(0)) if flags and launch.is_config(flags[0]) else None
    raise typer.Exit(launch.run(config, flags))


def _bytes(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def status(
    config: Annotated[Path | None, typer.Argument(help="By default, the one that `run` would take.")] = None,
) -> None:
    """Show what is cached, what is stale and why."""
    from cbm_audit.study.launch import default_config, load_plan
    from cbm_audit.study.status import status as entries_of

    plan = load_plan(config or default_config())
    entries = entries_of(plan)
    names = [entry.output.relative_to(plan.root).as_posix() for entry in entries]
    sizes = [entry.size() for entry in entries]
    width = max(map(len, names))
    for entry, name, size in zip(entries, names, sizes, strict=True):
        shown = _bytes(size) if entry.state != "missing" else ""
        print(f"{entry.state:9} {shown:>7}  {name:{width}}  {entry.reason}".rstrip())
    todo = sum(entry.state in ("stale", "missing") for entry in entries)
    print(f"{plan.root} holds {_bytes(sum(sizes))}; {todo} jobs to run.")


def verify(
    path: Annotated[Path, typer.Argument(help="A results folder, a study's folder or config, or a store.")] = Path(
        "results"
    ),
) -> None:
    """Read every stored chunk and file, and find damage.

    The next run mends what it finds. Exits with 2 if there was any.
    """
    from cbm_audit.study.verification import verify as find_faults

    if path.suffix in (".yaml", ".yml"):
        from cbm_audit.study.config.loading import load_config

        path = Path("results") / load_config(path).study
    checked, faults = find_faults(path)
    for fault in faults:
        print(f"Damaged: {fault}")
    if faults:
        print(
            f"{len(faults)} of {checked} outputs are damaged. Run the workflow to mend them; it moves any file that "
            "you edited to the study's kept/ folder."
        )
        raise typer.Exit(2)
    print(f"All {checked} outputs are sound.")
