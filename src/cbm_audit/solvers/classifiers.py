"""Many linear classifiers on the same rows, fitted at once."""

from collections.abc import Callable

import numpy as np
import scipy
from scipy.special import expit, logit

from cbm_audit.core.parallel import parallel_map
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.linear import Linear

_BATCH = 64  # concepts that are fitted together; more would leave the cache

# (outputs, targets in [0, 1]) -> each entry's loss and its slope
Loss = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def cross_entropy(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    softplus = np.maximum(outputs, 0) + np.log1p(np.exp(-np.abs(outputs)))
    return softplus - targets * outputs, expit(outputs) - targets


def squared_hinge(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = 2 * targets - 1
    shortfall = np.maximum(1 - signs * outputs, 0)
    return shortfall**2, -2 * signs * shortfall


def modified_huber(outputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    signs = 2 * targets - 1
    shortfall = np.maximum(1 - signs * outputs, 0)
    capped = np.minimum(shortfall, 2)
    return capped * (2 * shortfall - capped), -2 * signs * capped


def fit_classifiers(
    basis: Basis,
    targets: np.ndarray,
    loss: Loss,
    l2: float | np.ndarray,
    weights: np.ndarray | None = None,
    max_steps: int = 500,
) -> Linear:
    """For each column, minimise the mean weighted loss over its known rows + l2 / 2 * |w|^2, with a free intercept."""
    known = ~np.isnan(targets)
    share = ((known if weights is None else known * weights) / np.maximum(known.sum(axis=0), 1)).astype(np.float32)
    goal = np.nan_to_num(targets).astype(np.float32)
    penalty = np.broadcast_to(l2, targets.shape[1])
    # The problem is convex, so rescaling each axis by its curvature changes the speed and not the answer.
    scale = 1 / np.sqrt(basis.variances[:, None] / 10 + penalty)

    def unpack(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = flat.reshape(-1, targets.shape[1])
        return table[:-1] * scale, table[-1] * 3

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients, intercepts = unpack(flat)
        losses, slopes = loss(basis.rows @ coefficients.astype(np.float32) + intercepts.astype(np.float32), goal)
        slopes *= share
        value = (losses * share).sum(dtype=np.float64) + (penalty * coefficients**2).sum() / 2
        gradient = (basis.rows.T @ slopes + penalty * coefficients) * scale
        return value, np.vstack([gradient, slopes.sum(axis=0) * 3]).ravel()

    start = np.zeros((len(scale) + 1) * targets.shape[1])
    found = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", options={"maxiter": max_steps, "gtol": 1e-5, "ftol": 1e-8}
    )
    return basis.as_layer(*unpack(found.x))


def fit_logistic(values: np.ndarray, targets: np.ndarray, *, l2: float = 1e-3, positive_weight: float = 1) -> Linear:
    """VLG-CBM's projection (Eqs. 19 and 21). Targets are binary or probabilities; the outputs are logits."""
    weights = positive_weight * targets + 1 - targets  # a weighted soft label is a reweighted row with another target
    layer = fit_classifiers(
        Basis.of(values), positive_weight * targets / weights, cross_entropy, l2, np.nan_to_num(weights)
    )
    # Constant labels have no optimum. Such a concept gets no direction, and the add-half estimate of its log-odds.
    constant = np.nanmax(targets, axis=0) == np.nanmin(targets, axis=0)
    counts = (~np.isnan(targets)).sum(axis=0)
    prior = logit((np.nansum(targets, axis=0) + 0.5) / (counts + 1))
    return Linear(layer.weights * ~constant[:, None], np.where(constant, prior, layer.bias))


def fit_reference(values: np.ndarray, truth: np.ndarray, c: float = 0.1, max_steps: int = 500) -> Linear:
    """B.3's ground-truth directions: a linear SVM a concept on all rows. Zero where the labels lack a side."""
    counts = np.maximum((~np.isnan(truth)).sum(axis=0), 1)
    basis, batches = Basis.of(values, per_feature=False), range(0, truth.shape[1], _BATCH)

    def fit(start: int) -> Linear:
        columns = slice(start, start + _BATCH)
        return fit_classifiers(basis, truth[:, columns], squared_hinge, 1 / (c * counts[columns]), max_steps=max_steps)

    layers = parallel_map(fit, batches)
    weights, bias = np.vstack([layer.weights for layer in layers]), np.hstack([layer.bias for layer in layers])
    return Linear(weights * has_both_sides(truth)[:, None], bias)


def has_both_sides(labels: np.ndarray, at_least: float = 1) -> np.ndarray:
    return ((labels > 0.5).sum(axis=0) >= at_least) & ((labels <= 0.5).sum(axis=0) >= at_least)
