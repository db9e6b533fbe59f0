"""Inputs as they were read, before they are joined. N rows, d features, K concepts."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.core.arrays import Rows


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
