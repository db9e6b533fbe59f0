"""Error correlations at CUB's size, 11,788 x 512 x 312 (simulated), against scipy.stats.pearsonr for each concept."""

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from benchmarks.harness import Result, alone, timed
from cbm_audit import surrogate_errors
from cbm_audit.stats.correlations import error_correlations


def _data(systematic: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(11788, 312))
    values = np.maximum(latent @ rng.normal(size=(312, 512)) / 18 + rng.normal(size=(11788, 512)), 0)
    truth = latent > 0.7
    flipped = rng.random(truth.shape) < (0.1 + 0.3 * np.roll(truth, 1, axis=1) if systematic else 0.2)
    return values.astype(np.float32), (truth ^ flipped).astype(np.float32), truth.astype(np.float32)


def _statistic(ours: bool) -> Result:
    values, labels, truth = _data(systematic=True)
    errors = np.abs(labels - truth)
    if ours:
        seconds, found = timed(lambda: error_correlations(values, errors), repeats=7)
    else:
        seconds, found = timed(lambda: np.array([pearsonr(errors[:, [k]], values, axis=0)[0] for k in range(312)]))
    return {"work": "the paper's statistic" if ours else "pearsonr", "seconds": seconds, "rho": found}


def _everything(systematic: bool) -> Result:
    data = _data(systematic)
    seconds, found = timed(lambda: surrogate_errors(*data), repeats=3)
    kind = "systematic" if systematic else "random"
    return {
        "work": f"surrogate_errors, {kind} errors",
        "seconds": seconds,
        "share_systematic": found.table["systematic"].mean(),
    }


def run() -> pd.DataFrame:
    theirs, ours = alone(_statistic, False), alone(_statistic, True)
    ours["largest_difference"] = np.abs(theirs.pop("rho") - ours.pop("rho")).max()
    table = pd.DataFrame([theirs, ours, alone(_everything, True), alone(_everything, False)])
    return table.assign(ratio=theirs["seconds"] / table["seconds"])
