"""Training rows in their principal axes, where ridge fits are closed forms and iterative fits converge quickly."""

from dataclasses import dataclass, replace

import numpy as np

from cbm_audit.solvers.linear import Linear


def spread_of(values: np.ndarray) -> np.ndarray:
    """Standard deviations, with infinity for constant columns, so that dividing by them gives 0."""
    spread = values.std(axis=0, dtype=np.float64)
    return np.where(np.ptp(values.astype(np.float32, copy=False), axis=0) > 0, spread, np.inf)


def overall_spread(values: np.ndarray) -> float:
    """One scale for all features, which keeps the geometry of the raw space."""
    return float(np.sqrt(values.var(axis=0, dtype=np.float64).mean())) or 1.0


@dataclass(frozen=True)
class Basis:
    mean: np.ndarray  # (d,)
    spread: np.ndarray  # (d,)
    axes: np.ndarray  # (d, r), orthonormal
    variances: np.ndarray  # (r,)
    rows: np.ndarray  # (N, r), the training rows along the axes

    @classmethod
    def of(cls, values: np.ndarray, *, per_feature: bool = True) -> "Basis":
        mean = values.mean(axis=0, dtype=np.float64)
        spread = spread_of(values) if per_feature else np.full(len(mean), overall_spread(values))
        return cls.of_scaled(_scaled(values, mean, spread), mean, spread)

    @classmethod
    def of_scaled(cls, scaled: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> "Basis":
        """Decompose rows that were already centred on `mean` and divided by `spread`."""
        wide = scaled.shape[1] > len(scaled)
        gram = scaled @ scaled.T if wide else scaled.T @ scaled
        variances, vectors = np.linalg.eigh(gram.astype(np.float64) / len(scaled))
        keep = variances > variances[-1] * 1e-6  # below this is float32 noise
        variances, axes = variances[keep], vectors[:, keep].astype(np.float32)
        if wide:
            axes = scaled.T @ axes / np.sqrt(variances * len(scaled)).astype(np.float32)
        return cls(mean, spread, axes, variances, scaled @ axes)

    def leading(self, count: int) -> "Basis":
        """Only the axes of the largest variance."""
        return replace(self, axes=self.axes[:, -count:], variances=self.variances[-count:], rows=self.rows[:, -count:])

    def transform(self, values: np.ndarray) -> np.ndarray:
        return _scaled(values, self.mean, self.spread) @ self.axes

    def as_layer(self, coefficients: np.ndarray, intercepts: np.ndarray | float = 0.0) -> Linear:
        """Fold everything back, so that the weights apply to raw activations."""
        weights = (self.axes @ coefficients).T / self.spread
        return Linear(weights, intercepts - weights @ self.mean)


def _scaled(values: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    scaled = np.subtract(values, mean, out=np.empty(values.shape, dtype=np.float32), casting="same_kind")
    scaled /= spread.astype(np.float32)
    return scaled
