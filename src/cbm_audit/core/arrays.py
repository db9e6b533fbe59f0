"""Arithmetic on arrays in which NaN is unknown."""

from typing import Any

import numpy as np

# A NumPy array, a SciPy CSR array, or anything with `.shape` whose row slices NumPy can convert (dask, Zarr).
Rows = Any


def unknown(*shape: int) -> np.ndarray:
    """A read-only array of NaN that takes no memory."""
    return np.broadcast_to(np.float32("nan"), shape)


def padded(values: np.ndarray, count: int) -> np.ndarray:
    """With the last axis extended to `count` by NaN."""
    missing = count - values.shape[-1]
    return np.concatenate([values, unknown(*values.shape[:-1], missing)], axis=-1) if missing else values


def is_binary(values: np.ndarray) -> np.ndarray:
    """For each column, whether it has known values and all of them are 0 or 1."""
    missing = np.isnan(values)
    return ((values == 0) | (values == 1) | missing).all(axis=0) & ~missing.all(axis=0)


def all_binary(values: np.ndarray) -> bool:
    """Whether every known value is 0 or 1."""
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def has_fractions(values: np.ndarray) -> bool:
    return bool((np.floor(values) < values).any())


def ratio(numerator: Any, denominator: Any) -> np.ndarray:
    """Division that gives NaN, undefined, where the denominator isn't positive."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.asarray(denominator) > 0, np.true_divide(numerator, denominator), np.nan)


def known_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Mean of the values that aren't NaN; NaN if there are none."""
    return ratio(np.nansum(values, axis=axis, dtype=np.float64), (~np.isnan(values)).sum(axis=axis))


def by_known_rows(labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the rows and columns of each set of concepts that are known on the same rows."""
    groups: dict[bytes, list[int]] = {}
    for column, known in enumerate(~np.isnan(labels.T)):
        groups.setdefault(np.packbits(known).tobytes(), []).append(column)
    return [(np.flatnonzero(~np.isnan(labels[:, columns[0]])), np.array(columns)) for columns in groups.values()]
