"""How much of the activations a projection keeps (B.1), and Eq. 2's exact inverse. Both come from streamed moments."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import pinvh

from cbm_audit.core.arrays import Rows
from cbm_audit.core.parallel import sum_rows
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.correlations import first_row


def _sums(shift: np.ndarray, block: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, ...]:
    values = block[used] - shift
    return values.sum(axis=0), values.T @ values


@dataclass(frozen=True)
class Moments:
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, activations: Rows, used: np.ndarray) -> "Moments":
        shift = first_row(activations)
        mean, square = (total / used.sum() for total in sum_rows(partial(_sums, shift), activations, used))
        return cls(shift + mean, square - np.outer(mean, mean))


def least_squares_decoder(directions: np.ndarray, train: Moments) -> Linear:
    """From scores back to activations, with an intercept."""
    cross = train.covariance @ directions.T
    weights = cross @ pinvh(directions @ cross, rtol=1e-12)
    return Linear(weights, train.mean - weights @ directions @ train.mean)


def reconstruction_mse(decoder: Linear, directions: np.ndarray, test: Moments) -> float:
    """Mean over rows and features of the squared error."""
    lost = np.eye(len(test.mean)) - decoder.weights @ directions
    offset = lost @ test.mean - decoder.bias
    return max(float(((lost @ test.covariance) * lost).sum() + offset @ offset) / len(offset), 0.0)


def subspace(train: Moments) -> np.ndarray:
    """U of Eq. 2: an orthonormal basis of the space that the activations span."""
    energies, axes = np.linalg.eigh(train.covariance + np.outer(train.mean, train.mean))
    return axes[:, energies > energies[-1] * 1e-12]


def constructive_decoder(directions: np.ndarray, basis: np.ndarray) -> Linear:
    """U (P U)^+ of Eq. 2, with the identity as its bijection. Exact once K reaches the subspace's dimension."""
    return Linear(basis @ np.linalg.pinv(directions @ basis), np.zeros(len(basis)))
