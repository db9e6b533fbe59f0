"""A table as named columns, from wherever it came."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Layout
from cbm_audit.inputs.tables import words

THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
MAX_CELLS = 100_000_000


@dataclass(frozen=True)
class Frame:
    """A parsed table. Applying its layout takes out the ids, and leaves one row for each sample."""

    columns: dict[str, np.ndarray]  # without a header, named by their place in the file, from 0
    rows: int
    origin: str
    ids: list[str] | None = None
    ids_are_index: bool = False
    lines: list[int] | None = None
    has_names: bool = True
    repeated: dict[str, str] = field(default_factory=dict)  # key in `columns` -> a name that an earlier column has
    decimal: str = "."  # the mark that the columns of floats were written with
    notes: tuple[str, ...] = ()
    layout: Layout = field(default_factory=Layout)
    is_arranged: bool = False  # the layout has been applied
    headings: tuple[str, ...] = ()  # the names of all columns, even of those that were taken out
    indexes: tuple[np.ndarray, ...] = ()  # the leading columns that have no name
    is_blank: np.ndarray | None = None  # (rows,) in a file, whether the row has no value at all
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # (rows, k), of columns with k numbers in each cell
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why it isn't among `columns`

    @classmethod
    def of(cls, named: list[tuple[str, np.ndarray]], rows: int, origin: str, **known: Any) -> "Frame":
        """Make a frame of named columns. A name that comes again gets a key of its own."""
        columns: dict[str, np.ndarray] = {}
        repeated = {}
        for position, (name, values) in enumerate(named, 1):
            key = f"{name} (column {position})" if name in columns else name
            columns[key] = values
            if key != name:
                repeated[key] = name
        return cls(columns, rows, origin, repeated=repeated, **known)

    def place(self, row: int, column: str) -> str:
        if self.layout.long_columns and self.ids:
            return f"{self.origin}, id {self.ids[row]!r}, concept {column!r}"
        return f"{self.origin}, {self.line(row)}, column {column!r}"

    def line(self, row: int) -> str:
        return f"line {self.lines[row]}" if self.lines else f"row {row}"

    def find(self, names: tuple[str, ...]) -> str | None:
        by_key = {name_key(name): name for name in self.columns}
        return next((by_key[name] for name in names if name in by_key), None)

    def only(self, rows: np.ndarray) -> "Frame":
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            vectors={name: values[rows] for name, values in self.vectors.items()},
            rows=len(rows),
            ids=self.ids and [self.ids[row] for row in rows],
            lines=self.lines and [self.lines[row] for row in rows],
            indexes=tuple(index[rows] for index in self.indexes),
            is_blank=None if self.is_blank is None else self.is_blank[rows],
        )

    def without_blank_rows(self) -> "Frame":
        return self if self.is_blank is None or not self.is_blank.any() else self.only(np.flatnonzero(~self.is_blank))

    def refuse_repeats(self) -> None:
        counts = Counter(map(name_key, filter(None, self.headings)))
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"{self.origin}: the column {some(repeated)} appears twice. Rename or remove one.")

    def without(self, reasons: dict[str, str]) -> "Frame":
        """Return the frame with those columns left out, each for its reason."""
        return replace(
            self,
            columns={name: values for name, values in self.columns.items() if name not in reasons},
            vectors={name: values for name, values in self.vectors.items() if name not in reasons},
            left_out=self.left_out | reasons,
        )

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks of numbers such as 0,5, where they can't be separating thousands."""
        marks = set()
        for values in self.columns.values():
            if values.dtype.kind == "f":
                marks.add(self.decimal)
            elif values.dtype.kind == "O":
                plain = (t for t in words.tokens(values)[1] if words.NUMBER.fullmatch(t) and not THOUSANDS.fullmatch(t))
                marks |= set("".join(plain)) & {".", ","}
        return marks
