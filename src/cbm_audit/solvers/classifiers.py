"""Many linear classifiers on the same rows, fitted at once."""

from collections.abc import Callable

import numpy as np
import scipy
from scipy.special import expit, logit

from cbm_audit.core.parallel import parallel_map
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.streamed import Stream, Sums

_BATCH = 64  # concepts that are fitted together; more would leave the cache
_USUAL_CURVATURE = 0.1  # p (1 - p)
_STREAMED_STEPS, _CURVATURE_ROWS = 8, 5000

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

    def terms(coefficients: np.ndarray, intercepts: np.ndarray) -> Sums:
        return _loss_and_slopes(loss, coefficients, intercepts, basis.rows, goal, share)

    start = np.zeros((len(basis.variances) + 1, targets.shape[1]))
    return _minimised(basis, terms, np.broadcast_to(l2, targets.shape[1]), start, _USUAL_CURVATURE, max_steps)


def _loss_and_slopes(
    loss: Loss, coefficients: np.ndarray, intercepts: np.ndarray, rows: np.ndarray, goal: np.ndarray, share: np.ndarray
) -> Sums:
    losses, slopes = loss(rows @ coefficients.astype(np.float32) + intercepts.astype(np.float32), goal)
    slopes *= share
    return (losses * share).sum(dtype=np.float64), rows.T @ slopes, slopes.sum(axis=0)


def _minimised(
    basis: Basis,
    terms: Callable[[np.ndarray, np.ndarray], Sums],
    penalty: np.ndarray,
    start: np.ndarray,
    curvature: float | np.ndarray,
    max_steps: int,
) -> Linear:
    """Run L-BFGS from (r + 1, K) coefficients, the intercepts last. `terms` gives the loss and its slopes in both."""
    # The problem is convex, so rescaling each axis by its curvature changes the speed and not the answer.
    of_intercepts = np.broadcast_to(3 * np.sqrt(_USUAL_CURVATURE / curvature), penalty.shape)
    scale = np.vstack([1 / np.sqrt(basis.variances[:, None] * curvature + penalty), of_intercepts])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        table = flat.reshape(scale.shape) * scale
        value, slopes, of_intercepts = terms(table[:-1], table[-1])
        gradient = np.vstack([slopes + penalty * table[:-1], of_intercepts]) * scale
        return float(value + (penalty * table[:-1] ** 2).sum() / 2), gradient.ravel()

    options = {"maxiter": max_steps, "gtol": 1e-5, "ftol": 1e-8}
    found = scipy.optimize.minimize(objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options)
    table = found.x.reshape(scale.shape) * scale
    return basis.as_layer(table[:-1], table[-1])


def _weighted(targets: np.ndarray, positive_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Return other targets and their weights: a weighted soft label is a reweighted row with another target."""
    weights = positive_weight * targets + 1 - targets
    return positive_weight * targets / weights, np.nan_to_num(weights)


def _without_constants(layer: Linear, is_constant: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> Linear:
    """Constant labels have no optimum. Such a concept gets no direction, and the add-half estimate of its log-odds."""
    prior = logit((sums + 0.5) / (counts + 1))
    return Linear(layer.weights * ~is_constant[:, None], np.where(is_constant, prior, layer.bias))


def fit_logistic(values: np.ndarray, targets: np.ndarray, *, l2: float = 1e-3, positive_weight: float = 1) -> Linear:
    """VLG-CBM's projection (Eqs. 19 and 21). Targets are binary or probabilities; the outputs are logits."""
    goal, weights = _weighted(targets, positive_weight)
    layer = fit_classifiers(Basis.of(values), goal, cross_entropy, l2, weights)
    is_constant = np.fmax.reduce(targets, axis=0) == np.fmin.reduce(targets, axis=0)
    return _without_constants(layer, is_constant, np.nansum(targets, axis=0), (~np.isnan(targets)).sum(axis=0))


def refine_logistic(start: Linear, sample: np.ndarray, stream: Stream, *, l2: float, positive_weight: float) -> Linear:
    """Carry a `fit_logistic` on the (m, d) sample on to every row of the stream, in a pass for each step."""
    basis, counts = stream.basis, np.maximum(stream.counts, 1).astype(np.float32)

    def terms(coefficients: np.ndarray, intercepts: np.ndarray) -> Sums:
        def of_block(rows: np.ndarray, targets: np.ndarray) -> Sums:
            goal, weights = _weighted(targets, positive_weight)
            return _loss_and_slopes(
                cross_entropy, coefficients, intercepts, rows, np.nan_to_num(goal), weights / counts
            )

        return stream.total(of_block)

    along_axes = basis.axes.T @ (start.weights * np.where(np.isinf(basis.spread), 0, basis.spread)).T
    chances = expit(start(sample[:_CURVATURE_ROWS]))
    curvature = (chances * (1 - chances)).mean(axis=0) + 1 / counts
    table, penalty = np.vstack([along_axes, start(basis.mean)]), np.full(len(counts), l2)
    layer = _minimised(basis, terms, penalty, table, curvature, _STREAMED_STEPS)
    return _without_constants(layer, stream.variances == 0, stream.means * stream.counts, stream.counts)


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
