"""170 concept vectors of 200 x 2,048 simulated activations each, against a loop of SVC(kernel="linear")."""

import numpy as np
import pandas as pd
from sklearn.svm import SVC

from benchmarks.harness import Result, alone, timed
from cbm_audit.solvers.basis import overall_spread
from cbm_audit.solvers.concept_vectors import concept_vector
from cbm_audit.stats.agreement import cosines


def _examples() -> list[np.ndarray]:
    """Non-negative and correlated, like a network's. The first 100 rows are the positives."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(64, 2048)) / 8
    sets = []
    for _ in range(170):
        latent = rng.normal(size=(200, 64)) + np.outer(np.arange(200) < 100, rng.normal(size=64) / 4)
        values = np.maximum(latent @ mixing + rng.normal(size=(200, 2048)), 0)
        sets.append((values / overall_spread(values)).astype(np.float32))  # so that C means the same to both
    return sets


def _fit(ours: bool) -> Result:
    def one(values: np.ndarray) -> np.ndarray:
        if ours:
            return concept_vector(values[:100], values[100:], 0.1).weights
        return SVC(kernel="linear", C=0.1).fit(values, np.arange(200) < 100).coef_

    sets = _examples()
    seconds, vectors = timed(lambda: np.vstack([one(values) for values in sets]), repeats=3)
    return {"solver": "ours" if ours else "SVC loop", "seconds": seconds, "vectors": vectors}


def run() -> pd.DataFrame:
    theirs, ours = alone(_fit, False), alone(_fit, True)
    lowest = cosines(theirs.pop("vectors"), ours.pop("vectors")).min()
    return pd.DataFrame([theirs, ours | {"ratio": theirs["seconds"] / ours["seconds"], "lowest_cosine": lowest}])
