"""The classes, split and groups that a table of labels holds. They are used unless another source gives them."""

import shlex
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.core.errors import some
from cbm_audit.core.groups import with_their_groups
from cbm_audit.data.given import Column, Labels, Reading
from cbm_audit.data.samples import Samples
from cbm_audit.inputs.columns import COLUMN_READERS
from cbm_audit.inputs.joins import RowJoin
from cbm_audit.inputs.tables.cells import texts


def own_columns(
    tables: list[Labels], named: Collection[str], join: RowJoin, fitted: np.ndarray | None
) -> dict[str, Column]:
    """Return the tables' columns for the roles that weren't `named`, in the order of the joined rows.

    A fit gives the positions of its labelled rows as `fitted`. A split that would leave it none of them isn't used.
    """
    found = {}
    for role in (role for role in COLUMN_READERS if role not in named):
        offered = [table.own_columns[role] for table in tables if role in table.own_columns]
        if not offered:
            continue
        join.notes += [note for column in offered for note in column.notes]
        column = replace(offered[0], values=_agreed([join.column(column) for column in offered]))
        if len(set(column.values) - {None}) < (2 if role == "classes" else 1):
            continue
        if role == "split" and fitted is not None and "train" not in column.values[fitted]:
            join.notes.append(f"No training row of {column.origin} has a label, so the fit doesn't use its split.")
            continue
        found[role] = column
    if found and fitted is not None:  # a fit has no report to say so
        used = ", ".join(f"the {role} from {column.name!r}" for role, column in found.items())
        origins = some(dict.fromkeys(column.origin for column in found.values()))
        join.notes.append(f"The fit takes {used} in {origins}. To leave a column out, name it with --ignore.")
    return found


def _agreed(columns: list[np.ndarray]) -> np.ndarray:
    """Merge the raters' (N,) columns. A row on which they differ is unknown."""
    if len(columns) == 1:
        return columns[0]
    values = texts(np.concatenate(columns)).reshape(len(columns), -1)
    is_known = pd.notna(values)
    first = values[is_known.argmax(axis=0), np.arange(values.shape[1])]
    return np.where((is_known & (values != first)).any(axis=0), np.array(None), first)


def with_rows_outside_split(samples: Samples, split: Column, fitted: np.ndarray | None) -> tuple[Samples, list[str]]:
    """Settle the rows to which a table's own split gives no side, and say so. They never judge.

    A fit still learns from those without a true label, as it would without a split, unless their group has a test row.
    """
    option = f"give another split with --split, or leave this one out with --ignore {shlex.quote(str(split.name))}"
    outside = ~samples.is_train & ~samples.is_test
    if fitted is not None:
        outside[fitted] = False
        may_train = outside & ~with_their_groups(samples.groups, samples.is_test)
        return replace(samples, is_train=samples.is_train | may_train), []
    if not samples.is_test.any():
        note = f"The split in {split.origin} has no test row, so its labels judge nothing. To use them, {option}."
    else:
        note = f"{outside.sum():,} rows are neither training nor test rows in {split.origin}. To use them, {option}."
    return samples, [note] if outside.any() or not samples.is_test.any() else []


def reading_with_roles(table: Labels, used: Collection[str]) -> Reading | None:
    """Return a table's reading, which names the columns whose roles were `used` and no longer calls them left out."""
    if table.reading is None:
        return None
    roles = {role: str(column.name) for role, column in table.own_columns.items() if role in used}
    left_out = {name: why for name, why in table.reading.left_out.items() if name not in roles.values()}
    return replace(table.reading, layout=replace(table.reading.layout, roles=roles), left_out=left_out)
