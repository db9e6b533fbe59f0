"""A whole audit's CPU time at CUB's shape against release 0.2.0, and with more rows, concepts or classes.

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

EARLIER_RELEASE = "7456617"
ROWS, FEATURES, CONCEPTS, CLASSES = 12_000, 512, 312, 200
TRUE_LABELS = 500

# A program of its own, so that either release can run it.
_AUDIT = """
import sys, time, cbm_audit
from benchmarks.simulated import World
rows, *shape = map(int, sys.argv[1:])
inputs, model = World(*shape).sample(rows), World(*shape).model()
audit, start = cbm_audit.audit, time.process_time()
audit(inputs.pop("activations"), model=model, **inputs)
print(time.process_time() - start)
"""


def _audit(work: str, checkout: Path, rows: int, concepts: int, classes: int) -> dict[str, object]:
    command = [sys.executable, "-c", _AUDIT, *map(str, (rows, FEATURES, concepts, classes))]
    seconds = subprocess.check_output(command, cwd=checkout, env=os.environ | {"PYTHONPATH": "src"})
    return {"work": work, "rows": rows, "concepts": concepts, "classes": classes, "cpu_seconds": float(seconds)}


def _audits() -> pd.DataFrame:
    today = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", EARLIER_RELEASE, "src", "benchmarks"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        earlier = _audit(f"audit, at commit {EARLIER_RELEASE}", Path(folder), ROWS, CONCEPTS, CLASSES)
    return pd.DataFrame(
        [
            _audit("audit", today, ROWS, CONCEPTS, CLASSES),
            earlier,
            _audit("audit, ten times the rows", today, 10 * ROWS, CONCEPTS, CLASSES),
            _audit("audit, 150 concepts", today, ROWS, 150, CLASSES),
            _audit("audit, 1,200 concepts", today, ROWS, 1200, CLASSES),
            _audit("audit, ten times the classes", today, ROWS, CONCEPTS, 10 * CLASSES),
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
