"""A ridge probe for one concept, on rows that are weighted so that a confounder says nothing about the label."""

import numpy as np

from cbm_audit.core.folds import Folds
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.ridge import Ridge, RidgeFit, cross_validate

AXES = 256  # the probe reads this many principal axes, since each concept needs a decomposition of its own


def overlap_weights(labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """(n,) |y - p_s|, with p_s the concept's prevalence in the row's stratum (Li, Morgan and Zaslavsky, 2018).

    Present and absent then weigh the same in every stratum. Rows with an unknown label or stratum (-1) get 0.
    """
    known = ~np.isnan(labels) & (strata >= 0)
    _, own, sizes = np.unique(strata[known], return_inverse=True, return_counts=True)
    weights = np.zeros(len(labels))
    weights[known] = np.abs(labels[known] - (np.bincount(own, labels[known]) / sizes)[own])
    return weights


def fit_balanced(values: np.ndarray, labels: np.ndarray, strata: np.ndarray, folds: Folds) -> RidgeFit:
    """Regress (n,) labels on (n, r) values, with overlap weights that each fold takes from its own training rows."""

    def solve(train: np.ndarray) -> Ridge | None:
        weights = overlap_weights(np.where(train, labels, np.nan), strata)
        if not (used := weights > 0).any():
            return None
        shares = weights[used] / weights.sum()
        mean = shares @ values[used]
        roots = np.sqrt(shares * used.sum())[:, None]
        basis = Basis.of_scaled(((values[used] - mean) * roots).astype(np.float32), mean, np.ones(len(mean)))
        return Ridge(basis, basis.rows.T @ ((labels[used, None] - 0.5) * roots) / used.sum(), np.array([0.5]))

    return cross_validate(values, labels[:, None], folds, solve, overlap_weights(labels, strata))
