"""The one way in for users' data, whether a path, an array or a DataFrame."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from cbm_audit.core.arrays import Rows, has_fractions
from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import name_key
from cbm_audit.core.parallel import map_rows, take_rows
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.inputs import arrays, detections
from cbm_audit.inputs.label_values import refuse, value_problems, with_minus_one_as_absent
from cbm_audit.inputs.tables import cells, words
from cbm_audit.inputs.tables.cells import Frame
from cbm_audit.inputs.tables.concept_columns import labels_from_frame, scores_from_frame
from cbm_audit.inputs.tables.ids import FEW_ROWS, checked_ids, counts_rows
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.storage.store import is_store, open_store

MAX_FEATURES = 200_000
MAX_CONCEPTS = 50_000
_NAME_KEYS = ("names", "concepts", "concept_names")
_ID_KEYS = ("ids", "id", "image_ids", "paths", "filenames")


def as_path(source: object) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return path


def _as_frame(
    source: Any,
    role: str,
    settings: TableSettings | None,
    id_columns: tuple[str, ...] = words.ID_COLUMNS,
    *,
    repeats: bool = False,
) -> Frame | None:
    if isinstance(source, Frame):
        return source
    if isinstance(source, pd.Series | pd.DataFrame):
        return cells.frame_from_pandas(pd.DataFrame(source), role, id_columns, repeats=repeats, settings=settings)
    if (path := as_path(source)) and not arrays.is_array_file(path):
        return cells.frame_from_file(path, id_columns, repeats=repeats, settings=settings)
    return None


def _as_array(source: Any, role: str, keys: tuple[str, ...]) -> tuple[Rows, list[str] | None, Any, str]:
    """The values, their ids, their column names and what to call them in messages."""
    path = as_path(source)
    origin = str(path or role)
    if path and is_store(path):
        store = open_store(path)
        return store.values, checked_ids(store.ids, origin), store.details.get("concepts"), origin
    found = arrays.read_arrays(path) if path else {"": source}
    if isinstance(source, dict):
        found = {str(name): item for name, item in source.items()}
    if not found.keys() & {*keys, *_ID_KEYS, *_NAME_KEYS}:
        found = arrays.stacked_by_id(found) or found
    ids = next((found.pop(key) for key in _ID_KEYS if key in found), None)
    names = next((found.pop(key) for key in _NAME_KEYS if key in found), None)
    key = next((key for key in keys if key in found), next(iter(found)) if len(found) == 1 else None)
    if key is None:
        raise InputError(f"{origin}: holds the arrays {some(found) or '(none)'}. Name the one to use {keys[0]!r}.")
    values = found[key]
    with reading(origin, "an array", "Give a rectangular array, one row a sample."):
        if isinstance(values, zarr.Array):
            arrays.refuse_missing_chunks(values, origin)
        elif hasattr(values, "dask"):
            values = values.compute_chunk_sizes() if np.isnan(values.shape).any() else values
        elif hasattr(values, "detach"):
            values = values.detach().cpu().float().numpy()
        elif hasattr(values, "toarray"):
            values = values.toarray()
        elif isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        elif not isinstance(values, np.ndarray):
            values = np.asarray(values)
        if ids is not None:
            ids = checked_ids(ids[:], origin)
            if (len(ids),) != tuple(values.shape[:1]):
                raise InputError(f"{origin}: has {len(ids)} ids for the shape {values.shape}. Give one id a row.")
        return values, ids, None if names is None else [_text(name) for name in names[:]], origin


def _text(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _check_matrix(values: Rows, origin: str, limit: int, what: str) -> None:
    if len(values.shape) != 2 or 0 in values.shape:
        fix = " Pool or flatten each sample's feature map first." if len(values.shape) > 2 else ""
        raise InputError(f"{origin}: has the shape {values.shape}, not (samples, {what}).{fix}")
    if values.shape[1] > limit:
        raise InputError(f"{origin}: has {values.shape[1]:,} {what}; the limit is {limit:,}. Are samples in rows?")


def _finite_rows(block: np.ndarray) -> np.ndarray:
    return np.isfinite(block).all(axis=1)


def as_activations(source: Any, role: str = "activations", settings: TableSettings | None = None) -> Activations:
    if isinstance(source, Activations):
        return source
    space, lines = None, None
    if frame := _as_frame(source, role, settings):
        if reserved := frame.find(cells.NOT_CONCEPTS):
            raise InputError(
                f"{frame.origin}: the column {reserved!r} isn't an activation. Leave it out with --ignore."
            )
        values: Rows = np.column_stack([cells.numbers(frame, name) for name in frame.columns])
        if (values != np.round(values)).any():  # among whole numbers, ids can't be told from features
            for name, column in zip(frame.columns, values.T, strict=True):
                cells.refuse_ids(frame, name, column)
        ids, origin, lines = frame.ids, frame.origin, frame.lines
    else:
        values, ids, _, origin = _as_array(source, role, ("activations", "features", "values", "embeddings"))
        if (path := as_path(source)) and is_store(path):
            space = open_store(path).details.get("space")
    _check_matrix(values, origin, MAX_FEATURES, "features")
    if getattr(values, "dtype", np.dtype(float)).kind not in "biuf":
        raise InputError(f"{origin}: holds {values.dtype}, not real numbers. Convert it to float32.")
    with reading(origin, "an array"):
        bad = np.flatnonzero(~map_rows(_finite_rows, values))
    if len(bad):
        where = (f"line {lines[bad[0]]}" if lines else f"row {bad[0]}") + (f" (id {ids[bad[0]]!r})" if ids else "")
        raise InputError(
            f"{origin}, {where}: holds NaN or infinity, as do {len(bad) - 1} other rows. Compute them again or drop "
            "them."
        )
    features = [name_key(name) for name in frame.columns] if frame and frame.has_names else None
    return Activations(values, ids, space, origin, bool(frame and frame.ids_are_index), features)


def as_labels(
    source: Any,
    role: str,
    *,
    binary: bool = False,
    concepts: list[str] | None = None,
    settings: TableSettings | None = None,
) -> Labels:
    """`binary` asks for 0, 1 or unknown. `concepts` are names from other inputs, which a detector's folder needs."""
    path, frame = as_path(source), None
    if isinstance(source, Labels):
        labels = source
    elif path and path.is_dir() and detections.annotation_files(path):
        labels = detections.read_annotations(path, concepts)
    elif frame := _as_frame(source, role, settings):
        labels = labels_from_frame(frame, settings or TableSettings(), binary, concepts)
    else:
        labels = _labels_from_array(source, role, settings=None if binary else settings)
    _check_matrix(labels.values, labels.origin, MAX_CONCEPTS, "concepts")
    if (
        labels.names is not None
        and not len(set(map(name_key, labels.names))) == len(labels.names) == labels.values.shape[1]
    ):
        raise InputError(f"{labels.origin}: needs a different name for each of its {labels.values.shape[1]} columns.")
    if frame is None and not labels.is_unread:
        labels = with_minus_one_as_absent(labels)
        refuse(value_problems(labels, None, "truth" if binary else "labels"), labels.origin)
    return labels


def _labels_from_array(source: Any, role: str, key: str = "labels", settings: TableSettings | None = None) -> Labels:
    values, ids, names, origin = _as_array(source, role, (role, key, "values"))
    if settings and len(values.shape) == 2 and np.prod(values.shape) > settings.unread_above:
        return Labels(values, ids, names, origin, is_unread=True)
    values = _as_floats(values, origin)
    return Labels(values[:, None] if values.ndim == 1 else values, ids, names, origin)


def _as_floats(values: Rows, origin: str) -> np.ndarray:
    with reading(origin, "numbers", "Give 0, 1 and NaN, or scores."):
        values = np.asarray(values[:])
        return values.astype(np.float64 if values.dtype.itemsize > 4 else np.float32, copy=False)


def read_rows(table: Labels, rows: np.ndarray, kind: str) -> Labels:
    """Those rows of a table that may be unread, without ids. `kind` is as for `value_problems`."""
    if not table.is_unread:
        categorical = {column: known[rows] for column, known in table.categorical.items()}
        return replace(table, values=table.values[rows], ids=None, categorical=categorical)
    part = replace(table, values=_as_floats(take_rows(table.values, rows), table.origin), ids=None, is_unread=False)
    part = with_minus_one_as_absent(part) if kind == "labels" and len(rows) else part
    refuse(
        value_problems(part, lambda row, name: f"{part.origin}, row {rows[row]}, column {name!r}", kind), part.origin
    )
    return part


def open_scores(source: Any, settings: TableSettings) -> tuple[Frame | Labels, TableSettings]:
    """Something for `as_scores`, and settings with its rows, before it is known which columns serve otherwise."""
    if frame := _as_frame(source, "scores", settings, repeats=True):
        return frame, settings.for_rows(frame.ids, frame.rows)
    scores = as_scores(source, settings=settings)
    return scores, settings.for_rows(scores.ids, scores.values.shape[0])


def as_scores(source: Any, role: str = "scores", settings: TableSettings | None = None) -> Labels:
    """A model's outputs: any finite numbers, NaN where unknown. Columns may share a name."""
    if isinstance(source, Labels):
        return source
    frame = _as_frame(source, role, settings, repeats=True)
    settings = settings or TableSettings()
    scores = scores_from_frame(frame, settings) if frame else _labels_from_array(source, role, settings=settings)
    _check_matrix(scores.values, scores.origin, MAX_CONCEPTS, "concepts")
    if scores.names is not None and len(scores.names) != scores.values.shape[1]:
        raise InputError(f"{scores.origin}: needs a name for each of its {scores.values.shape[1]} columns.")
    if frame is None and not scores.is_unread:
        refuse(value_problems(scores, None, "scores"), scores.origin)
    return scores


def _column_of(frame: Frame, role: str, names: tuple[str, ...]) -> Column:
    columns = list(frame.columns)
    if len(columns) > 1 and frame.rows > FEW_ROWS:
        columns = [name for name in columns if not counts_rows(frame.columns[name])]
    name = frame.find(names) or (columns[0] if len(columns) == 1 else None)
    if name is None:
        fix = f"Name the one to use {names[0]!r}" + ", or choose it with --class-column" * (role == "classes")
        raise InputError(f"{frame.origin}: has the columns {some(frame.columns)}. {fix}.")
    if frame.ids is None:
        for other in (other for other in columns if other != name):
            cells.refuse_ids(frame, other, pd.to_numeric(frame.columns[other], errors="coerce").astype(float))
    return Column(cells.texts(frame.columns[name]), frame.ids, frame.origin, frame.ids_are_index, name, frame.notes)


def _as_column(source: Any, role: str, names: tuple[str, ...], settings: TableSettings | None) -> Column:
    if isinstance(source, Column):
        return source
    if frame := _as_frame(source, role, settings):
        return _column_of(frame, role, names)
    values, ids, _, origin = _as_array(source, role, (role, *names, "labels"))
    if len(values.shape) == 0 or tuple(values.shape[1:]) not in ((), (1,)):
        raise InputError(f"{origin}: has the shape {values.shape}. Give one value a sample.")
    values = np.asarray(values[:]).ravel()
    return Column(cells.texts(values.astype(str if values.dtype.kind == "S" else object)), ids, origin)


def as_classes(source: Any, settings: TableSettings | None = None) -> Column:
    chosen = settings.class_column if settings else None
    return _as_column(source, "classes", (name_key(chosen),) if chosen else words.CLASS_COLUMNS, settings)


def as_groups(source: Any, role: str = "groups", settings: TableSettings | None = None) -> Column:
    return _as_column(source, role, words.GROUP_COLUMNS, settings)


def as_classes_or_logits(source: Any, role: str, settings: TableSettings | None = None) -> Column | Labels:
    """One class a row; or numbers with a column a class, or a single column of fractions for a binary task."""
    if frame := _as_frame(source, role, settings):
        is_one_column = frame.find(words.PREDICTION_COLUMNS) or len(frame.columns) == 1
    else:
        is_one_column = tuple(_as_array(source, role, (role, "logits"))[0].shape[1:]) in ((), (1,))
    if not is_one_column:
        if frame:
            return scores_from_frame(frame, settings or TableSettings(), "logits")
        return _labels_from_array(source, role, "logits")
    column = _as_column(frame or source, role, words.PREDICTION_COLUMNS, settings)
    parsed = [np.nan if value is None else words.number(value) for value in column.values]
    if None not in parsed and has_fractions(numbers := np.array(parsed, dtype=float)):
        return Labels(numbers[:, None], column.ids, None, column.origin, column.ids_are_index)
    return column


def as_split(source: Any, settings: TableSettings | None = None) -> Column:
    """Values are "train", "test" or None. Validation rows count as test rows."""
    return split_parts(as_split_codes(source, settings), settings)


def as_split_codes(source: Any, settings: TableSettings | None = None) -> Column:
    """The split as the file writes it."""
    return _as_column(source, "split", words.SPLIT_COLUMNS, settings)


def split_parts(column: Column, settings: TableSettings | None) -> Column:
    meanings = words.SPLITS | dict(settings.split_codes if settings else {})
    distinct = {value: meanings.get(name_key(value)) for value in set(column.values) - {None}}
    if unclear := sorted(value for value, meaning in distinct.items() if meaning is None):
        raise InputError(
            f"{column.origin}: {some(unclear)} doesn't say which rows are which. Write 'train' or 'test', or give each "
            "code's meaning with --split-code CODE=train and --split-code CODE=test (split_codes in Python or a study)."
        )
    return replace(column, values=np.array([distinct.get(value) for value in column.values], dtype=object))


def as_class_concepts(source: Any, settings: TableSettings | None = None) -> Labels:
    """The oracle's table: a row a class, a column a concept. Its ids, and those in `settings`, are class names."""
    settings = settings or TableSettings()
    settings = replace(settings, id_column=settings.class_column, taken=())
    frame = _as_frame(source, "class_concepts", settings, ("class", "label", *words.ID_COLUMNS))
    return as_labels(frame or source, "class_concepts", binary=True)


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(name.removeprefix("-").isdecimal() for name in names)


def class_codes(classes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Sorted class names (numbers in numeric order), and each row's position among them; -1 is unknown."""
    distinct = set(classes) - {None}
    names = sorted(distinct, key=int) if are_whole_numbers(distinct) else sorted(distinct)
    position = {name: index for index, name in enumerate(names)}
    return names, np.array([position.get(name, -1) for name in classes], dtype=int)
