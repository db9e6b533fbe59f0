"""An audit at the size of LF-CBM's ImageNet model, from a store of simulated activations. It needs 11 GB of disk."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Result, alone, timed
from benchmarks.simulated import World
from cbm_audit import audit
from cbm_audit.storage.store_writer import StoreWriter

ROWS, TEST_ROWS, LABELLED, CHUNK = 1_280_000, 50_000, 500, 256
# Further rows repeat these images' concepts under new noise, which is much quicker to simulate.
DISTINCT = 20_000
WORLD = World(features=2048, concepts=4500, classes=1000)


def _write(folder: Path) -> Result:
    rng, ids = np.random.default_rng(0), np.array([f"{row:07}.JPEG" for row in range(ROWS)])
    codes = rng.integers(WORLD.classes, size=DISTINCT)
    truth = WORLD.truth(codes, rng)
    signal, like = truth @ WORLD.directions, np.arange(ROWS) % DISTINCT

    def chunks(todo: list[slice]) -> Iterator[np.ndarray]:
        return (WORLD.with_noise(signal[like[rows]], rng) for rows in todo)

    StoreWriter(folder / "activations.zarr", "simulated", ids.tolist(), CHUNK).write(chunks)
    split = np.where(np.arange(ROWS) < TEST_ROWS, "test", "train")
    pd.DataFrame({"id": ids, "class": codes[like], "split": split}).to_csv(folder / "rows.csv", index=False)
    model = WORLD.model()
    pd.DataFrame(truth[:LABELLED], pd.Index(ids[:LABELLED], name="id"), model.concept_names).to_csv(
        folder / "truth.csv"
    )
    model.save(folder)
    return {}


def _audit(folder: Path) -> Result:
    def check() -> pd.DataFrame:
        rows, truth = folder / "rows.csv", folder / "truth.csv"
        report = audit(folder / "activations.zarr", model=folder, truth=truth, classes=rows, split=rows)
        report.save(folder / "audit")
        return report.concepts

    seconds, concepts = timed(check)
    shape = {"rows": ROWS, "features": WORLD.features, "concepts": WORLD.concepts, "classes": WORLD.classes}
    return shape | {"labelled": LABELLED, "concepts_measured": concepts["auroc"].count(), "seconds": seconds}


def run() -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        alone(_write, Path(folder))
        return pd.DataFrame([alone(_audit, Path(folder))])
