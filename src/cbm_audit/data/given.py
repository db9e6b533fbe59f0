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
    features: list[str] | None = None  # the names of a table's columns of features
    headings: tuple[str, ...] = ()  # the names of all its columns


@dataclass(frozen=True)
class ConceptCounts:
    """How many rows of one column were read in each way. A column holds either labels or scores."""

    name: str
    present: int
    absent: int
    scored: int
    unknown: int


@dataclass(frozen=True)
class Layout:
    """How a table or array is arranged: which columns say what a row is about."""

    form: str = "table"  # or another, such as "long table" or "sparse matrix"
    id_column: str | None = None  # None if the rows have no ids
    long_columns: tuple[str, ...] = ()  # a long table's columns of the concept and, if it has one, the value
    rater: str | None = None  # whose rows these are, in a table of several raters
    roles: dict[str, str] = field(default_factory=dict)  # "classes", "split" or "groups" -> the column that gave them


@dataclass(frozen=True)
class Reading:
    """How a table of labels or scores was read, before it was joined to anything."""

    origin: str
    layout: Layout
    rows: int
    columns: int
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
    grades: np.ndarray | None = None  # (N, K) of ordinal and continuous concepts, whose `values` only mark them known
    own_columns: dict[str, "Column"] = field(default_factory=dict)  # the table's "classes", "split" and "groups"
    headings: tuple[str, ...] = ()  # the names of all the table's columns

    @property
    def as_given(self) -> np.ndarray:
        """(N, K) values, with the grades in their columns."""
        return self.values if self.grades is None else np.where(np.isnan(self.grades), self.values, self.grades)


@dataclass(frozen=True)
class Column:
    """One value a row, such as a class; None is unknown."""

    values: np.ndarray  # (N,) objects
    ids: list[str] | None = None
    origin: str = "column"
    ids_are_index: bool = False
    name: str | None = None  # its heading, if it comes from a table
    notes: tuple[str, ...] = ()
    logits: Labels | None = None  # that predicted classes came from
    unnamed_outputs: int | None = None  # the values number so many columns of logits from 0, and name no class
    headings: tuple[str, ...] = ()  # the names of all the table's columns
