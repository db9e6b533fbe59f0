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
class ConceptCounts:
    """How many rows of one column were read in each way. A column holds either labels or scores."""

    name: str
    present: int
    absent: int
    scored: int
    unknown: int


@dataclass(frozen=True)
class Reading:
    """How a table of labels or scores was read, before it was joined to anything."""

    origin: str
    form: str  # such as "table", "long table" or "sparse matrix"
    rows: int
    columns: int
    id_column: str | None  # None if the rows have no ids
    concepts: tuple[ConceptCounts, ...] | None  # None if the values were left unread
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why it is no concept
    lists: dict[str, str] = field(default_factory=dict)  # column whose cells list values -> what joins them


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
    is_unread: bool = False  # `values` are Rows that are too many to read, or sparse, and haven't been checked
    reading: Reading | None = None
    label_codes: dict[str, str] = field(default_factory=dict)  # to apply to unread values, once they are read


@dataclass(frozen=True)
class Column:
    """One value a row, such as a class; None is unknown."""

    values: np.ndarray  # (N,) objects
    ids: list[str] | None = None
    origin: str = "column"
    ids_are_index: bool = False
    name: str | None = None  # its heading, if it comes from a table
    notes: tuple[str, ...] = ()
    unnamed_outputs: int | None = None  # the values number so many columns of logits from 0, and name no class
