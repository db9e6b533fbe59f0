"""A whole audit's CPU time at CUB's shape, against the first release, and with ten times the rows, concepts or classes.

It also times a repair with and without unknown true labels. All data are simulated.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cbm_audit
from benchmarks.simulated import World

FIRST_RELEASE = "9eb5366"
ROWS, FEATURES, CONCEPTS, CLASSES = 12_000, 512, 312, 200
TRUE_LABELS = 500

# A program of its own, so that either release can run it.
_AUDIT = """
import sys, time, numpy, cbm_audit
inputs = dict(numpy.load(sys.argv[1] + "/inputs.npz"))
audit, start = cbm_audit.audit, time.process_time()
audit(inputs.pop("activations"), model=sys.argv[1], **inputs)
print(time.process_time() - start)
"""


def _audit(work: str, rows: int, world: World, source: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "inputs.npz", **world.sample(rows))
        world.model().save(folder)
        environment = os.environ | {"PYTHONPATH": str(source)}
        seconds = subprocess.check_output([sys.executable, "-c", _AUDIT, folder], env=environment)
    shape = {"rows": rows, "concepts": world.concepts, "classes": world.classes}
    return {"work": work, **shape, "cpu_seconds": float(seconds)}


def _audits() -> pd.DataFrame:
    today, cub = Path(cbm_audit.__file__).parents[1], World(FEATURES, CONCEPTS, CLASSES)
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        first = _audit(f"audit, at commit {FIRST_RELEASE}", ROWS, cub, Path(folder) / "src")
    return pd.DataFrame(
        [
            _audit("audit", ROWS, cub, today),
            first,
            _audit("audit, ten times the rows", 10 * ROWS, cub, today),
            _audit("audit, ten times the concepts", ROWS, World(FEATURES, 10 * CONCEPTS, CLASSES), today),
            _audit("audit, ten times the classes", ROWS, World(FEATURES, CONCEPTS, 10 * CLASSES), today),
        ]
    )


def _repair(work: str, share_unknown: float) -> dict[str, object]:
    inputs = World(FEATURES, CONCEPTS, CLASSES).sample(ROWS)
    truth = np.where(np.random.default_rng(0).random((ROWS, CONCEPTS)) < share_unknown, np.nan, inputs["truth"])
    truth[TRUE_LABELS:] = np.nan
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        cbm_audit.repair(inputs["activations"], inputs["surrogate"], truth)
    return {"work": work, "rows": ROWS, "concepts": CONCEPTS, "cpu_seconds": time.process_time() - start}


def run() -> pd.DataFrame:
    repairs = pd.DataFrame([_repair("repair", 0), _repair("repair, 5% of true labels unknown", 0.05)])
    tables = [table.assign(ratio=table["cpu_seconds"] / table["cpu_seconds"][0]) for table in (_audits(), repairs)]
    return pd.concat(tables)
