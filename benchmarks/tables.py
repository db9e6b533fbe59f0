"""Reading a 286 MB table of scores, against pandas' own reader, in CPU seconds."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.inputs.readers import as_labels, as_scores

ROWS, CONCEPTS, REPEATS = 100_000, 316, 3


def _write(path: Path) -> None:
    rng = np.random.default_rng(0)
    line = "images/%06d.jpg" + ",%.6f" * CONCEPTS + "\n"
    with path.open("w") as file:
        file.write(",".join(["id", *(f"concept {number}" for number in range(CONCEPTS))]) + "\n")
        file.writelines(line % (row, *rng.random(CONCEPTS).tolist()) for row in range(ROWS))


def _cpu_seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def run() -> pd.DataFrame:
    readers: dict[str, Callable[[Path], object]] = {
        "pandas.read_csv": pd.read_csv,
        "as surrogate": lambda path: as_labels(path, "surrogate"),
        "as scores": as_scores,
    }
    with tempfile.TemporaryDirectory() as folder:
        _write(path := Path(folder) / "scores.csv")
        megabytes = round(path.stat().st_size / 1e6)
        np.testing.assert_array_equal(as_scores(path).values, pd.read_csv(path, index_col=0))
        rounds = [[_cpu_seconds(read, path) for read in readers.values()] for _ in range(REPEATS)]
    seconds = np.median(rounds, axis=0)
    return pd.DataFrame(
        {"reader": list(readers), "megabytes": megabytes, "cpu_seconds": seconds, "times_pandas": seconds / seconds[0]}
    )
