"""LF-CBM's projection: maximise the cosine between cubed predictions and cubed targets, each centred over samples."""

import numpy as np
from scipy.optimize import minimize

from cbm_audit.core.arrays import known_mean
from cbm_audit.solvers.basis import Basis, spread_of
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.ridge import PENALTIES, Ridge

_MAX_STEPS = 200
_PATIENCE = 5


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


def fit_cos_cubed(
    values: np.ndarray, targets: np.ndarray, validation_values: np.ndarray, validation_targets: np.ndarray
) -> tuple[Linear, np.ndarray]:
    """The projection, standardised on the training rows, and each concept's validation similarity.

    Starts from ridge regression and climbs with L-BFGS. Each concept keeps its best step on the validation rows.
    """
    basis, train, validation = Basis.of(values), _Targets(targets), _Targets(validation_targets)
    held_out = basis.transform(validation_values)
    path = Ridge.of(basis, train.standardised)

    def ridge(penalty: float) -> np.ndarray:
        coefficients = path.coefficients(penalty)
        return (coefficients / (np.sqrt(basis.variances @ coefficients**2) + 1e-12)).astype(np.float32)

    penalty = max(PENALTIES, key=lambda penalty: validation.similarity(held_out @ ridge(penalty)).mean())
    best = ridge(penalty)
    best_similarity = validation.similarity(held_out @ best)
    history = [best_similarity.mean()]
    scale = (1 / np.sqrt(basis.variances[:, None] + penalty)).astype(np.float32)

    def unpack(flat: np.ndarray) -> np.ndarray:
        return flat.reshape(best.shape).astype(np.float32) * scale

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        similarity, slope = train.similarity_and_slope(basis.rows @ unpack(flat))
        return -similarity.sum(dtype=np.float64), -(basis.rows.T @ slope * scale).ravel().astype(np.float64)

    def keep_best(flat: np.ndarray) -> None:
        coefficients = unpack(flat)
        similarity = validation.similarity(held_out @ coefficients)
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
    return basis.as_layer(best / spread_of(basis.rows @ best)), best_similarity
