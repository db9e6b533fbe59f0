"""Ridge regression of K targets on d features, which every probe and refit uses. Targets are NaN where unknown.

Predictions leave out the targets' training mean. It differs by fold in a way that gives the held-out labels away.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbm_audit.core.arrays import by_known_rows, known_mean
from cbm_audit.core.folds import Folds
from cbm_audit.core.parallel import parallel_map
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.linear import Linear

PENALTIES = 10.0 ** np.arange(-3, 2.1, 0.5)
_MIN_ROWS = 3
Penalty = float | np.ndarray  # one for all targets, or one for each


@dataclass(frozen=True)
class Ridge:
    """The solutions for every penalty, from one decomposition. Along an axis of variance v, the coefficient is

    cov(x, y) / (v + penalty).
    """

    basis: Basis
    covariances: np.ndarray  # (r, K)
    means: np.ndarray  # (K,) of the targets

    @classmethod
    def of(cls, basis: Basis, targets: np.ndarray) -> "Ridge":
        """Each of the (n, K) targets takes its covariances from its own known rows."""
        means = known_mean(targets, axis=0)
        counts = np.maximum((~np.isnan(targets)).sum(axis=0), 1)
        return cls(basis, basis.rows.T @ np.nan_to_num(targets - means).astype(np.float32) / counts, means)

    def coefficients(self, penalty: Penalty) -> np.ndarray:
        return self.covariances / (self.basis.variances[:, None] + penalty)

    def predict(self, along_axes: np.ndarray, penalty: Penalty) -> np.ndarray:
        return along_axes @ self.coefficients(penalty).astype(np.float32)

    def layer(self, penalty: Penalty) -> Linear:
        return self.basis.as_layer(self.coefficients(penalty))


@dataclass(frozen=True, eq=False)
class RidgeFit:
    out_of_fold: np.ndarray  # (n, K) each row's prediction from a fit without it; NaN if there was none
    fit_all: Callable[[], Linear]

    @cached_property
    def layer(self) -> Linear:
        """The fit on all rows. It takes one more decomposition, so it is made only on request."""
        return self.fit_all()


def cross_validate(
    values: np.ndarray,
    targets: np.ndarray,
    folds: Folds,
    solve: Callable[[np.ndarray], Ridge | None],
    weights: np.ndarray | None = None,
) -> RidgeFit:
    """Give each target the penalty with the least out-of-fold squared error, in which rows have the (n,) weights.

    `solve` takes the mask of the rows to train on, and returns None if they allow no fit.
    """

    def without(fold: np.ndarray) -> tuple[np.ndarray, Ridge, np.ndarray, np.ndarray] | None:
        if (ridge := solve(~fold)) is None:
            return None
        along_axes = ridge.basis.transform(values[fold])
        centred = (targets[fold] - ridge.means).astype(np.float32)
        scales = ~np.isnan(centred) * (1 if weights is None else weights[fold, None])
        centred = np.nan_to_num(centred)
        errors = [(scales * (ridge.predict(along_axes, penalty) - centred) ** 2).sum(axis=0) for penalty in PENALTIES]
        return fold, ridge, along_axes, np.array(errors)

    fits = [fit for fit in parallel_map(without, list(folds)) if fit]
    errors = sum((fit[-1] for fit in fits), np.zeros((len(PENALTIES), targets.shape[1])))
    penalties = PENALTIES[errors.argmin(axis=0)]
    predictions = np.full(targets.shape, np.nan)
    for fold, ridge, along_axes, _ in fits:
        predictions[fold] = np.where(np.isnan(ridge.means), np.nan, ridge.predict(along_axes, penalties))

    def fit_all() -> Linear:
        ridge = solve(np.ones(len(values), dtype=bool))
        return ridge.layer(penalties) if ridge else Linear.zeros(targets.shape[1], values.shape[1])

    return RidgeFit(predictions, fit_all)


def fit_ridge(values: np.ndarray, targets: np.ndarray, folds: Folds) -> RidgeFit:
    """Regress (n, K) targets on (n, d) standardised values, with the penalties chosen by cross-validation."""
    has_target = ~np.isnan(targets).all(axis=1)

    def solve(train: np.ndarray) -> Ridge | None:
        rows = train & has_target
        return Ridge.of(Basis.of(values[rows]), targets[rows]) if rows.sum() >= _MIN_ROWS else None

    return cross_validate(values, targets, folds, solve)


def fit_ridge_leaving_one_out(values: np.ndarray, targets: np.ndarray) -> RidgeFit:
    """As `fit_ridge` with a fold for each row, in closed form. It takes a decomposition for each pattern of gaps."""
    layer = Linear.zeros(targets.shape[1], values.shape[1])
    left_out = np.full(targets.shape, np.nan)
    for rows, columns in by_known_rows(targets):
        if len(rows) < _MIN_ROWS:
            continue
        known = targets[np.ix_(rows, columns)].astype(float)
        centred = (known - known.mean(axis=0)) * (np.ptp(known, axis=0) > 0)
        ridge = Ridge.of(Basis.of(values[rows]), centred)
        along_axes = ridge.basis.rows
        leverages = along_axes**2 @ (1 / (ridge.basis.variances[:, None] + PENALTIES)) / len(rows)
        errors = [
            (((centred - ridge.predict(along_axes, penalty)) / (1 - leverage[:, None] - 1 / len(rows))) ** 2).sum(
                axis=0
            )
            for penalty, leverage in zip(PENALTIES, leverages.T, strict=True)
        ]
        best = np.argmin(errors, axis=0)
        residuals = centred - ridge.predict(along_axes, PENALTIES[best])
        left_out[np.ix_(rows, columns)] = centred - residuals / (1 - leverages[:, best])
        own = ridge.layer(PENALTIES[best])
        layer.weights[columns] = own.weights
        layer.bias[columns] = own.bias
    return RidgeFit(np.where(np.isnan(left_out), layer(values), left_out), lambda: layer)
