"""Cross-fitted linear probes: what a projection trained on some labels would give on rows that it never saw."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.parallel import parallel_map
from cbm_audit.solvers.basis import RIDGE_PENALTIES, Basis
from cbm_audit.solvers.linear import Linear


@dataclass(frozen=True)
class _Fold:
    rows: np.ndarray  # the held-out positions
    along_axes: np.ndarray  # (rows, r)
    covariances: np.ndarray  # (r, K)
    variances: np.ndarray  # (r,)
    label_means: np.ndarray  # (K,)

    def predict(self, penalty: float | np.ndarray) -> np.ndarray:
        return self.along_axes @ (self.covariances / (self.variances[:, None] + penalty)).astype(np.float32)


def _covariances(basis: Basis, labels: np.ndarray) -> np.ndarray:
    """(r, K). One decomposition serves every concept: each takes its covariances from its own known rows."""
    counts = np.maximum((~np.isnan(labels)).sum(axis=0), 1)
    return basis.rows.T @ np.nan_to_num(labels - known_mean(labels, axis=0)).astype(np.float32) / counts


def _fit_without(values: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> _Fold | None:
    train = ~held_out & ~np.isnan(labels).all(axis=1)
    if train.sum() < 3:
        return None
    basis, means = Basis.of(values[train]), known_mean(labels[train], axis=0)
    covariances = _covariances(basis, labels[train])
    return _Fold(np.flatnonzero(held_out), basis.transform(values[held_out]), covariances, basis.variances, means)


def _errors(labels: np.ndarray, part: _Fold) -> np.ndarray:
    """(penalties, K) sums of squares on the fold's own rows."""
    targets = (labels[part.rows] - part.label_means).astype(np.float32)
    known, errors = ~np.isnan(targets), []
    for penalty in RIDGE_PENALTIES:
        misses = np.where(known, part.predict(penalty) - targets, 0)
        errors.append(np.einsum("nk,nk->k", misses, misses))
    return np.array(errors)


def _cross_fit(values: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The predictions, and each concept's penalty: the one with the least held-out error."""
    masks = [fold == number for number in np.unique(fold)]
    folds = [fitted for fitted in parallel_map(partial(_fit_without, values, labels), masks) if fitted]
    errors = sum(parallel_map(partial(_errors, labels), folds), np.zeros((len(RIDGE_PENALTIES), labels.shape[1])))
    predictions, penalties = np.full(labels.shape, np.nan), RIDGE_PENALTIES[errors.argmin(axis=0)]
    for part in folds:
        predictions[part.rows] = np.where(np.isnan(part.label_means), np.nan, part.predict(penalties))
    return predictions, penalties


def cross_fitted_probes(values: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """(N, K) ridge predictions of `labels` (N, K; NaN is unknown) from `values` (N, d), each without its own fold.

    Predictions leave out the training mean, which differs by fold in a way that gives the held-out labels away.
    """
    return _cross_fit(values, labels, fold)[0]


def fit_ridge_by_folds(values: np.ndarray, labels: np.ndarray, fold: np.ndarray) -> tuple[Linear, np.ndarray]:
    """The same probes fitted on all rows, and their cross-fitted predictions, which are 0 where there is none."""
    predictions, penalties = _cross_fit(values, labels, fold)
    basis = Basis.of(values)
    coefficients = _covariances(basis, labels) / (basis.variances[:, None] + penalties)
    return basis.as_layer(coefficients), np.nan_to_num(predictions)
