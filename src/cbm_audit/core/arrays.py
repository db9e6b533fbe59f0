"""Arithmetic on arrays in which NaN is unknown."""

from typing import Any

import numpy as np

# A NumPy array, a SciPy CSR array, or anything with `.shape` whose row slices NumPy can convert (dask, Zarr).
Rows = Any


def is_binary(values: np.ndarray) -> np.ndarray:
    """For each column, whether all its known values are 0 or 1."""
    return ((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)


def has_fractions(values: np.ndarray) -> bool:
    return bool((np.floor(values) < values).any())


def ratio(numerator: Any, denominator: Any) -> np.ndarray:
    """Division that gives NaN, undefined, where the denominator isn't positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(denominator) > 0, np.true_divide(numerator, denominator), np.nan)


def known_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Mean of the values that aren't NaN; NaN if there are none."""
    return ratio(np.nansum(values, axis=axis, dtype=np.float64), (~np.isnan(values)).sum(axis=axis))
