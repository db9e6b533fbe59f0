"""Peak memory of fits, a repair and a study on N and 10 N simulated rows on disk. It needs 4 GB of disk.

N is just past the size from which they hold a sample. At 10 N, one table of all scores in float64 would take 5.7 GB.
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

from benchmarks.harness import Result, alone, timed
from benchmarks.simulated import World
from cbm_audit import fit_model, load_model, repair
from cbm_audit.stats.agreement import auroc
from cbm_audit.storage.store_writer import StoreWriter
from cbm_audit.study.execute import execute
from cbm_audit.study.launch import load_plan

ROWS, LABELLED, FRESH, CHUNK = 140_000, 500, 5000, 4096
WORLD = World(features=128, concepts=512, classes=10)
NAMES = [f"concept_{number}" for number in range(WORLD.concepts)]
STUDY = {
    "study": "streaming",
    "seeds": [0],
    "datasets": {"task": {"kind": "arrays", "path": "activations.zarr", "labels": "truth.csv"}},
    "labellers": {"given": {"kind": "file", "path": "labels.zarr"}},
    "models": {"lfcbm": {"method": "lfcbm", "source": "given"}},
    "experiments": {"table": {"kind": "faithfulness"}},
}


def _write(folder: Path, rows: int) -> Result:
    rng = np.random.default_rng(0)
    # Further rows repeat the first N images' concepts and labels under new noise, which is much quicker to simulate.
    codes, like = rng.integers(WORLD.classes, size=ROWS), np.arange(rows) % ROWS
    truth, split = WORLD.truth(codes, rng), np.where(np.arange(rows) % 5, "train", "test")
    signal, labels = truth @ WORLD.directions, WORLD.surrogate(truth, rng)
    # A study takes the split and the classes from such paths.
    ids = [f"{split[row]}/{codes[like[row]]}/{row:07}.jpg" for row in range(rows)]
    StoreWriter(folder / "activations.zarr", "simulated", ids, CHUNK).write(
        lambda todo: (WORLD.with_noise(signal[like[part]], rng) for part in todo)
    )
    StoreWriter(folder / "labels.zarr", "simulated", ids, CHUNK, details={"concepts": NAMES}).write(
        lambda todo: (labels[like[part]].astype(np.uint8) for part in todo)
    )
    pd.DataFrame({"id": ids, "class": codes[like], "split": split}).to_csv(folder / "rows.csv", index=False)
    pd.DataFrame(truth[:LABELLED], pd.Index(ids[:LABELLED], name="id"), NAMES).to_csv(folder / "truth.csv")
    (folder / "config.yaml").write_text(yaml.safe_dump(STUDY))
    return {}


def _fit(method: str) -> Path:
    fit_model("activations.zarr", "labels.zarr", method=method, classes="rows.csv", split="rows.csv").save(
        "model.safetensors"
    )
    return Path("model.safetensors")


def _repair() -> Path:
    repair("activations.zarr", "labels.zarr", "truth.csv", classes="rows.csv", split="rows.csv").save(
        "model.safetensors"
    )
    return Path("model.safetensors")


def _study() -> Path:
    """Every job in this one process, so that its peak is that of the largest."""
    plan = load_plan(Path("config.yaml"))
    for job in plan.leading_to([*plan.checks, *plan.jobs]):
        execute(job)
    return next(plan.root.glob("models/*/seed0.safetensors"))


WORK: dict[str, Callable[[], Path]] = {
    "fit lfcbm": partial(_fit, "lfcbm"),
    "fit vlgcbm": partial(_fit, "vlgcbm"),
    "repair": _repair,
    "study": _study,
}


def _measure(work: str, folder: Path, rows: int) -> Result:
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        seconds, saved = timed(WORK[work])
        cpu_seconds, model = time.process_time() - start, load_model(saved)
    fresh = WORLD.sample(FRESH)
    return {
        "work": work,
        "rows": rows,
        "features": WORLD.features,
        "concepts": WORLD.concepts,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "fresh_auroc": auroc(model.concept_scores(fresh["activations"]), fresh["truth"]).mean(),
        "fresh_accuracy": (model.logits(fresh["activations"]).argmax(axis=1) == fresh["classes"]).mean(),
    }


def run() -> pd.DataFrame:
    results = []
    for rows in (ROWS, 10 * ROWS):
        with tempfile.TemporaryDirectory() as folder:
            alone(_write, Path(folder), rows)
            results += [alone(_measure, work, Path(folder), rows) for work in WORK]
    table = pd.DataFrame(results).sort_values(["work", "rows"])
    return table.assign(memory_ratio=table["peak_mb"] / table.groupby("work")["peak_mb"].transform("first"))
