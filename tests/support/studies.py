"""Running studies in tests: through Snakemake, or job by job in this process, which saves the start-up times."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from cbm_audit.pipeline.config.loading import check_config
from cbm_audit.pipeline.execute import execute
from cbm_audit.pipeline.plan import plan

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


def graph_of(config):
    return plan(check_config(config))


def run_here(config, until=None):
    """Run the jobs that have no manifest, or only what the rule `until` needs. Returns the study's folder."""
    graph = graph_of(config)

    def run(node):
        if not node.job.manifest.exists():
            for other in node.prerequisites():
                run(other)
            execute(node.job)

    for node in graph.nodes.values():
        if node.job.rule == (until or "write_report"):
            run(node)
    return graph.root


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
        timeout=400,
        **options,
    )
    assert (done.returncode == 0) == succeeds, done.stdout[-4000:]
    return done.stdout


def jobs_to_run(*flags):
    """What a dry run lists, as "rule name"."""
    manifests = re.findall(
        r"^    output: \S*/([\w.-]+)\.(\w+)-[0-9a-f]{10}\.json", snakemake("--dry-run", *flags), re.MULTILINE
    )
    return {f"{rule} {name}" for name, rule in manifests}


def cli(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "cbm_audit", *map(str, arguments)], capture_output=True, text=True, timeout=400
    )
