"""Finding the column of a table that names its rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.storage.csv_files import unescape

FEW_ROWS = 10  # up to here, a column's values may all differ by chance
_SAVETXT_NUMBER = re.compile(r"\d\.\d{18}e\+\d\d")
Columns = dict[str, np.ndarray]


def id_of(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(text, str):
        return "" if np.ndim(text) or pd.isna(text) else id_key(text)
    return id_key(float(text) if _SAVETXT_NUMBER.fullmatch(text) else unescape(text.strip()))


def checked_ids(raw: object, origin: str, lines: list[int] | None = None) -> list[str]:
    first: dict[str, str] = {}
    for row, value in enumerate(np.asarray(raw, dtype=object).tolist()):
        row_id = id_of(value)
        where = f"line {lines[row]}" if lines else f"row {row}"
        if not row_id:
            raise InputError(f"{origin}, {where}: has no id. Fill it in, or remove the row.")
        if row_id in first:
            raise InputError(
                f"{origin}, {where}: duplicate id {row_id!r}, also at {first[row_id]}. Keep one row an id. Only "
                "`truth` may have several raters, in a column named 'rater' or given with --rater-column."
            )
        first[row_id] = where
    return list(first)


def _distinct_ids(values: np.ndarray) -> set[str]:
    """Return a column's values as ids, or none if it holds labels, fractions or mostly repeats."""
    if values.dtype.kind == "b" or (values.dtype.kind == "f" and has_fractions(values[:100])):
        return set()
    first = [id_of(value) for value in values[:20]]
    if any(words.NUMBER.fullmatch(cell) and not cell.isdecimal() for cell in first):
        return set()
    distinct = pd.unique(values)
    if len(distinct) <= len(values) / 2 or (len(distinct) <= 4 and words.is_yes_no(values)):
        return set()
    return set(map(id_of, distinct)) - {""}


def _are_numbers(ids: set[str]) -> bool:
    return all(map(str.isdecimal, ids))


def _file_name(row_id: str) -> str:
    return row_id.rpartition("/")[2].casefold()


def _stem(row_id: str) -> str:
    name = _file_name(row_id)
    return name.rpartition(".")[0] if words.FILE_NAME.fullmatch(name) else name


def holds_fractions(values: np.ndarray) -> bool:
    """Whether a column holds scores, which a vocabulary may call 'id' or 'image' too."""
    distinct = pd.unique(values)
    if len(distinct) == len(values):
        return False
    numbers = [words.number(token) for token in words.tokens(distinct)[1]]
    return None not in numbers and has_fractions(np.array(numbers, dtype=float))


def counts_rows(values: np.ndarray) -> bool:
    """Whether the column is 0, 1, 2... or 1, 2, 3..., which says no more than position does."""
    start = id_of(values[0])
    return start in ("0", "1") and all(id_of(value) == str(row) for row, value in enumerate(values, int(start)))


def meets(values: np.ndarray, known: list[str] | None) -> bool:
    return not set(known or ()).isdisjoint(map(id_of, values))


def _matching(columns: Columns, known: list[str], origin: str, named: str | None) -> str | None:
    """Find the column with the most of the known ids; failing that, of their file names, and then of their stems."""
    exact = set(known)
    if named and ((own := set(map(id_of, columns[named]))) <= exact or exact <= own):
        return named
    found = {name: ids for name, values in columns.items() if (ids := _distinct_ids(values))}
    forms = [(form, set(map(form, known))) for form in (str, _file_name, _stem)]
    fits = {name: [len(set(map(form, ids)) & theirs) for form, theirs in forms] for name, ids in found.items()}
    # Counts and measurements meet a few numeric ids by chance, and a counter meets the numbers in file names.
    numeric = {name for name, ids in found.items() if _are_numbers(ids)}
    for name in numeric:
        rows = len(columns[name])
        is_plausible = rows > FEW_ROWS and len(found[name]) > 0.9 * rows and fits[name][0] > min(rows, len(known)) / 2
        if not is_plausible and not words.is_named_like_ids(name) and name != named:
            del fits[name]
    most = max(fits.values(), default=[])
    if not any(most):
        return None
    best = [name for name in fits if fits[name] == most]
    has_the_stems = named in fits.keys() - numeric and most[0] == 0 and fits[str(named)][-1] >= most[-1]
    if named in best or has_the_stems:
        return named
    if numeric.issuperset(best):
        best += [name for name in fits if name in numeric and name not in best and fits[name][0]]
    ids = found[best[0]]
    differ = any(list(map(id_of, columns[name])) != list(map(id_of, columns[best[0]])) for name in best[1:])
    is_partial = best[0] in numeric and not words.is_named_like_ids(best[0]) and not (ids <= exact or exact <= ids)
    if differ or is_partial:
        raise InputError(f"{origin}: the ids could be in {some(best)}. Name their column with --id-column.")
    return best[0]


def _likely(columns: Columns, has_header: bool) -> str | None:
    """Find the column that looks most like ids, where none is known to hold them."""
    likely = {}
    for position, (name, values) in enumerate(columns.items()):
        ids = _distinct_ids(values)
        if len(ids) < len(values) and not (ids and all(map(words.FILE_NAME.fullmatch, ids))):
            continue
        if all(map(words.FILE_NAME.fullmatch, ids)):
            likely[name] = 0
        elif words.is_named_like_ids(name):
            likely[name] = 1 + _are_numbers(ids)
        elif position == 0 and not has_header and not _are_numbers(ids):
            likely[name] = 1
        elif len(values) > FEW_ROWS and sum(words.number(cell) is None for cell in ids) > len(ids) / 2:
            likely[name] = 3
    return min(likely, key=likely.__getitem__, default=None)


def find_id_column(frame: Frame, settings: TableSettings, has_index: bool) -> str | None:
    """Find the id column: by the user's word, else by the ids that it will be joined to, else by name or looks."""
    columns = frame.columns
    by_key = {name_key(name): name for name in reversed(columns)}
    if settings.id_column and name_key(settings.id_column) in by_key:
        return by_key[name_key(settings.id_column)]
    usual = (by_key[name] for name in settings.id_names if name in by_key)
    named = next((name for name in usual if not holds_fractions(columns[name])), None)
    if len(columns) + len(frame.vectors) == 1:
        return named
    roles = {*words.CLASS_COLUMNS, *words.GROUP_COLUMNS, *words.PREDICTION_COLUMNS, name_key(settings.class_column)}
    others = {name: values for name, values in columns.items() if name == named or name_key(name) not in roles}
    if settings.ids and (matching := _matching(others, settings.ids, frame.origin, named)):
        return matching
    return named or (None if has_index else _likely(others, frame.has_names))
