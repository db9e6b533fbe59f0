"""Verdicts from three simulated raters on 700 images: by their votes, by their majority, and by Dawid and Skene."""

import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene
from sklearn.metrics import roc_auc_score

from cbm_audit import audit

ROWS, CONCEPTS, RATERS, SLIPS = 700, 100, 3, 0.08
_POPULATION = 200_000


def _dawid_skene(votes: np.ndarray) -> np.ndarray:
    """(n, K) from (R, n, K), a concept at a time."""
    workers, tasks = (axis.ravel() for axis in np.indices(votes.shape[:2]))
    tables = (
        pd.DataFrame({"worker": workers, "task": tasks, "label": own.ravel()}) for own in votes.transpose(2, 0, 1)
    )
    return np.column_stack([DawidSkene(n_iter=20).fit_predict(table).sort_index() for table in tables]).astype(float)


def _judged(case: dict[str, object], scores: np.ndarray, votes: np.ndarray) -> list[dict[str, object]]:
    truths = {
        "the raters' tables": {f"rater {number}": pd.DataFrame(own * 1.0) for number, own in enumerate(votes)},
        "majority vote": (votes.mean(axis=0) > 0.5) * 1.0,
        "Dawid-Skene (crowd-kit)": _dawid_skene(votes * 1),
    }
    rows = []
    for name, truth in truths.items():
        verdicts = audit(scores=scores, truth=truth).concepts["verdict"]
        rows.append(
            case
            | {
                "truth": name,
                "passed": (verdicts == "faithful").mean(),
                "unfaithful": (verdicts == "unfaithful").mean(),
            }
        )
    return rows


def run() -> pd.DataFrame:
    rng, rows = np.random.default_rng(0), []
    for prevalence in (0.05, 0.08, 0.1, 0.2, 0.5):
        truth = rng.random((ROWS, CONCEPTS)) < prevalence
        votes = truth ^ (rng.random((RATERS, ROWS, CONCEPTS)) < SLIPS)
        case = {"raters": "slip at random", "prevalence": prevalence, "auroc": 1.0}
        rows += _judged(case, 20 * truth + rng.normal(size=truth.shape), votes)
    for noise in (0.9, 1.1):  # an image is hard, for raters and score alike, if it lies near the concept's boundary
        clarity = rng.normal(size=_POPULATION)
        area = roc_auc_score(clarity > 0.5, clarity + noise * rng.normal(size=_POPULATION))
        clarity = rng.normal(size=(ROWS, CONCEPTS))
        votes = clarity + 0.3 * rng.normal(size=(RATERS, ROWS, CONCEPTS)) > 0.5
        case = {"raters": "err on hard images", "prevalence": 0.31, "auroc": area}
        rows += _judged(case, clarity + noise * rng.normal(size=clarity.shape), votes)
    return pd.DataFrame(rows)
