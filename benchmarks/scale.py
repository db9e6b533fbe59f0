"""Time and memory on stores of 100,000 and 1,000,000 x 2,048 simulated activations. It needs 9 GB of disk."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

from benchmarks.harness import Result, alone, timed
from cbm_audit import domain_divergence, surrogate_errors
from cbm_audit.storage.store_writer import StoreWriter

WIDTH, CONCEPTS = 2048, 10


def _write(path: Path, rows: int, shift: float) -> Path:
    def chunks(todo: list[slice]) -> Iterator[np.ndarray]:
        for part in todo:
            values = np.random.default_rng([part.start, rows, int(shift)]).standard_normal(
                (part.stop - part.start, WIDTH), np.float32
            )
            values[:, 0] += shift
            yield values

    return StoreWriter(path, "a", [str(row) for row in range(rows)], 256).write(chunks).path


def _errors(store: Path, rows: int) -> Result:
    rng = np.random.default_rng(0)
    truth = (rng.random((rows, CONCEPTS)) < 0.3).astype(np.float32)
    labels = np.where(rng.random(truth.shape) < 0.2, 1 - truth, truth)
    with warnings.catch_warnings(action="ignore"):  # that the labels have no ids
        seconds, found = timed(lambda: surrogate_errors(store, labels, truth))
    # Independent errors have a mean |rho| of sqrt(2 / (pi N)).
    return {
        "work": "surrogate_errors",
        "rows": rows,
        "seconds": seconds,
        "found": found.table["rho_conditional"].mean(),
        "expected": np.sqrt(2 / np.pi / rows),
    }


def _divergence(source: Path, target: Path, rows: int) -> Result:
    seconds, found = timed(lambda: domain_divergence(source, target))
    return {
        "work": "domain_divergence",
        "rows": rows,
        "seconds": seconds,
        "found": found.estimate,
        "expected": 2 * (1 - 2 * norm.cdf(-2)),  # Gaussians 4 apart
    }


def run() -> pd.DataFrame:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        source = _write(Path(folder) / "source.zarr", 20_000, 4)
        for rows in (100_000, 1_000_000):
            store = _write(Path(folder) / f"rows{rows}.zarr", rows, 0)
            results += [alone(_errors, store, rows), alone(_divergence, source, store, rows)]
    table = pd.DataFrame(results).sort_values(["work", "rows"])
    return table.assign(time_ratio=table["seconds"] / table.groupby("work")["seconds"].transform("first"))
