"""How often each of the three statistics fires, under random label noise and under a planted confusion.

The last rows are those of `coverage`.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks import coverage
from benchmarks.harness import Result, study_data
from cbm_audit import surrogate_errors

DATASETS, LABELLERS = 20, 100  # 2,000 draws a case
Data = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
Noise = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _simulated(kind: str, rows: int, width: int, prevalence: float) -> Data:
    """Ten concepts that shape the activations, among other correlated factors."""

    def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        truth = rng.permuted(np.tile(np.arange(rows)[:, None] < rows * prevalence, 10), axis=0)
        signal = np.hstack([2 * truth, rng.normal(size=(rows, 6))]) @ rng.normal(size=(16, width)) / 4
        values = signal + rng.standard_normal((rows, width), np.float32)
        if kind == "sparse":
            values = np.maximum(values - 2.5, 0)
        if kind == "heavy-tailed":
            values *= np.abs(rng.standard_t(1.5, size=(rows, 1)))
        return values.astype(np.float32), truth

    return draw


def _real(study: str, backbone: str, rows: int) -> Data:
    values, known = study_data(study, backbone)
    truth = known.concepts.to_numpy()[:, :10] == 1

    def draw(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.choice(len(values), rows, replace=False)
        return values[chosen], truth[chosen]

    return draw


def _flips(rate: float) -> tuple[str, Noise]:
    return f"{rate:.0%} flips", lambda truth, rng: truth ^ (rng.random(truth.shape) < rate)


def _misses(rate: float) -> tuple[str, Noise]:
    return f"{rate:.0%} misses", lambda truth, rng: truth & (rng.random(truth.shape) >= rate)


def _confused(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return truth | (np.roll(truth, 7, axis=1) & (rng.random(truth.shape) < 0.3))


def _case(about: str, data: Data, noise: tuple[str, Noise]) -> Result:
    tables = []
    for seed in range(DATASETS):
        rng = np.random.default_rng(seed)
        values, truth = data(rng)
        truth = np.tile(truth, LABELLERS // 10)
        tables.append(surrogate_errors(values, noise[1](truth, rng), truth, seed=seed).table)
    table = pd.concat(tables)
    return {
        "activations": about,
        "rows": len(values),
        "features": values.shape[1],
        "labeller": noise[0],
        "testable": int(table["p_value"].notna().sum()),
        "conditional": (table["p_value"].dropna() < 0.05).mean(),
        "conditional_at_0.0005": (table["p_value"].dropna() < 0.0005).mean(),  # Holm's level for 100 concepts
        "signed_holm": table["flagged_signed"].mean(),
        "absolute_holm": table["flagged_absolute"].mean(),
    }


def run() -> pd.DataFrame:
    elements = _real("elements", "convnet", 200)
    cases = [("Elements", elements, noise) for noise in (_flips(0.02), _flips(0.25), _flips(0.4), _misses(0.3))]
    cases += [
        ("WBCAtt", _real("wbcatt", "resnet18", rows), noise)
        for rows, noise in ((100, _flips(0.1)), (2000, _misses(0.3)))
    ]
    for kind, rows, width, prevalence, noise in (
        ("Gaussian", 100, 2048, 0.3, _flips(0.02)),
        ("Gaussian", 5000, 2048, 0.3, _flips(0.4)),
        ("Gaussian", 1000, 512, 0.02, _misses(0.3)),
        ("sparse", 100, 512, 0.3, _flips(0.02)),
        ("sparse", 5000, 512, 0.01, _flips(0.02)),
        ("sparse", 500, 2048, 0.05, _misses(0.3)),
        ("heavy-tailed", 100, 64, 0.1, _flips(0.25)),
        ("heavy-tailed", 5000, 256, 0.3, _flips(0.02)),
        ("heavy-tailed", 5000, 256, 0.3, _misses(0.05)),
    ):
        cases.append((f"{kind}, prevalence {prevalence:.0%}", _simulated(kind, rows, width, prevalence), noise))
    confused = ("fires on another concept 30% of the time", _confused)
    cases.append(("Elements", elements, confused))
    for seed in (1, 2):
        cases.append((f"Elements, ConvNet {seed}", _real("elements_labellers", f"convnet_seed{seed}", 200), confused))
    return pd.concat([pd.DataFrame([_case(*case) for case in cases]), coverage.rates()])
