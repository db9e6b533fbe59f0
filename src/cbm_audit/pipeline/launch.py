"""Starting the packaged workflow from any folder."""

import os
import subprocess
import sys
from pathlib import Path

from cbm_audit.pipeline.config.loading import load_config

_PACKAGE = Path(__file__).parents[1]


def workflow_folder() -> Path:
    """The checkout when run from one, and else the wheel's copy."""
    checkout = _PACKAGE.parents[1]
    return checkout if _PACKAGE.parent.name == "src" and (checkout / "Snakefile").is_file() else _PACKAGE / "_workflow"


def default_config() -> Path:
    return Path("config.yaml") if Path("config.yaml").is_file() else workflow_folder() / "config.yaml"


def _has(flags: list[str], *names: str) -> bool:
    return any(flag.split("=")[0] in names or (not flag.startswith("--") and flag[:2] in names) for flag in flags)


def run(config: Path | None, flags: list[str]) -> int:
    folder = workflow_folder()
    if not _has(flags, "--configfile", "--configfiles"):
        config = config or default_config()
        if not _has(flags, "--directory", "-d", "--config", "-C"):  # these change what the config means
            load_config(config)
    # The packaged profiles can be named from anywhere.
    flags = [str(folder / flag) if flag == "profiles/slurm" and not Path(flag).exists() else flag for flag in flags]
    cores = [] if _has(flags, "--cores", "-c", "--jobs", "-j", "--profile") else ["--cores", "all"]
    files = ["--configfile", str(config.absolute())] if config else []
    command = [sys.executable, "-m", "snakemake", *files, *cores, "--snakefile", str(folder / "Snakefile"), *flags]
    if os.name == "posix":  # so that a scheduler's signals reach Snakemake itself
        os.execv(sys.executable, command)
    return subprocess.run(command, check=False).returncode
