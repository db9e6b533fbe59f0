"""Commands for studies that start from images."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from cbm_audit.core.errors import InputError


def init(directory: Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]) -> None:
    """Write a commented study config to edit."""
    from cbm_audit.pipeline.launch import workflow_folder

    config = directory / "config.yaml"
    if config.exists():
        raise InputError(f"{config}: exists already. Edit it, or choose another folder.")
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(workflow_folder() / "workflow" / "configs" / "template.yaml", config)
    print(f"Wrote {config}. Point it at your images, then run `cbm-audit run` in that folder.")


def run(context: typer.Context) -> None:
    """Run a study: run [CONFIG] [SNAKEMAKE FLAGS].

    CONFIG is ./config.yaml by default, or else the paper's Elements study. Results go to ./results/<study>.
    Flags such as -n, --cores 4, --use-conda and --profile profiles/slurm go to Snakemake.
    """
    import snakemake  # noqa: F401 (without it, say so before anything else)

    from cbm_audit.pipeline import launch

    flags = list(context.args)
    config = Path(flags.pop(0)) if flags and not flags[0].startswith("-") else None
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
    from cbm_audit.pipeline.config.loading import load_config
    from cbm_audit.pipeline.launch import default_config
    from cbm_audit.pipeline.plan import plan
    from cbm_audit.pipeline.status import status as entries_of

    graph = plan(load_config(config or default_config()))
    entries = entries_of(graph)
    width = max(len(entry.output) for entry in entries)
    for entry in entries:
        size = _bytes(entry.size) if entry.state != "missing" else ""
        print(f"{entry.state:9} {size:>7}  {entry.output:{width}}  {entry.reason}".rstrip())
    todo = sum(entry.state in ("stale", "missing") for entry in entries)
    print(f"{graph.root} holds {_bytes(sum(entry.size for entry in entries))}; {todo} jobs to run.")


def verify(
    path: Annotated[Path, typer.Argument(help="A results folder, a study's folder or config, or a store.")] = Path(
        "results"
    ),
) -> None:
    """Read every stored chunk and file, and find damage.

    A damaged output loses its manifest, so that the next run mends it. Exits with 2 if there was any.
    """
    from cbm_audit.pipeline.verification import verify as find_faults

    if path.suffix in (".yaml", ".yml"):
        from cbm_audit.pipeline.config.loading import load_config

        path = Path("results") / load_config(path).study
    checked, faults = find_faults(path)
    for fault in faults:
        print(f"Damaged: {fault}")
    if faults:
        print(
            f"{len(faults)} of {checked} outputs are damaged and now have no manifest. Run the workflow to mend them."
        )
        raise typer.Exit(2)
    print(f"All {checked} outputs are sound.")
