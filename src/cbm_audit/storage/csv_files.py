"""The CSV files that we write. Text in them stays text in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from cbm_audit.storage.atomic import write_text

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def escape(cell: object) -> object:
    """Put an apostrophe before text that starts like a formula, so that a spreadsheet doesn't run it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def csv_text(table: pd.DataFrame) -> str:
    """Return the table as CSV, with undefined values left empty."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype(object).map(escape)
    return safe.rename(columns=escape).to_csv(index=False, lineterminator="\n", float_format="%.8g")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    write_text(path, csv_text(table))


def read_own_csv(path: Path, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read back what `write_csv` wrote. Columns named in `text` stay text even if they look like numbers."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(text, object), keep_default_na=False, na_values=[""], low_memory=False
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda cell: unescape(cell) if isinstance(cell, str) else cell)
    return table.rename(columns=unescape)
