"""A model's units, held so that a few columns at a time can be read. N rows, U units."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cbm_audit.core.errors import InputError
from cbm_audit.core.parallel import row_blocks
from cbm_audit.data.given import Labels
from cbm_audit.evidence.sampling import MAX_CELLS
from cbm_audit.inputs.readers import read_rows

_BLOCK_CELLS = 2**22
_SPARSE_BELOW = 0.25  # the share of values that aren't zero


def in_blocks(items: np.ndarray, size: int) -> Iterator[np.ndarray]:
    size = max(size, 1)
    return (items[start : start + size] for start in range(0, len(items), size))


def _read(table: Labels) -> np.ndarray | sparse.csc_array:
    """Scores that were left on disk, or that a model computes, are held sparse if they are mostly zeros."""
    if not table.is_unread:
        return table.values
    if sparse.issparse(table.values):
        values = sparse.csc_array(table.values, dtype=np.result_type(table.values.dtype, np.float32))
        values.sum_duplicates()
        return values
    rows, count = table.values.shape

    def block(part: slice) -> np.ndarray:
        return read_rows(table, np.arange(part.start, part.stop), "scores").values

    parts = row_blocks(table.values)
    if (block(parts[0]) != 0).mean() < _SPARSE_BELOW:
        return sparse.vstack([sparse.csr_array(block(part)) for part in parts]).tocsc()
    if rows * count > MAX_CELLS:
        raise InputError(
            f"{table.origin}: has {rows:,} rows of {count:,} dense units, and the limit is {MAX_CELLS:,} values. "
            "Give fewer rows or units."
        )
    values = np.empty((rows, count), dtype=np.float32)
    for part in parts:
        values[part] = block(part)
    return values


@dataclass(frozen=True, eq=False)
class Units:
    values: np.ndarray | sparse.csc_array  # (N, U) in the order of the input; NaN is unknown
    given_names: list[str] | None

    @classmethod
    def of(cls, table: Labels) -> "Units":
        return cls(_read(table), table.names)

    def __len__(self) -> int:
        return self.values.shape[1]

    @cached_property
    def labels(self) -> list[str] | list[int]:
        """What each unit goes by: its column's name or, unless those tell the units apart, its number from 0."""
        names = self.given_names
        return names if names and len(set(names)) == len(names) else list(range(len(self)))

    def columns(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Dense, so ask for few units."""
        if isinstance(self.values, np.ndarray):
            return self.values[np.ix_(rows, units)]
        return self.values[:, units].toarray()[rows]

    def blocks(self) -> Iterator[np.ndarray]:
        """The units' numbers, as many at a time as may be made dense."""
        return in_blocks(np.arange(len(self)), _BLOCK_CELLS // self.values.shape[0])

    def _stored(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """Its rows and their values, without the zeros that a sparse matrix leaves out."""
        if isinstance(self.values, np.ndarray):
            return np.arange(len(self.values)), np.ascontiguousarray(self.values[:, unit])
        part = slice(*self.values.indptr[unit : unit + 2])
        return self.values.indices[part], self.values.data[part]

    def describe(self, top: int) -> "Activity":
        count = self.values.shape[0]
        is_dead, shares, top_rows = np.zeros(len(self), dtype=bool), np.zeros(len(self)), []
        for unit in range(len(self)):
            rows, values = self._stored(unit)
            left_out = 0 if len(rows) < count else np.nan
            lowest, highest = np.fmin.reduce(values, initial=left_out), np.fmax.reduce(values, initial=left_out)
            is_dead[unit] = not lowest < highest
            known = count - np.isnan(values).sum()
            shares[unit] = (np.abs(values) > 0).sum() / known if known else np.nan
            above = np.flatnonzero(values > np.fmax(lowest, left_out))
            if len(above) > top:
                above = above[np.argpartition(-values[above], top)[:top]]
            top_rows.append(rows[above[np.argsort(-values[above], kind="stable")]])
        return Activity(is_dead, shares, top_rows)


@dataclass(frozen=True)
class Activity:
    """Over every row of the input."""

    is_dead: np.ndarray  # (U,) the value never changes
    active_share: np.ndarray  # (U,) of the rows on which it isn't zero
    top_rows: list[np.ndarray]  # each unit's, highest first
