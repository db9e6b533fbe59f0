"""Faint planted directions on more rows than a fit holds, beside the same fit held in memory. It needs 12 GB."""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, alone
from cbm_audit import fit_model
from cbm_audit.core.seeds import generator
from cbm_audit.evidence import sampling

ROWS, FEATURES, CONCEPTS, STRENGTH, CHUNK = 300_000, 32, 512, 0.02, 10_000
_DIRECTIONS = generator("faint directions").normal(size=(CONCEPTS, FEATURES)) / np.sqrt(FEATURES)


def _write(folder: Path) -> Result:
    rng = generator("faint rows")
    values = rng.normal(size=(ROWS, FEATURES)).astype(np.float32)
    signals = (STRENGTH * part @ _DIRECTIONS.T for part in np.split(values, ROWS // CHUNK))
    np.save(folder / "activations.npy", values)
    np.save(folder / "labels.npy", np.vstack([signal + rng.normal(size=signal.shape) > 0 for signal in signals]))
    return {}


def _fit(method: str, folder: Path, in_memory: bool) -> Result:
    if in_memory:
        sampling.HELD_CELLS = ROWS * CONCEPTS
    values, labels, start = folder / "activations.npy", folder / "labels.npy", time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model = fit_model(values, labels, method=method)
    units = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (model.directions, _DIRECTIONS)]
    return {"cosine": (units[0] * units[1]).sum(axis=1).mean(), "cpu_seconds": time.process_time() - start}


def run() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        alone(_write, Path(folder))
        return pd.DataFrame(
            {"method": method, "rows": "in memory" if in_memory else "streamed"}
            | alone(_fit, method, Path(folder), in_memory)
            for method in ("lfcbm", "vlgcbm")
            for in_memory in (False, True)
        )
