"""LF-CBM's projection: maximise the cosine between cubed predictions and cubed targets, each centred over samples."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from cbm_audit.core.arrays import known_mean
from cbm_audit.solvers.basis import Basis, spread_of
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.ridge import PENALTIES, Ridge
from cbm_audit.solvers.streamed import Stream, Sums

_MAX_STEPS = 200
_PATIENCE = 5

Objective = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from (r, K) coefficients


def _norms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nk,nk->k", values, values)) + np.float32(1e-12)


class _Targets:
    def __init__(self, targets: np.ndarray) -> None:
        self.known = ~np.isnan(targets) if np.isnan(targets).any() else None
        centred = np.nan_to_num(targets - known_mean(targets, axis=0)).astype(np.float32)
        self.standardised = centred * np.float32(len(centred) ** 0.5) / _norms(centred)
        cubed = self.standardised * self.standardised * self.standardised
        self.unit_cubed = cubed / _norms(cubed)

    def centre(self, values: np.ndarray) -> np.ndarray:
        if self.known is None:
            return values - values.mean(axis=0)
        counts = np.maximum(self.known.sum(axis=0), 1).astype(np.float32)
        return (values - (values * self.known).sum(axis=0) / counts) * self.known

    def similarity(self, predictions: np.ndarray) -> np.ndarray:
        centred = self.centre(predictions)
        cubed = centred * centred * centred
        return np.einsum("nk,nk->k", cubed, self.unit_cubed) / _norms(cubed)

    def similarity_and_slope(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = self.centre(predictions)
        squared = centred * centred
        cubed = squared * centred
        norms = _norms(cubed)
        similarity = np.einsum("nk,nk->k", cubed, self.unit_cubed) / norms
        return similarity, self.centre((self.unit_cubed - cubed * (similarity / norms)) * squared * (3 / norms))


def cos_cubed(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return _Targets(targets).similarity((predictions / spread_of(predictions)).astype(np.float32))


def _streamed_objective(stream: Stream) -> Objective:
    """Return the similarity and its gradient from one pass. With c the centred predictions and u the cubed targets,

    the similarity is sum(c^3 u) / sqrt(sum(c^6) sum(u^2)).
    """
    means, spreads = stream.means.astype(np.float32), np.sqrt(stream.variances).astype(np.float32) + np.float32(1e-12)

    def objective(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = (stream.centres * coefficients).sum(axis=0).astype(np.float32)

        def of_block(rows: np.ndarray, targets: np.ndarray) -> Sums:
            centred = (rows @ coefficients - offsets) * ~np.isnan(targets)
            standardised, squared = np.nan_to_num((targets - means) / spreads), centred * centred
            cubed = standardised * standardised * standardised
            slopes = squared * cubed, squared * squared * centred
            sums = [
                np.einsum("nk,nk->k", *pair) for pair in ((slopes[0], centred), (slopes[1], centred), (cubed, cubed))
            ]
            return *sums, *(rows.T @ slope - stream.centres * slope.sum(axis=0) for slope in slopes)

        product, own, theirs, of_product, of_own = stream.total(of_block)
        norms = np.sqrt(own * theirs) + 1e-12
        return product / norms, 3 * (of_product - product / (own + 1e-12) * of_own) / norms

    return objective


def fit_cos_cubed(
    values: np.ndarray, targets: np.ndarray, validation_values: np.ndarray, validation_targets: np.ndarray
) -> tuple[Linear, np.ndarray]:
    """Return the projection, standardised on the training rows, and each concept's validation similarity."""
    basis, train = Basis.of(values), _Targets(targets)

    def objective(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        similarity, slope = train.similarity_and_slope(basis.rows @ coefficients)
        return similarity, basis.rows.T @ slope

    path, held_out = Ridge.of(basis, train.standardised), basis.transform(validation_values)
    validation = _Targets(validation_targets)
    best, similarity = _climbed(path, objective, lambda coefficients: validation.similarity(held_out @ coefficients))
    return basis.as_layer(best / spread_of(basis.rows @ best)), similarity


def fit_cos_cubed_streamed(stream: Stream, validation: Stream) -> tuple[Linear, np.ndarray]:
    """Fit rows that aren't in memory, in a pass for each step. Both streams have the same axes."""
    basis = stream.basis
    path = Ridge(basis, stream.covariances / (np.sqrt(stream.variances) + 1e-12) * (stream.variances > 0), stream.means)
    held_out = _streamed_objective(validation)
    best, similarity = _climbed(path, _streamed_objective(stream), lambda coefficients: held_out(coefficients)[0])
    return basis.as_layer(best / (np.sqrt(basis.variances @ best**2) + 1e-12)), similarity


def _climbed(
    path: Ridge, similarity_and_gradient: Objective, validated: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Start from ridge regression and climb with L-BFGS. Each concept keeps its best step on the validation rows."""
    basis = path.basis

    def ridge(penalty: float) -> np.ndarray:
        coefficients = path.coefficients(penalty)
        return (coefficients / (np.sqrt(basis.variances @ coefficients**2) + 1e-12)).astype(np.float32)

    penalty = max(PENALTIES, key=lambda penalty: validated(ridge(penalty)).mean())
    best = ridge(penalty)
    best_similarity = validated(best)
    history = [best_similarity.mean()]
    scale = (1 / np.sqrt(basis.variances[:, None] + penalty)).astype(np.float32)

    def unpack(flat: np.ndarray) -> np.ndarray:
        return flat.reshape(best.shape).astype(np.float32) * scale

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        similarity, gradient = similarity_and_gradient(unpack(flat))
        return -similarity.sum(dtype=np.float64), -(gradient * scale).ravel().astype(np.float64)

    def keep_best(flat: np.ndarray) -> None:
        coefficients = unpack(flat)
        similarity = validated(coefficients)
        better = similarity > best_similarity
        best[:, better], best_similarity[better] = coefficients[:, better], similarity[better]
        history.append(best_similarity.mean())
        if len(history) > _PATIENCE and history[-1] - history[-1 - _PATIENCE] < 1e-4:
            raise StopIteration

    if best.size:
        minimize(
            objective,
            (best / scale).ravel(),
            jac=True,
            method="L-BFGS-B",
            callback=keep_best,
            options={"maxiter": _MAX_STEPS},
        )
    return best, best_similarity
