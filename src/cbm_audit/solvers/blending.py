"""A weighted mean of a few held-out scores for each concept: stacking with non-negative weights (Breiman, 1996).

J parts, n rows, K concepts. A part that a concept lacks is 0 on every row.
"""

import numpy as np
import scipy

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.folds import Folds

_PRIOR_ROWS = 30  # each concept also gets this many rows' worth of the mean over concepts


def standardised(values: np.ndarray) -> np.ndarray:
    """Each column of (..., n, K) values with mean 0 and spread 1. What is unknown or constant becomes 0."""
    centred = values - np.expand_dims(known_mean(values, axis=-2), -2)
    return np.nan_to_num(ratio(centred, np.expand_dims(np.sqrt(known_mean(centred**2, axis=-2)), -2)))


def blend_weights(parts: np.ndarray, labels: np.ndarray, caution: float = 0) -> np.ndarray:
    """(J, K) weights w >= 0 that minimise |y - sum_j w_j s_j|^2 on the known labels, scaled to add up to 1.

    The (J, n, K) parts have unit spread. Where none helps, the first that the concept has gets all the weight.
    With `caution` c, the weights move from there only by the share max(0, 1 - c / chi^2), where chi^2 is the fall in
    the squared error over its mean (James and Stein, 1961).
    """
    known, is_there = ~np.isnan(labels), parts.any(axis=1)
    on_known = np.where(known, parts, np.nan)
    centred = np.nan_to_num(on_known - known_mean(on_known, axis=1)[:, None])
    grams, links = np.einsum("ink,jnk->kij", centred, centred), np.einsum("jnk,nk->kj", centred, standardised(labels))
    weights = np.eye(len(parts))[is_there.argmax(axis=0)].T
    for pattern in np.unique(is_there, axis=1).T:
        used, alike = np.flatnonzero(pattern), np.flatnonzero((pattern == is_there.T).all(axis=1) & known.any(axis=0))
        if len(used) < 2 or not len(alike):
            continue
        own_grams, own_links, share = (
            grams[alike][:, used][:, :, used],
            links[alike][:, used],
            _PRIOR_ROWS / known[:, alike].sum(),
        )
        own_grams = own_grams + share * own_grams.sum(axis=0) + 1e-3 * np.eye(len(used))
        for concept, gram, link in zip(alike, own_grams, own_links + share * own_links.sum(axis=0), strict=True):
            factor = np.linalg.cholesky(gram)
            found = scipy.optimize.nnls(factor.T, np.linalg.solve(factor, link))[0]
            if found.any():
                gain = found @ link - max(link[0], 0) ** 2 / gram[0, 0]
                noise = max(1 - found @ link / (known[:, concept].sum() + _PRIOR_ROWS), 1e-9)
                moved = np.clip(1 - caution * noise / max(gain, 1e-12), 0, 1)
                weights[used, concept] += moved * (found / found.sum() - weights[used, concept])
    return weights


def cross_fitted_blend(parts: np.ndarray, labels: np.ndarray, folds: Folds, caution: float = 0) -> np.ndarray:
    """Return (n, K) scores, in which each fold's rows are blended by the weights that the other folds' labels give."""

    def blend(fold: np.ndarray) -> np.ndarray:
        weights = blend_weights(parts, np.where(fold[:, None], np.nan, labels), caution)
        return np.einsum("jnk,jk->nk", parts[:, fold], weights)

    return folds.out_of_fold(blend)
