"""Starting the packaged workflow from any folder."""

import io
import os
import sys
from contextlib import nullcontext, redirect_stderr
from pathlib import Path

from cbm_audit.study.config.loading import load_config
from cbm_audit.study.console import STOPPED, Console
from cbm_audit.study.outcome import outcome
from cbm_audit.study.plan import Plan
from cbm_audit.study.snakemake_adapter import CommandLine, read_snakefile

_PACKAGE = Path(__file__).parents[1]
_RESULT_SUFFIXES = (".png", ".pdf", ".csv", ".html", ".safetensors", ".xlsx", ".zarr")


def workflow_folder() -> Path:
    """The checkout when run from one, and else the wheel's copy."""
    checkout = _PACKAGE.parents[1]
    return checkout if _PACKAGE.parent.name == "src" and (checkout / "Snakefile").is_file() else _PACKAGE / "_workflow"


def default_config() -> Path:
    return Path("config.yaml") if Path("config.yaml").is_file() else workflow_folder() / "config.yaml"


def is_config(argument: str) -> bool:
    """As opposed to a flag, a rule's name, or a result to make."""
    path = Path(argument)
    if path.suffix.lower() in (".yaml", ".yml"):
        return True
    return path.is_file() and path.suffix.lower() not in _RESULT_SUFFIXES and path.parts[0] != "results"


def load_plan(config: Path) -> Plan:
    load_config(config)  # for its plainer errors
    read_snakefile(workflow_folder() / "Snakefile", config)
    assert Plan.latest is not None
    return Plan.latest


def _has(flags: list[str], *names: str) -> bool:
    return any(flag.split("=")[0] in names or (not flag.startswith("--") and flag[:2] in names) for flag in flags)


def _arguments(config: Path | None, flags: list[str]) -> list[str]:
    folder = workflow_folder()
    if not _has(flags, "--configfile", "--configfiles"):
        config = config or default_config()
        if not _has(flags, "--directory", "-d", "--config", "-C"):  # these change what the config means
            load_config(config)
    # The packaged profiles can be named from anywhere.
    flags = [str(folder / flag) if flag == "profiles/slurm" and not Path(flag).exists() else flag for flag in flags]
    cores = [] if _has(flags, "--cores", "-c", "--jobs", "-j", "--profile") else ["--cores", "all"]
    files = ["--configfile", str(config.absolute())] if config else []
    return [*files, *cores, "--snakefile", str(folder / "Snakefile"), *flags]


def run(config: Path | None, flags: list[str]) -> int:
    """With --verbose, Snakemake's own output and every job's is shown."""
    command = CommandLine(_arguments(config, [flag for flag in flags if flag != "--verbose"]))
    is_brief = "--verbose" not in flags and not command.asks_for_output
    console = Console(sys.stderr, shown=is_brief)
    Plan.echo_logs, Plan.latest = not is_brief, None
    with console.showing_progress(), redirect_stderr(io.StringIO()) if is_brief else nullcontext():
        succeeded = command.run(console)
    if not succeeded:
        for error in console.errors() or [STOPPED]:
            print(f"Error: {error}", file=sys.stderr)
        return 1
    if (plan := Plan.latest) and plan.reached_report():
        print(outcome(Path(os.path.relpath(plan.directory / plan.root))))
    return 0
