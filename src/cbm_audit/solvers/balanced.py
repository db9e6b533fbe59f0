"""A ridge probe for one concept, on rows that are weighted so that a confounder says nothing about the label."""

import numpy as np

from cbm_audit.solvers.basis import RIDGE_PENALTIES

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


def _path(values: np.ndarray, labels: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(r, penalties) coefficients, and the (r,) mean at which the score is 0."""
    weights = overlap_weights(labels, strata)
    if not (used := weights > 0).any():
        return np.zeros((values.shape[1], len(RIDGE_PENALTIES))), np.zeros(values.shape[1])
    shares = weights[used] / weights.sum()
    mean = shares @ values[used]
    scaled = (values[used] - mean) * np.sqrt(shares)[:, None]
    variances, axes = np.linalg.eigh(scaled.T @ scaled)
    links = axes.T @ (scaled.T @ ((labels[used] - 0.5) * np.sqrt(shares)))
    return axes @ (links[:, None] / (variances[:, None] + RIDGE_PENALTIES)), mean


def fit_balanced(
    values: np.ndarray, labels: np.ndarray, strata: np.ndarray, fold: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """From (n, r) values: (r,) coefficients, the intercept, and each row's score from a fit without its fold.

    The penalty is the one with the least weighted error of those scores.
    """
    out_of_fold = np.zeros((len(values), len(RIDGE_PENALTIES)))
    for number in np.unique(fold):
        coefficients, mean = _path(values[fold != number], labels[fold != number], strata[fold != number])
        out_of_fold[fold == number] = (values[fold == number] - mean) @ coefficients
    best = (overlap_weights(labels, strata) @ (out_of_fold - np.nan_to_num(labels - 0.5)[:, None]) ** 2).argmin()
    coefficients, mean = _path(values, labels, strata)
    return coefficients[:, best], float(-mean @ coefficients[:, best]), out_of_fold[:, best]
