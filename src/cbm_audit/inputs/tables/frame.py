"""A table as named columns, from wherever it came."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words

THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
LONG = "long table"


@dataclass(frozen=True)
class Frame:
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
    form: str = "table"
    id_column: str | None = None
    vectors: dict[str, np.ndarray] = field(default_factory=dict)  # (rows, k), of columns with k numbers in each cell
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why it isn't among `columns`

    def place(self, row: int, column: str) -> str:
        if self.form == LONG and self.ids:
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
        )

    def without(self, reasons: dict[str, str]) -> "Frame":
        """With those columns left out, each for its reason."""
        return replace(
            self,
            columns={name: values for name, values in self.columns.items() if name not in reasons},
            vectors={name: values for name, values in self.vectors.items() if name not in reasons},
            left_out=self.left_out | reasons,
        )

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those in numbers such as 0,5, where they can't be separating thousands."""
        marks = set()
        for values in self.columns.values():
            if values.dtype.kind == "f":
                marks.add(self.decimal)
            elif values.dtype.kind == "O":
                plain = (t for t in words.tokens(values)[1] if words.NUMBER.fullmatch(t) and not THOUSANDS.fullmatch(t))
                marks |= set("".join(plain)) & {".", ","}
        return marks
