"""The types that carry data between layers. N samples, d features, K concepts."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# A NumPy array, or anything with `.shape` whose row slices NumPy can convert (dask, Zarr, a store's rows).
Rows = Any


def name_key(name: object) -> str:
    """Names match whatever their letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def id_key(row_id: object) -> str:
    """Ids match whichever system wrote them. Letter case counts, as it does in file names."""
    text = unicodedata.normalize("NFC", str(row_id)).strip().replace("\\", "/").removeprefix("./")
    whole = text.removesuffix(".0")
    return whole if whole.isdecimal() else text


@dataclass(frozen=True)
class Activations:
    values: Rows  # (N, d)
    ids: list[str] | None = None
    space: str | None = None  # digest of weights, layer, pooling and preprocessing
    origin: str = "activations"
    ids_are_index: bool = False
    features: list[str] | None = None  # a table's column names


@dataclass(frozen=True)
class Labels:
    """Binary labels, probabilities or scores; NaN is unknown."""

    values: np.ndarray  # (N, K)
    ids: list[str] | None = None
    names: list[str] | None = None
    origin: str = "labels"
    ids_are_index: bool = False  # the ids are a pandas index, so whole numbers may be row numbers
    categorical: dict[str, np.ndarray] = field(default_factory=dict)  # column -> (N,) whether its value is known
    notes: list[str] = field(default_factory=list)  # what the reader left out
    is_unread: bool = False  # `values` are Rows that are too many to read, and haven't been checked


@dataclass(frozen=True)
class Column:
    """One value a row, such as a class; None is unknown."""

    values: np.ndarray  # (N,) objects
    ids: list[str] | None = None
    origin: str = "column"
    ids_are_index: bool = False
    name: str | None = None  # its heading, if it comes from a table
    notes: tuple[str, ...] = ()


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
