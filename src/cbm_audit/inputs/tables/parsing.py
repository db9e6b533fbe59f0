"""Lines of equal width, cut into columns by pandas."""

import io
import re
import warnings
from itertools import islice

import numpy as np
import pandas as pd

from cbm_audit.inputs.tables.header import LOOKED_AT, split_line

LARGE_CELLS = 200_000  # from here on, pandas converts the columns that plainly hold numbers
_EMPTY = ["", "NA", "nan", "NaN"]


class _Lines(io.BufferedIOBase):
    """A stream that hands pandas a few lines at a time, which saves two copies of the whole file."""

    def __init__(self, lines: list[str]) -> None:
        self.remaining = iter(lines)

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        return "\n".join([*islice(self.remaining, 50), ""]).encode()

    def read(self, size: int | None = -1, /) -> bytes:
        return self.read1()


def parse_lines(lines: list[str], width: int, delimiter: str, as_text: bool) -> tuple[list[np.ndarray], str]:
    """Return the columns, and the decimal mark of those that aren't text."""
    if width == 1:
        return [np.array([(split_line(line, delimiter) or [""])[0] for line in lines], dtype=object)], "."
    is_large = len(lines) * width >= LARGE_CELLS
    numeric, decimal = _plain_numbers(lines, delimiter) if is_large and not as_text else (set(), ".")
    has_quotes = any('"' in line for line in lines)

    def read(numeric: set[int]) -> list[np.ndarray]:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            table = pd.read_csv(
                _Lines(lines),
                sep=delimiter,
                header=None,
                names=range(width),
                usecols=range(width),
                index_col=False,
                dtype={column: object for column in range(width) if column not in numeric},
                na_values={column: _EMPTY for column in numeric},
                keep_default_na=False,
                decimal=decimal,
                skipinitialspace=has_quotes,
                skip_blank_lines=False,
            )
        return [column.to_numpy() for _, column in table.items()]

    columns = read(numeric)
    untidy = {i for i, column in enumerate(columns) if i in numeric and column.dtype.kind not in "iuf"}
    return read(numeric - untidy) if untidy else columns, decimal


def _plain_numbers(lines: list[str], delimiter: str) -> tuple[set[int], str]:
    """Find the columns of fractions or labels, and their decimal mark. Others stay text, so that the id 007 isn't 7."""
    columns = list(zip(*(split_line(line, delimiter) for line in lines[:LOOKED_AT]), strict=False))
    has_commas = delimiter != "," and any(re.fullmatch(r"-?0,\d+", cell) for column in columns for cell in column)
    decimal = "," if has_commas else "."
    plain = re.compile(rf"-?\d+[{decimal}]\d+([eE][-+]?\d+)?|-?[01]|{'|'.join(_EMPTY)}")
    return {i for i, column in enumerate(columns) if i and all(map(plain.fullmatch, column))}, decimal
