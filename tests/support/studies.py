"""Running studies in tests: through Snakemake, or job by job in this process, which saves the start-up times."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from cbm_audit.study.execute import execute
from cbm_audit.study.launch import load_plan
from cbm_audit.study.snakemake_adapter import CommandLine, Listener

ROOT = Path(__file__).parents[2]

# A user's own backbone. It notes each batch in seen.txt, and stalls after STALL_AFTER batches.
BACKBONE = """
import os, pathlib, time
import numpy as np
import torch

class Net(torch.nn.Sequential):
    batches = 0

    def forward(self, images):
        Net.batches += 1
        if Net.batches > int(os.environ.get("STALL_AFTER", 10**9)):
            pathlib.Path("stalled").touch()
            while pathlib.Path("stalled").exists():
                time.sleep(0.05)
        with open("seen.txt", "a") as log:
            log.write(f"{len(images)}\\n")
        return super().forward(images)

def build():
    torch.manual_seed(0)
    model = Net(torch.nn.Conv2d(3, 12, 3), torch.nn.ReLU(), torch.nn.Conv2d(12, 12, 3))
    return model, lambda image: torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255
"""


def packaged(name):
    return yaml.safe_load((ROOT / "workflow" / "configs" / f"{name}.yaml").read_text())


def own_study(**changes):
    """A study of `layouts.own_images`, whose backbone's code it writes to the working directory."""
    Path("my_backbone.py").write_text(BACKBONE)
    return {
        "study": "own",
        "seeds": [0],
        "datasets": {"task": {"kind": "folder", "path": "images", "labels": "labels.csv"}},
        "backbones": {"net": {"kind": "custom", "factory": "my_backbone:build"}},
        "labellers": {"noise": {"kind": "flips", "rate": 0.2}},
        "experiments": {"errors": {"kind": "surrogate_errors", "labellers": ["noise"]}},
        "runtime": {"device": "cpu", "chunk_rows": 20, "batch_size": 20},
    } | changes


def write(config):
    Path("config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def plan_of(config):
    write(config)
    return load_plan(Path("config.yaml"))


def run_here(config, until=None, threads=1):
    """Run the stale jobs, or only those that the rule `until` needs. Returns the study's folder."""
    plan = plan_of(config)
    wanted = [job for job in [*plan.checks, *plan.jobs] if until in (None, job.rule)]
    ordered = plan.leading_to(wanted if until else [*plan.checks, *wanted])
    for job in [job for job in ordered if plan.stale(job)]:
        execute(job, threads)
    return plan.root


def command(*flags, cores=1):
    return [
        sys.executable,
        "-m",
        "snakemake",
        "--snakefile",
        str(ROOT / "Snakefile"),
        "--cores",
        str(cores),
        *map(str, flags),
    ]


def snakemake(*flags, cores=1, succeeds=True, env=None, **options):
    """Returns what it printed."""
    done = subprocess.run(
        command(*flags, cores=cores),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | (env or {}),
        timeout=900,
        **options,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-4000:]
    return done.stdout


def jobs_to_run(*flags):
    """What Snakemake's dry run lists, as "rule wildcards", less the check that precedes any work."""
    jobs = set()

    class Jobs(Listener):
        def started(self, job, rule, wildcards, logs):
            if rule not in ("all", "check_study"):
                names = ".".join(value for _, value in sorted(wildcards.items()))
                jobs.add(f"{rule} {names}".strip())

    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        assert CommandLine(command("--dry-run", *flags)[3:]).run(Jobs()), printed.getvalue()[-4000:]
    return jobs


def snapshot(folder=Path("results")):
    """Every file's content and time."""
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def cli(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "cbm_audit", *map(str, arguments)], capture_output=True, text=True, timeout=900
    )
