"""Users' inputs with one value a row: classes, groups, sites and the split."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Column
from cbm_audit.inputs.sources import opened
from cbm_audit.inputs.tables import cells, words
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import FEW_ROWS, counts_rows
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.inputs.tables.unknown_words import words_for_unknown

MAX_SITES = 100
SPLIT_FIX = (
    "Write 'train' or 'test', or give each code's meaning with --split-code CODE=train and --split-code CODE=test "
    "(split_codes in Python or a study)."
)


def column_of(frame: Frame, role: str, names: tuple[str, ...]) -> Column:
    columns = list(frame.columns)
    if len(columns) > 1 and frame.rows > FEW_ROWS:
        columns = [name for name in columns if not counts_rows(frame.columns[name])]
    name = frame.find(names) or (columns[0] if len(columns) == 1 else None)
    if name is None:
        fix = f"Name the one to use {names[0]!r}"
        if role == "classes":
            fix += ", or choose it with --class-column"
        raise InputError(f"{frame.origin}: has the columns {some([*frame.columns, *frame.vectors])}. {fix}.")
    if frame.ids is None:
        for other in (other for other in columns if other != name):
            cells.refuse_ids(frame, other, pd.to_numeric(frame.columns[other], errors="coerce").astype(float))
    values = cells.texts(frame.columns[name])
    return Column(values, frame.ids, frame.origin, frame.ids_are_index, name, frame.notes, headings=frame.headings)


def as_column(source: Any, role: str, names: tuple[str, ...], settings: TableSettings | None) -> Column:
    if isinstance(source, Column):
        return source
    given = opened(source, role, (role, *names, "labels"), settings)
    if isinstance(given, Frame):
        return column_of(given, role, names)
    values = given.values
    if len(values.shape) == 0 or tuple(values.shape[1:]) not in ((), (1,)):
        raise InputError(f"{given.origin}: has the shape {values.shape}. Give one value a sample.")
    values = (values.toarray() if sparse.issparse(values) else np.asarray(values[:])).ravel()
    return Column(cells.texts(values.astype(str if values.dtype.kind == "S" else object)), given.ids, given.origin)


def as_classes(source: Any, settings: TableSettings | None = None) -> Column:
    """Read each row's class. 'not available' and its like are unknown, but one word such as 'unknown' is a class."""
    chosen = settings.class_column if settings else None
    column = as_column(source, "classes", (name_key(chosen),) if chosen else words.CLASS_COLUMNS, settings)
    unknown = {name for name in words_for_unknown(list(set(column.values) - {None})) if not name.isalpha()}
    if not unknown:
        return column
    note = f"In {column.origin}, the class {some(sorted(unknown))} was read as unknown."
    values = np.array([None if name in unknown else name for name in column.values], dtype=object)
    return replace(column, values=values, notes=(*column.notes, note))


def as_groups(source: Any, role: str = "groups", settings: TableSettings | None = None) -> Column:
    return as_column(source, role, words.GROUP_COLUMNS, settings)


def as_sites(source: Any, settings: TableSettings | None = None) -> Column:
    return as_column(source, "by", words.SITE_COLUMNS, settings)


def site_names(sites: Column) -> np.ndarray:
    """Return each row's site. The rows that have none are a site of their own."""
    count = len(set(sites.values) - {None})
    if not 2 <= count <= MAX_SITES:
        raise InputError(
            f"{sites.origin}: has {count:,} different sites or subgroups. Give from 2 to {MAX_SITES}: put a "
            "measurement such as age into ranges, and give patients as groups."
        )
    return np.where(pd.isna(sites.values), "(none)", sites.values)


def as_split(source: Any, settings: TableSettings | None = None) -> Column:
    """Read each row's side: "train", "test" or None. Validation rows count as test rows."""
    return split_parts(as_split_codes(source, settings), settings)


def as_split_codes(source: Any, settings: TableSettings | None = None) -> Column:
    """Read the split as the file writes it."""
    return as_column(source, "split", words.SPLIT_COLUMNS, settings)


def split_parts(column: Column, settings: TableSettings | None) -> Column:
    """Turn a split's codes into sides, and refuse a code that doesn't say which it means."""
    sides, unclear = split_sides(column, settings)
    if unclear:
        raise InputError(f"{column.origin}: {some(unclear)} doesn't say which rows are which. {SPLIT_FIX}")
    return sides


def split_sides(column: Column, settings: TableSettings | None) -> tuple[Column, list[str]]:
    """Return the column as "train", "test" and None, and the codes whose meaning isn't known."""
    meanings = words.SPLITS | dict(settings.split_codes if settings else {})
    distinct = {value: meanings.get(name_key(value)) for value in set(column.values) - {None}}
    sides = np.array([distinct.get(value) for value in column.values], dtype=object)
    return replace(column, values=sides), sorted(value for value, meaning in distinct.items() if meaning is None)


COLUMN_READERS: dict[str, Callable[..., Column]] = {"classes": as_classes, "groups": as_groups, "split": as_split_codes}


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(name.removeprefix("-").isdecimal() for name in names)


def class_codes(classes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Return the sorted class names (numbers in numeric order), and each row's position among them; -1 is unknown."""
    distinct = set(classes) - {None}
    names = sorted(distinct, key=int) if are_whole_numbers(distinct) else sorted(distinct)
    position = {name: index for index, name in enumerate(names)}
    return names, np.array([position.get(name, -1) for name in classes], dtype=int)
