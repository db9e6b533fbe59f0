"""Columns whose cells hold lists or records, as in Parquet files, JSON and pickles."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.cells import spellings
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.lists import chosen_values
from cbm_audit.inputs.tables.long import NOT_VISIBLE, not_visible_note

_SEQUENCES = (list, tuple, set, np.ndarray)
_WRITTEN_VECTOR = re.compile(
    r"[\[(]\s*[-\d.e+]+([,\s]+[-\d.e+]+){2,}\s*[\])]|\[[01.]+[, ]+[01.]+\]|[01]([ ;|][01])+|[01](, ?[01]){2,}"
)
_HOLDS_CONCEPTS = re.compile(r"label|attr|concept|score|logit|target", re.IGNORECASE)
_NAME_KEYS, _PRESENCE_KEYS = ("name", "concept", "attribute"), ("present", "is_present")
_MOST_CODES = 5  # different values in lists of labels


def _is_missing(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell))


def _objects(cells: list[Any]) -> np.ndarray:
    return np.fromiter(cells, dtype=object, count=len(cells))


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.ndarray):
        return _plain(cell.tolist())
    if isinstance(cell, dict):
        return {key: _plain(item) for key, item in cell.items()}
    return [_plain(item) for item in cell] if isinstance(cell, _SEQUENCES) else cell


def _as_vectors(values: np.ndarray) -> np.ndarray | None:
    """Stack a column to (rows, k), if every cell holds k numbers or is empty."""
    known = np.array([not _is_missing(cell) for cell in values])
    first = next((cell for cell in values if isinstance(cell, _SEQUENCES) and len(cell)), None)
    if first is None or any(isinstance(item, str) for item in first):
        return None
    try:
        stacked = np.array(list(values[known]), dtype=float)
    except (ValueError, TypeError):
        return None
    if stacked.ndim != 2:
        return None
    vectors = np.full((len(values), stacked.shape[1]), np.nan)
    vectors[known] = stacked
    return vectors


def _as_lists(values: np.ndarray) -> np.ndarray | None:
    """Return each cell's values as the text of a JSON list, or None if some cell holds anything else."""
    cells: list[str | None] = []
    for cell in values:
        if _is_missing(cell):
            cells.append(None)
        elif (listed := chosen_values(_plain(cell))) is None:
            return None
        else:
            cells.append(json.dumps(listed, ensure_ascii=False))
    return _objects(cells)


def _name_and_presence(entry: Any) -> tuple[str, Any] | None:
    if not isinstance(entry, dict):
        return None
    names, presence = ([entry[key] for key in keys if key in entry] for keys in (_NAME_KEYS, _PRESENCE_KEYS))
    return (names[0], presence[0]) if len(names) == len(presence) == 1 and isinstance(names[0], str) else None


def _as_records(values: np.ndarray) -> np.ndarray | None:
    """Turn cells such as [{"name": "red", "present": true}] into {"red": true}; None if any cell is otherwise."""
    cells: list[list[Any]] = []
    for cell in values:
        if not (_is_missing(cell) or isinstance(cell, _SEQUENCES)):
            return None
        cells.append([] if _is_missing(cell) else [_name_and_presence(entry) for entry in cell])
        if None in cells[-1]:
            return None
    spelt = spellings([name for pairs in cells for name, _ in pairs])
    records = [{spelt[name]: present for name, present in pairs} for pairs in cells]
    has_repeats = sum(map(len, records)) < sum(map(len, cells))
    return None if not spelt or None in spelt.values() or has_repeats else _objects(records)


def _fields(name: str, values: np.ndarray, taken: set[str]) -> dict[str, np.ndarray]:
    """Spread a column of records to a column for each field. Of an image, only its path is kept."""
    records = [cell if isinstance(cell, dict) else {} for cell in values]
    keys = list(dict.fromkeys(key for record in records for key in record))
    if "path" in keys and set(keys) <= {"path", "bytes"}:
        paths = [record.get("path") for record in records]
        return {name: _objects(paths)} if all(paths) else {}
    prefix = f"{name}." if any(name_key(key) in (*taken, *words.ID_COLUMNS) for key in keys) else ""
    return {f"{prefix}{key}": _objects([record.get(key) for record in records]) for key in keys}


def flattened(frame: Frame) -> Frame:
    """Return every column as plain cells or as vectors. What is neither is left out."""
    columns, vectors, left_out = {}, {}, dict(frame.left_out)
    pending = list(frame.columns.items())[::-1]
    taken = set(map(name_key, frame.columns))
    while pending:
        name, values = pending.pop()
        kinds = set(map(type, values)) if values.dtype.kind == "O" else set()
        has_records = any(issubclass(kind, dict) for kind in kinds)
        if bytes in kinds and any(isinstance(cell, bytes) and b"\0" in cell for cell in values[:20]):
            left_out[name] = "binary data"
        elif not has_records and not any(issubclass(kind, _SEQUENCES) for kind in kinds):
            columns[name] = values
        elif (found := _as_vectors(values)) is not None:
            vectors[name] = found
        elif (found := _as_lists(values)) is not None:
            columns[name] = found
        elif (found := _as_records(values)) is not None:
            pending.append((name, found))
        elif has_records and (fields := _fields(name, values, taken)):
            pending += list(fields.items())[::-1]
            taken |= set(map(name_key, fields))
        else:
            left_out[name] = "images or nested data"
    return replace(frame, columns=columns, vectors=vectors, left_out=left_out)


def with_written_vectors(frame: Frame) -> Frame:
    """Read the vectors that a text file writes as '[0, 1, 1]' or '0 1 1'. Every cell must have the same length."""
    vectors = {}
    for name, values in frame.columns.items():
        if values.dtype.kind != "O" or not any(_WRITTEN_VECTOR.fullmatch(str(cell).strip()) for cell in values[:20]):
            continue
        codes, tokens = words.tokens(values)
        cells = [
            None if token.casefold() in words.UNKNOWN else re.split(r"[,;|\s]+", token.strip("[]() "))
            for token in tokens
        ]
        numbers = [cell and [words.number(item) for item in cell] for cell in cells]
        is_plain = all(cell is None or None not in cell for cell in numbers)
        if is_plain and (found := _as_vectors(_objects(numbers))) is not None:
            vectors[name] = found[codes]
    columns = {name: values for name, values in frame.columns.items() if name not in vectors}
    return replace(frame, columns=columns, vectors=frame.vectors | vectors)


def with_vector_spread(frame: Frame) -> Frame:
    """Spread the one column of vectors to a column for each of their places, named from 0."""
    if len(frame.vectors) > 1:
        raise InputError(
            f"{frame.origin}: the columns {some(frame.vectors)} each hold a list of numbers. Keep one, and leave the "
            "others out with --ignore."
        )
    spread = {str(place): values for vectors in frame.vectors.values() for place, values in enumerate(vectors.T)}
    if not spread:
        return frame
    return replace(frame, columns=frame.columns | spread, vectors={}, has_names=bool(frame.columns))


def with_concepts_spread(frame: Frame, wanted: set[str], *, binary: bool) -> Frame:
    """Choose the concepts: either the named columns, or the places of one vector, which have no names."""
    if not frame.vectors:
        return frame
    frame = _with_certainty(frame)
    if any(name_key(name) in wanted for name in frame.columns):
        return frame.without(dict.fromkeys(frame.vectors, "a list of numbers, beside named concepts"))
    if any(words.is_yes_no(values) or words.has_fractions(values) for values in frame.columns.values()):
        others = [name for name in frame.vectors if not _HOLDS_CONCEPTS.search(name)]
        frame = frame.without(dict.fromkeys(others, "a list of numbers, beside named concepts"))
    if binary:
        measured = [name for name, values in frame.vectors.items() if len(pd.unique(values.ravel())) > _MOST_CODES]
        frame = frame.without(dict.fromkeys(measured, "a list of other numbers than labels"))
    if len(frame.vectors) == 1:
        (chosen,) = frame.vectors
        frame = frame.without(dict.fromkeys(frame.columns, f"beside the list of concepts in {chosen!r}"))
    return with_vector_spread(frame)


def _with_certainty(frame: Frame) -> Frame:
    """Apply the certainties in Koh et al.'s records. They don't apply to class-level labels, which are fewer."""
    labels, certainty = frame.vectors.get("attribute_label"), frame.vectors.get("attribute_certainty")
    if labels is None:
        return frame
    notes = frame.notes
    if certainty is not None and certainty.shape == labels.shape and (is_hidden := certainty == NOT_VISIBLE).any():
        labels = np.where(is_hidden, "NA", labels.astype(object))
        notes += (not_visible_note(frame.origin, "attribute_certainty", int(is_hidden.sum())),)
    frame = frame.without({name: "beside 'attribute_label'" for name in frame.vectors if name != "attribute_label"})
    return replace(frame, vectors={"attribute_label": labels}, notes=notes)
