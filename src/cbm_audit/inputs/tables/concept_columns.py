"""Which columns of a table are concepts, and which are names, counters, free text or measurements."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Labels
from cbm_audit.inputs.label_values import refuse, value_problems, with_minus_one_as_absent
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.cells import NOT_CONCEPTS, Frame, numbers, refuse_ids, texts
from cbm_audit.inputs.tables.ids import FEW_ROWS, counts_rows
from cbm_audit.inputs.tables.settings import TableSettings

MAX_CATEGORIES = 100
_FEWEST_GROUPS = 10
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}([ t].*)?")
_ODD_NUMBER = re.compile(r"\(?[-+]?\d[\d.,'\s]*\)?-?")  # such as 1,234.5 or (3): to be corrected, not left out
_SEPARATORS = re.compile(r"\s*[;|,]\s*")


class NoConceptsError(InputError):
    """The table is sound, but none of its columns is a concept."""


def _serves_otherwise(name: str, values: np.ndarray, settings: TableSettings) -> bool:
    key = name_key(name)
    if settings.class_column is not None and key == name_key(settings.class_column):
        return True
    is_taken = any(column.name and name_key(column.name) == key for column in settings.taken)
    return is_taken and settings.role_of(name, texts(values)) is not None


def _holds_groups(values: np.ndarray) -> bool:
    """Many names or whole numbers. With few values, or fractions, a column named 'group' is a concept."""
    distinct = set(words.tokens(values)[1])
    parsed = [number for number in map(words.number, distinct) if number is not None and np.isfinite(number)]
    return len(distinct) > _FEWEST_GROUPS and all(number.is_integer() for number in parsed)


def _why_text_is_no_concept(name: str, values: np.ndarray) -> str | None:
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
    plain = {word for word in plain if not _ODD_NUMBER.fullmatch(word)}
    if not plain or len(plain) < 0.2 * len(distinct):  # a few words among numbers are slips
        return None
    if plain == distinct and distinct <= words.SPLITS.keys():
        return "the split"
    if words.is_named_like_ids(name) or all(map(words.FILE_NAME.fullmatch, distinct)):
        return "names"
    are_sentences = is_sparse and len(distinct) == known and any(len(word.split()) > 3 for word in distinct)
    if len(distinct) > MAX_CATEGORIES or len(distinct) > 0.9 * known > FEW_ROWS or are_sentences:
        return "names or free text"
    return None


def _why_numbers_are_no_concept(frame: Frame, name: str, column: np.ndarray, binary: bool) -> str | None:
    if not binary and has_fractions(column[:20]):
        return None
    known = column[~np.isnan(column)]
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


def _is_categorical(values: np.ndarray) -> bool:
    """Words make categories. A word among numbers, or among both yes and no, is a slip."""
    if values.dtype.kind in "biuf":
        return False
    distinct = words.known_words(values)
    are_decimals = any(_ODD_NUMBER.fullmatch(word) and re.search(r"\d[.,]\d", word) for word in distinct)
    if are_decimals or any(map(words.NUMBER.fullmatch, distinct)) or (distinct & words.YES and distinct & words.NO):
        return False
    return any(words.number(word) is None for word in distinct)


def _refuse_lists(frame: Frame, name: str) -> None:
    values = frame.columns[name]
    if values.dtype.kind != "O":
        return
    codes, tokens = words.tokens(values)
    for code, token in enumerate(tokens):
        parts = token.split() if re.fullmatch(r"\d\d?( +\d\d?)+", token) else _SEPARATORS.split(token)
        if len(parts) > 1 and not words.NUMBER.fullmatch(token) and all(part in tokens[:-1] for part in parts):
            raise InputError(
                f"{frame.place(int(np.argmax(codes == code)), name)}: {token[:80]!r} lists several values. Give each "
                "value a column of 1 and 0, or leave the column out with --ignore."
            )


def _note(frame: Frame, left_out: dict[str, str]) -> list[str]:
    listed = ", ".join(f"{name!r} ({why})" for name, why in left_out.items())
    return [*frame.notes, *([f"These columns of {frame.origin} weren't read as concepts: {listed}."] if listed else [])]


def _odd_counts(concepts: dict[str, np.ndarray], wanted: list[str] | None) -> list[str]:
    """Columns of whole numbers such as ages, where most columns are labels or probabilities and the rest are those."""
    large = [name for name, column in concepts.items() if np.fmax.reduce(column) > 1]
    if len(large) > len(concepts) / 2:
        return []
    for name in large:
        known = concepts[name][~np.isnan(concepts[name])]
        if (known % 1 != 0).any() or len(np.unique(known)) <= FEW_ROWS or np.median(known) <= FEW_ROWS:
            return []
    return [name for name in large if name_key(name) not in map(name_key, wanted or [])]


def labels_from_frame(frame: Frame, settings: TableSettings, binary: bool, wanted: list[str] | None = None) -> Labels:
    """`wanted` are names known to be concepts. Without names, every column counts, or later ones would shift."""
    concepts: list[tuple[str, np.ndarray]] = []
    categorical, left_out, problems = {}, {}, []
    for name, values in frame.columns.items():
        if name_key(name) in NOT_CONCEPTS or _serves_otherwise(name, values, settings):
            if words.is_yes_no(values) and name_key(name) != name_key(settings.class_column):
                left_out[name] = "the class, split or group; if it is a concept, rename it"
            continue
        if name_key(name) == "group" and _holds_groups(values):
            left_out[name] = "the group; if it is a concept, rename it"
            continue
        try:
            if frame.has_names and (why := _why_text_is_no_concept(name, values)):
                left_out[name] = why
                continue
            _refuse_lists(frame, name)
            if _is_categorical(values):
                categorical[name_key(name)] = pd.notna(column := texts(values))
                concepts += _one_concept_a_value(frame, name, column)
                continue
            column = numbers(frame, name)
            why = _why_numbers_are_no_concept(frame, name, column, binary)
        except InputError as error:
            problems.append(str(error))
            continue
        if why and frame.has_names and name_key(name) not in map(name_key, wanted or []):
            left_out[name] = why
        else:
            concepts.append((name, column))
    if frame.has_names and not binary:
        left_out |= dict.fromkeys(_odd_counts(dict(concepts), wanted), "measurements")
        concepts = [(name, column) for name, column in concepts if name not in left_out]
    if not concepts:
        refuse(problems, frame.origin)
        found = f" It has {some(f'{name} ({why})' for name, why in left_out.items())}." if left_out else ""
        raise NoConceptsError(
            f"{frame.origin}: has no column of concept labels.{found} Give one a concept, with 1 and 0."
        )
    labels = with_minus_one_as_absent(replace(_labels(frame, concepts, left_out), categorical=categorical))
    refuse(problems + value_problems(labels, frame.place, "truth" if binary else "labels"), frame.origin)
    return labels


def _one_concept_a_value(frame: Frame, name: str, column: np.ndarray) -> list[tuple[str, np.ndarray]]:
    known = pd.notna(column)
    categories = sorted(set(column[known]), key=name_key)
    if len(categories) > MAX_CATEGORIES:
        raise InputError(f"{frame.origin}: the column {name!r} has {len(categories)} different values. Remove it.")
    return [(f"{name}={value}", np.where(known, column == value, np.nan)) for value in categories]


def _labels(frame: Frame, concepts: list[tuple[str, np.ndarray]], left_out: dict[str, str]) -> Labels:
    names = [frame.repeated.get(name, name) for name, _ in concepts]
    has_names = names != [str(position) for position in range(len(names))]
    values = np.array([column for _, column in concepts]).T
    return Labels(
        values, frame.ids, names if has_names else None, frame.origin, frame.ids_are_index, notes=_note(frame, left_out)
    )


def scores_from_frame(frame: Frame, settings: TableSettings, kind: str = "scores") -> Labels:
    """Every column as numbers, but for names, counters, and the classes, split, groups and predictions."""
    scores, left_out, problems = [], {}, []
    for name, values in frame.columns.items():
        if name_key(name) in (*NOT_CONCEPTS, "group", "prediction") or _serves_otherwise(name, values, settings):
            continue
        try:
            why = _why_text_is_no_concept(name, values) or ("words" if _is_categorical(values) else None)
            if not (why and frame.has_names):
                column = numbers(frame, name)
                why = _why_numbers_are_no_concept(frame, name, column, binary=False)
        except InputError as error:
            problems.append(str(error))
            continue
        if why and frame.has_names:
            left_out[name] = why
        else:
            scores.append((name, column))
    if not scores:
        refuse(problems, frame.origin)
        raise InputError(f"{frame.origin}: has no column of scores. Give one a concept.")
    labels = _labels(frame, scores, left_out)
    refuse(problems + value_problems(labels, frame.place, kind), frame.origin)
    return labels
