"""The one way in for users' data, whether a path, an array or a DataFrame."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.types import Activations, Column, Labels, Rows, name_key
from cbm_audit.io import annotations, arrays, cells
from cbm_audit.io.cells import Frame
from cbm_audit.io.store import is_store, open_store
from cbm_audit.io.tables import ID_COLUMNS

MAX_FEATURES = 200_000
MAX_CONCEPTS = 50_000
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "test")
_SLIP_SHARE = 0.02
_SMALLEST_CODE = 9  # 9, 99 and -999 stand for "unknown"; 2 and 3 may be counts
_NAME_KEYS = ("names", "concepts", "concept_names")


def as_path(source: object) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return path


def _as_frame(
    source: Any, role: str, id_columns: tuple[str, ...] = ID_COLUMNS, *, repeats: bool = False
) -> Frame | None:
    if isinstance(source, Frame):
        return source
    if isinstance(source, pd.Series | pd.DataFrame):
        return cells.frame_from_pandas(pd.DataFrame(source), role, id_columns, repeats=repeats)
    path = as_path(source)
    return cells.frame_from_file(path, id_columns, repeats=repeats) if path and not arrays.is_array_file(path) else None


def _as_array(source: Any, role: str, keys: tuple[str, ...]) -> tuple[Rows, list[str] | None, Any, str]:
    """The values, their ids, their column names and what to call them in messages."""
    path = as_path(source)
    origin = str(path or role)
    if path and is_store(path):
        store = open_store(path)
        return store.values, cells.checked_ids(store.ids, origin), store.details.get("concepts"), origin
    found = arrays.read_arrays(path) if path else {"": source}
    ids = found.pop("ids", None)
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
            ids = cells.checked_ids(ids[:], origin)
            if (len(ids),) != tuple(values.shape[:1]):
                raise InputError(f"{origin}: has {len(ids)} ids for the shape {values.shape}. Give one id a row.")
        return values, ids, None if names is None else [str(name) for name in names[:]], origin


def _check_matrix(values: Rows, origin: str, limit: int, what: str) -> None:
    if len(values.shape) != 2 or 0 in values.shape:
        fix = " Pool or flatten each sample's feature map first." if len(values.shape) > 2 else ""
        raise InputError(f"{origin}: has the shape {values.shape}, not (samples, {what}).{fix}")
    if values.shape[1] > limit:
        raise InputError(f"{origin}: has {values.shape[1]:,} {what}; the limit is {limit:,}. Are samples in rows?")


def _finite_rows(block: np.ndarray) -> np.ndarray:
    return np.isfinite(block).all(axis=1)


def as_activations(source: Any, role: str = "activations") -> Activations:
    if isinstance(source, Activations):
        return source
    space, lines = None, None
    if frame := _as_frame(source, role):
        if reserved := frame.find(cells.NOT_CONCEPTS):
            raise InputError(f"{frame.origin}: the column {reserved!r} isn't an activation. Remove it.")
        values: Rows = np.column_stack([cells.numbers(frame, name) for name in frame.columns])
        if (values != np.round(values)).any():  # among whole numbers, ids can't be told from features
            for name, column in zip(frame.columns, values.T, strict=True):
                cells.refuse_ids(frame, name, column)
        ids, origin, lines = frame.ids, frame.origin, frame.lines
    else:
        values, ids, _, origin = _as_array(source, role, ("activations", "features", "values"))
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


def as_labels(source: Any, role: str, *, binary: bool = False, concepts: list[str] | None = None) -> Labels:
    """`binary` asks for 0, 1 or unknown. `concepts` names the columns of a detector's annotation folder."""
    path, frame = as_path(source), None
    if isinstance(source, Labels):
        labels = source
    elif path and path.is_dir() and annotations.annotation_files(path):
        labels = annotations.read_annotations(path, concepts)
    elif frame := _as_frame(source, role):
        labels = cells.labels_from_frame(frame)
    else:
        labels = _labels_from_array(source, role)
    _check_matrix(labels.values, labels.origin, MAX_CONCEPTS, "concepts")
    if labels.names is not None and len(set(map(name_key, labels.names))) != labels.values.shape[1]:
        raise InputError(f"{labels.origin}: needs a different name for each of its {labels.values.shape[1]} columns.")
    _check_label_values(labels, frame, binary)
    return labels


def _labels_from_array(source: Any, role: str, key: str = "labels") -> Labels:
    values, ids, names, origin = _as_array(source, role, (role, key, "values"))
    with reading(origin, "numbers", "Give 0, 1 and NaN, or scores."):
        values = np.asarray(values[:])
        values = values.astype(np.float64 if values.dtype.itemsize > 4 else np.float32, copy=False)
    return Labels(values[:, None] if values.ndim == 1 else values, ids, names, origin)


def as_scores(source: Any, role: str = "scores") -> Labels:
    """A model's outputs: any finite numbers, NaN where unknown. Columns may share a name."""
    frame = _as_frame(source, role, repeats=True)
    scores = cells.scores_from_frame(frame) if frame else _labels_from_array(source, role)
    _check_matrix(scores.values, scores.origin, MAX_CONCEPTS, "concepts")
    if scores.names is not None and len(scores.names) != scores.values.shape[1]:
        raise InputError(f"{scores.origin}: needs a name for each of its {scores.values.shape[1]} columns.")
    for row, column in np.argwhere(np.isinf(scores.values))[:1]:
        raise InputError(f"{scores.origin}, row {row}, column {column}: is not finite. Correct it.")
    return scores


def _refuse_slips(labels: Labels, frame: Frame | None, plain: np.ndarray) -> None:
    """A stray 99 or -999 among labels of 0 and 1 would turn the whole column into scores."""
    values = labels.values
    known, stray = (~np.isnan(values)).sum(axis=0), (~plain).sum(axis=0)
    has_both = (values == 0).any(axis=0) & (values == 1).any(axis=0)
    for column in np.flatnonzero(has_both & (stray > 0)):
        rows = np.flatnonzero(~plain[:, column])
        odd = values[rows, column]
        are_few_and_outside = len(rows) <= max(1, _SLIP_SHARE * known[column]) and ((odd < 0) | (odd > 1)).all()
        are_a_code = (np.abs(odd) >= _SMALLEST_CODE).all() and len(np.unique(odd)) <= 2
        if are_few_and_outside or are_a_code:
            raise InputError(
                f"{_place(labels, frame, rows[0], int(column))}: {odd[0]:g} stands among labels of 0 and 1. Correct "
                "it, or leave the cell empty (NaN in arrays) if it means unknown."
            )


def _place(labels: Labels, frame: Frame | None, row: int, column: int) -> str:
    name = labels.names[column] if labels.names else str(column)
    return frame.place(row, name) if frame else f"{labels.origin}, row {row}, column {name!r}"


def _check_label_values(labels: Labels, frame: Frame | None, binary: bool) -> None:
    values = labels.values
    plain = (values == 0) | (values == 1) | np.isnan(values)
    minus_one = (values == -1) & (plain | (values == -1)).all(axis=0)
    problems = [
        (minus_one, "may mean absent or unknown. Write 0 for absent, and leave unknown cells empty (NaN in arrays)"),
        (np.isinf(values), "is not finite. Correct it"),
        (~plain & binary, "is not a true label. Write 1 or 0, yes or no, or leave the cell empty if it is unknown"),
    ]
    for found, cause in problems:
        if found.any():
            row, column = np.argwhere(found)[0]
            raise InputError(f"{_place(labels, frame, row, column)}: {values[row, column]:g} {cause}.")
    _refuse_slips(labels, frame, plain)


def _as_column(source: Any, role: str, names: tuple[str, ...]) -> Column:
    if isinstance(source, Column):
        return source
    if frame := _as_frame(source, role):
        name = frame.find(names) or (next(iter(frame.columns)) if len(frame.columns) == 1 else None)
        if name is None:
            raise InputError(
                f"{frame.origin}: has the columns {some(frame.columns)}. Name the one to use {names[0]!r}."
            )
        return Column(cells.texts(frame.columns[name]), frame.ids, frame.origin, frame.ids_are_index)
    values, ids, _, origin = _as_array(source, role, (role, *names, "labels"))
    if len(values.shape) == 0 or tuple(values.shape[1:]) not in ((), (1,)):
        raise InputError(f"{origin}: has the shape {values.shape}. Give one value a sample.")
    values = np.asarray(values[:]).ravel()
    return Column(cells.texts(values.astype(str if values.dtype.kind == "S" else object)), ids, origin)


def as_classes(source: Any) -> Column:
    return _as_column(source, "classes", cells.CLASS_COLUMNS)


def as_groups(source: Any, role: str = "groups") -> Column:
    return _as_column(source, role, cells.GROUP_COLUMNS)


def as_classes_or_logits(source: Any, role: str) -> Column | Labels:
    """One class a row; or numbers with a column a class, or a single column of fractions for a binary task."""
    if frame := _as_frame(source, role):
        is_one_column = frame.find(cells.PREDICTION_COLUMNS) or len(frame.columns) == 1
    else:
        is_one_column = tuple(_as_array(source, role, (role, "logits"))[0].shape[1:]) in ((), (1,))
    if not is_one_column:
        return cells.scores_from_frame(frame) if frame else _labels_from_array(source, role, "logits")
    column = _as_column(source, role, cells.PREDICTION_COLUMNS)
    numbers = pd.to_numeric(pd.Series(column.values), errors="coerce").to_numpy(float)
    if (np.isnan(numbers) == pd.isna(column.values)).all() and (numbers % 1 > 0).any():
        return Labels(numbers[:, None], column.ids, None, column.origin, column.ids_are_index)
    return column


def as_split(source: Any) -> Column:
    """Values are "train", "test" or None. Validation rows count as test rows."""
    column = _as_column(source, "split", ("split",))
    distinct = {value: _SPLITS.get(name_key(value)) for value in set(column.values) - {None}}
    if unclear := sorted(value for value, meaning in distinct.items() if meaning is None):
        raise InputError(f"{column.origin}: {some(unclear)} doesn't say which rows are which. Write 'train' or 'test'.")
    values = np.array([distinct.get(value) for value in column.values], dtype=object)
    return Column(values, column.ids, column.origin, column.ids_are_index)


def as_class_concepts(source: Any) -> Labels:
    """The oracle's table: a row a class, a column a concept. Its ids are class names."""
    frame = _as_frame(source, "class_concepts", ("class", "label", *ID_COLUMNS))
    return as_labels(cells.labels_from_frame(frame) if frame else source, "class_concepts", binary=True)


def are_whole_numbers(names: Iterable[str]) -> bool:
    return all(name.removeprefix("-").isdecimal() for name in names)


def class_codes(classes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Sorted class names (numbers in numeric order), and each row's position among them; -1 is unknown."""
    distinct = set(classes) - {None}
    names = sorted(distinct, key=int) if are_whole_numbers(distinct) else sorted(distinct)
    position = {name: index for index, name in enumerate(names)}
    return names, np.array([position.get(name, -1) for name in classes], dtype=int)
