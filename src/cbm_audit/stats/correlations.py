"""Correlations between surrogate errors and activations (Eq. 8), streamed over rows."""

from functools import partial

import numpy as np
from scipy.special import stdtr

from cbm_audit.core.arrays import Rows, known_mean, ratio
from cbm_audit.core.parallel import sum_rows
from cbm_audit.stats.intervals import holm

# A variance below this share of the sum of squares that it came from is rounding.
ROUNDING = 1e-10


def masked_sums(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    """mask.T @ values. With complete labels, the usual case, one column sum serves every concept."""
    if mask.all():
        return np.broadcast_to(values.sum(axis=0), (mask.shape[1], *values.shape[1:]))
    return mask.T.astype(np.float64) @ values


def _sums(shift: np.ndarray, mean: np.ndarray, block: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, ...]:
    values, centred, known = block - shift, errors - mean, ~np.isnan(errors)
    if not known.all():
        centred[~known] = 0
    products, totals = centred.T @ values, masked_sums(known, values)
    return products, totals, masked_sums(known, np.square(values, out=values)), np.einsum("nk,nk->k", centred, centred)


def first_row(activations: Rows) -> np.ndarray:
    """Subtracted before squaring, so that large means don't swamp small variances."""
    return np.asarray(activations[0:1], dtype=np.float64)[0]


def error_correlations(activations: Rows, errors: np.ndarray) -> np.ndarray:
    """(K, d) Pearson correlations, each concept over its own known rows. NaN where either side is constant."""
    counts = len(errors) - np.isnan(errors).sum(axis=0)
    mean = errors.mean(axis=0, dtype=np.float64) if (counts == len(errors)).all() else known_mean(errors, axis=0)
    products, totals, squares, error_scatter = sum_rows(
        partial(_sums, first_row(activations), mean), activations, errors
    )
    scatter = squares - ratio(totals**2, counts[:, None])
    scatter[scatter <= ROUNDING * squares] = 0
    error_scatter[error_scatter <= ROUNDING * counts * mean**2] = 0
    return np.clip(ratio(products, np.sqrt(scatter * error_scatter[:, None])), -1, 1)


def holm_significant(correlations: np.ndarray, counts: np.ndarray, alpha: float) -> np.ndarray:
    """(K, d) by Pearson's t-test. The family is one concept's d activations, as in Figs. 6 and 11."""
    freedom = np.where(counts > 2, counts - 2, np.nan)[:, None]
    with np.errstate(divide="ignore"):
        t = np.abs(correlations) * np.sqrt(freedom / (1 - correlations**2))
    return holm(2 * stdtr(freedom, -t)) < alpha
