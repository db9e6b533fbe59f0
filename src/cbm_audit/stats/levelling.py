"""The activations as the conditional test sees them. Nothing here sees a label, so the test stays exact."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cbm_audit.core.arrays import Rows
from cbm_audit.core.parallel import sum_rows, take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.stats.correlations import ROUNDING, first_row

_LEVELLED_AXES = 8
_AXIS_ROWS = 1024


def _moments(shift: np.ndarray, block: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, ...]:
    values = block[used] - shift
    return values.sum(axis=0), np.einsum("nd,nd->d", values, values)


def _strong_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes (d, r) above the level, and the share of each to remove to bring it down to that."""
    rows = rows - rows.mean(axis=0)
    wide = rows.shape[1] > len(rows)
    variances, vectors = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows) / len(rows))
    level = max(variances[-_LEVELLED_AXES:][0], 1)  # at least that of one feature
    variances, vectors = variances[variances > level], vectors[:, variances > level]
    axes = rows.T @ vectors / np.sqrt(variances * len(rows)) if wide else vectors
    return axes, 1 - np.sqrt(level / variances)


@dataclass(frozen=True)
class Levelling:
    mean: np.ndarray
    spread: np.ndarray
    axes: np.ndarray
    removed: np.ndarray

    @classmethod
    def of(cls, activations: Rows, used: np.ndarray, seed: int) -> "Levelling":
        shift = first_row(activations)
        mean, square = (total / max(used.sum(), 1) for total in sum_rows(partial(_moments, shift), activations, used))
        variance = square - mean**2
        spread = np.sqrt(np.where(variance > ROUNDING * square, variance, np.inf))
        plain = cls(shift + mean, spread, np.empty((len(mean), 0)), np.empty(0))
        if not used.any():
            return plain
        sample = take_rows(activations, at_most(np.flatnonzero(used), _AXIS_ROWS, generator("axes", seed)))
        axes, removed = _strong_axes(plain.level(plain.standardise(sample)))
        return replace(plain, axes=axes, removed=removed)

    def standardise(self, block: np.ndarray) -> np.ndarray:
        return (block - self.mean) / self.spread

    def level(self, rows: np.ndarray) -> np.ndarray:
        """Changes standardised rows in place, so that neither an outlier nor a few strong directions decide the test.

        Long rows are cut to the usual length. The strongest axes, such as colour, would drown a link to weaker ones.
        """
        usual = max(np.isfinite(self.spread).sum(), 1)
        rows *= np.sqrt(usual / np.maximum(np.einsum("nd,nd->n", rows, rows), usual))[:, None]
        rows -= (rows @ self.axes * self.removed) @ self.axes.T
        return rows
