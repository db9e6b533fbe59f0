"""Fits, a repair and a study on more rows than they hold, with faint planted directions. It needs 13 GB of memory.

At 300,000 rows, each fit also runs with all rows in memory. The other two sizes differ by a factor of ten, and the
smaller is just past the size from which rows are streamed. All data are simulated.
"""

import contextlib
import io
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.harness import Result, alone
from cbm_audit import fit_model, load_model, repair
from cbm_audit.core.seeds import generator
from cbm_audit.evidence import sampling
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.concept_vectors import unit_rows
from cbm_audit.storage.store_writer import StoreWriter
from cbm_audit.study.execute import execute
from cbm_audit.study.launch import load_plan

SMALL, COMPARED, CHUNK = 140_000, 300_000, 4096  # rows
FEATURES, CONCEPTS, CLASSES, TRUE_LABELS, STRENGTH = 32, 512, 10, 60, 0.02
DIRECTIONS = unit_rows(generator("faint directions").normal(size=(CONCEPTS, FEATURES))).weights.astype(np.float32)
NAMES = [f"concept_{number}" for number in range(CONCEPTS)]
STUDY = {
    "study": "every_row",
    "seeds": [0],
    "datasets": {"task": {"kind": "arrays", "path": "activations.zarr", "labels": "truth.csv"}},
    "labellers": {"given": {"kind": "file", "path": "labels.zarr"}},
    "models": {"lfcbm": {"method": "lfcbm", "source": "given"}},
    "experiments": {"table": {"kind": "faithfulness"}},
}


def _class_logits(values: np.ndarray) -> np.ndarray:
    return 0.1 * values @ DIRECTIONS[:CLASSES].T


def _write(folder: Path, rows: int) -> Result:
    rng = generator("faint rows", rows)
    values = rng.standard_normal((rows, FEATURES), np.float32)
    codes = (_class_logits(values) + rng.gumbel(size=(rows, CLASSES))).argmax(axis=1)
    split = np.where(np.arange(rows) % 20, "train", "test")
    # A study takes the split and the classes from such paths.
    ids = [f"{split[row]}/{codes[row]}/{row:07}.jpg" for row in range(rows)]

    def labels(part: slice) -> np.ndarray:
        signal = STRENGTH * values[part] @ DIRECTIONS.T
        return (signal + rng.standard_normal(signal.shape, np.float32) > 0).astype(np.uint8)

    StoreWriter(folder / "activations.zarr", "simulated", ids, CHUNK).write(lambda todo: (values[at] for at in todo))
    StoreWriter(folder / "labels.zarr", "simulated", ids, CHUNK, details={"concepts": NAMES}).write(
        partial(map, labels)
    )
    pd.DataFrame({"id": ids, "class": codes, "split": split}).to_csv(folder / "rows.csv", index=False)
    truth = (values[:TRUE_LABELS] @ DIRECTIONS.T > 0).astype(int)
    pd.DataFrame(truth, pd.Index(ids[:TRUE_LABELS], name="id"), NAMES).to_csv(folder / "truth.csv")
    (folder / "config.yaml").write_text(yaml.safe_dump(STUDY))
    return {}


def _study() -> ConceptModel:
    """Run every job in this one process, so that its peak is that of the largest."""
    plan = load_plan(Path("config.yaml"))
    for job in plan.leading_to([*plan.checks, *plan.jobs]):
        execute(job)
    return load_model(next(plan.root.glob("models/*/seed0.safetensors")))


_ROWS = {"classes": "rows.csv", "split": "rows.csv"}
FITS: dict[str, Callable[[], ConceptModel]] = {
    "fit lfcbm": partial(fit_model, "activations.zarr", "labels.zarr", method="lfcbm", **_ROWS),
    "fit vlgcbm": partial(fit_model, "activations.zarr", "labels.zarr", method="vlgcbm", **_ROWS),
    "repair": partial(repair, "activations.zarr", "labels.zarr", "truth.csv", **_ROWS),
}
WORK = FITS | {"study": _study}


def _measure(work: str, folder: Path, rows: int, in_memory: bool) -> Result:
    if in_memory:
        sampling.HELD_CELLS = rows * CONCEPTS
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        model = WORK[work]()
        seconds = time.process_time() - start
    fresh = generator("fresh rows").standard_normal((5000, FEATURES), np.float32)
    return {
        "work": work,
        "rows": rows,
        "in_memory": in_memory,
        "cosine": (unit_rows(model.directions).weights * DIRECTIONS).sum(axis=1).mean(),
        "agrees_with_best_head": (model.logits(fresh).argmax(axis=1) == _class_logits(fresh).argmax(axis=1)).mean(),
        "cpu_seconds": seconds,
    }


def run() -> pd.DataFrame:
    results = []
    for rows in (SMALL, COMPARED, 10 * SMALL):
        works, ways = (FITS, (False, True)) if rows == COMPARED else (WORK, (False,))
        with tempfile.TemporaryDirectory() as folder:
            alone(_write, Path(folder), rows)
            for work in works:
                results += [alone(_measure, work, Path(folder), rows, in_memory) for in_memory in ways]
                print(*results[-len(ways) :], sep="\n", flush=True)
    return pd.DataFrame(results).sort_values(["work", "rows"])
