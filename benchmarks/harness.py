"""Timing, memory, and the studies' stored data."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy.stats import t

from cbm_audit.datasets.annotations import Annotations
from cbm_audit.storage.store import open_store

Result = dict[str, Any]


def _with_peak_memory(function: Callable[..., Result], *arguments: Any) -> Result:
    process, done, peak = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    result = function(*arguments)
    done.set()
    return result | {"peak_mb": round(max(peak[0], process.memory_info().rss) / 1e6)}


def alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Run in a fresh process, and add that process's peak memory, data and libraries included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, function, *arguments).result()


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median time in seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def study_path(study: str, name: str) -> Path:
    path = Path("results") / study / name
    if not path.exists():
        config = "config.yaml" if study == "elements" else f"workflow/configs/{study}.yaml"
        sys.exit(f"{path} is missing. Run the study first: cbm-audit run {config}")
    return path


def study_data(study: str, backbone: str, dataset: str = "task") -> tuple[np.ndarray, Annotations]:
    values = open_store(study_path(study, f"activations/{backbone}.{dataset}.zarr")).read()
    return values, Annotations.load(study_path(study, f"truth/{dataset}"))


def cifar_training_set() -> tuple[np.ndarray, np.ndarray]:
    """Return (10,000, 1,024) CLIP embeddings of every fifth training image, and class numbers."""
    values, known = study_data("cifar100", "embedding")
    train = np.flatnonzero(known.rows["split"] == "train")[::5]
    return values[train], np.unique(known.rows["class"].to_numpy(str)[train], return_inverse=True)[1]


def mean_with_interval(name: str, values: Any) -> Result:
    """Student's 95% interval over seeds."""
    mean = np.mean(values)
    half = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}
