"""Why a column is no concept: it holds names, counters, free text or measurements, or has another role."""

import re

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.cells import refuse_ids, texts
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import FEW_ROWS, counts_rows
from cbm_audit.inputs.tables.settings import TableSettings

MAX_CATEGORIES = 100
MANY_TEXTS = "names or free text"
_THE_SPLIT = "the split"
_FEWEST_GROUPS = 10
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ t].*)?")
ODD_NUMBER = re.compile(r"\(?[-+]?\d[\d.,'\s]*\)?-?")  # such as 1,234.5 or (3): to be corrected, not left out


def serves_otherwise(name: str, values: np.ndarray, settings: TableSettings) -> bool:
    """Whether another input took this column. Another table's column of the same name may hold something else."""
    key = name_key(name)
    if settings.class_column is not None and key == name_key(settings.class_column):
        return True
    same_name = (column for column in settings.taken if column.name and name_key(column.name) == key)
    return any(_agree(column.values, texts(values)) for column in same_name)


def _agree(taken: np.ndarray, values: np.ndarray) -> bool:
    """Whether two columns agree wherever the taken one is known, since its reader may know more words for unknown."""
    known = pd.notna(taken)
    return len(taken) == len(values) and np.array_equal(taken[known], values[known])


def holds_split(name: str, values: np.ndarray, settings: TableSettings) -> bool:
    """Whether a column such as 'partition' holds only words or codes for a split. One of 1 and 0 is a concept."""
    if name_key(name) not in words.SPLIT_COLUMNS or words.is_yes_no(values):
        return False
    distinct = set(map(name_key, set(texts(values)) - {None}))
    return bool(distinct) and distinct <= {*words.SPLITS, *settings.split_codes}


def own_columns(frame: Frame, left_out: dict[str, str], settings: TableSettings, wanted: set[str]) -> dict[str, str]:
    """Find a table's columns of classes, split and groups, among those that were left out of its concepts.

    `wanted` has the name keys of other inputs' concepts, which are never taken.
    """
    spare = [name for name in frame.columns if name in left_out and name_key(name) not in wanted]
    by_key = {name_key(name): name for name in spare if not words.has_fractions(frame.columns[name])}
    class_names = (name_key(settings.class_column),) if settings.class_column else words.ALWAYS_CLASSES
    classes = next((by_key.pop(key) for key in class_names if key in by_key), None)
    splits = [name for name in by_key.values() if holds_split(name, frame.columns[name], settings)]
    splits = splits or [name for name in by_key.values() if left_out[name] == _THE_SPLIT]
    split = by_key.get("split") or (splits[0] if len(splits) == 1 else None)
    groups = by_key["group"] if "group" in by_key and holds_groups(frame.columns[by_key["group"]]) else None
    return {role: name for role, name in {"classes": classes, "split": split, "groups": groups}.items() if name}


def holds_groups(values: np.ndarray) -> bool:
    """Whether a column has many names or whole numbers. Any other column named 'group' is a concept."""
    distinct = set(words.tokens(values)[1])
    parsed = [number for number in map(words.number, distinct) if number is not None and np.isfinite(number)]
    return len(distinct) > _FEWEST_GROUPS and all(number.is_integer() for number in parsed)


def why_text_is_no_concept(name: str, values: np.ndarray) -> str | None:
    if values.dtype.kind in "Mm":
        return "dates"
    if values.dtype.kind in "biuf":
        return None
    codes, tokens = words.tokens(values)
    distinct = {token.casefold() for token in tokens} - words.UNKNOWN
    plain = {word for word in distinct if words.number(word) is None}
    known = np.array([token.casefold() not in words.UNKNOWN for token in tokens])[codes].sum()
    is_sparse = known < len(values) / 2
    if name_key(name) in _REMARKS and (plain or not distinct):
        return "free text"
    if plain and all(map(_DATE.fullmatch, distinct)):
        return "dates"
    plain = {word for word in plain if not ODD_NUMBER.fullmatch(word)}
    if not plain or len(plain) < 0.2 * len(distinct):  # a few words among numbers are slips
        return None
    if plain == distinct and distinct <= words.SPLITS.keys():
        return _THE_SPLIT
    if words.is_named_like_ids(name) or all(map(words.FILE_NAME.fullmatch, distinct)):
        return "names"
    are_sentences = is_sparse and len(distinct) == known and any(len(word.split()) > 3 for word in distinct)
    if len(distinct) > MAX_CATEGORIES or len(distinct) > 0.9 * known > FEW_ROWS or are_sentences:
        return MANY_TEXTS
    return None


def why_numbers_are_no_concept(
    frame: Frame, name: str, column: np.ndarray, binary: bool, are_ranks: bool
) -> str | None:
    if (not binary and has_fractions(column[:20])) or (are_ranks and not _is_named_otherwise(name)):
        return None
    known = column[~np.isnan(column)]
    if words.is_named_like_a_counter(name) and not has_fractions(known) and not (known <= 1).all():
        return "a counter"
    others = known[(known != 0) & (np.abs(known) != 1)]
    distinct = len(np.unique(others))
    if not distinct or np.isinf(others).any():
        return None
    are_whole = bool((others % 1 == 0).all())
    if frame.rows > FEW_ROWS and counts_rows(column):
        return "a counter"
    if frame.ids is None:
        refuse_ids(frame, name, column)
    if are_whole and (
        words.is_named_like_ids(name) or (len(np.unique(known)) == frame.rows > np.ptp(known) > FEW_ROWS)
    ):
        return "names"
    # Labels with slips, codes such as 0, 1, 2, and probabilities are for the user to settle.
    is_coded = distinct <= 2 and len(others) < len(known)
    if binary and not is_coded and len(others) > len(known) / 10 and np.abs(others).max() > 1:
        return "measurements"
    return None


def odd_counts(concepts: dict[str, np.ndarray], wanted: set[str]) -> list[str]:
    """Find the columns of whole numbers, such as ages, in a table that otherwise holds labels or probabilities."""
    large = [name for name, column in concepts.items() if np.fmax.reduce(column) > 1]
    if len(large) > len(concepts) / 2:
        return []
    for name in large:
        known = concepts[name][~np.isnan(concepts[name])]
        if (known % 1 != 0).any() or len(np.unique(known)) <= FEW_ROWS or np.median(known) <= FEW_ROWS:
            return []
    return [name for name in large if name_key(name) not in wanted]


def _is_named_otherwise(name: str) -> bool:
    roles = (*words.CLASS_COLUMNS, *words.GROUP_COLUMNS, *words.PREDICTION_COLUMNS, *words.SPLIT_COLUMNS)
    return words.is_named_like_ids(name) or words.is_named_like_a_counter(name) or name_key(name) in roles


def _holds_ranks(values: np.ndarray) -> bool:
    """Whether a column holds mostly different whole numbers, or halves where ties share a rank."""
    first = [words.number(token) for token in words.tokens(values[:100])[1]]
    if None in first or any(number is not None and (number < 0 or number % 0.5 > 0) for number in first):
        return False
    return len(first) > max(FEW_ROWS, min(len(values), 100) / 2)


def is_table_of_ranks(frame: Frame) -> bool:
    """Whether every column of numbers could hold ranks. One that does among other scores looks like ids."""
    count = 0
    for name, values in frame.columns.items():
        if _is_named_otherwise(name) or words.number(words.tokens(values[:1])[1][0]) is None:
            continue
        if not _holds_ranks(values):
            return False
        count += 1
    return count > 1 or (count == 1 and (frame.ids is not None or len(frame.columns) == 1))
