"""From the checks' typed rows to the columns of concepts.csv."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from cbm_audit.stats.intervals import Estimate

# A field with this metadata serves the verdicts, and is no column. A column's name is kept for ever.
INTERNAL = {"column": False}
_DTYPES: dict[object, object] = {bool | None: "boolean", str | None: object}


def as_columns(rows: Sequence[Any]) -> dict[str, pd.Series]:
    """An Estimate gives three columns: its field's name, and that with `_low` and `_high`."""
    columns = {}
    for field in fields(rows[0]) if rows else ():
        if field.metadata == INTERNAL:
            continue
        values = [getattr(row, field.name) for row in rows]
        if field.type is Estimate:
            for end, part in zip(("", "_low", "_high"), zip(*values, strict=True), strict=True):
                columns[field.name + end] = pd.Series(part)
        else:
            columns[field.name] = pd.Series(values, dtype=_DTYPES.get(field.type))
    return columns
