"""Users' activations, labels and scores, whether a path, an array or a DataFrame."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from cbm_audit.core.arrays import Rows, has_fractions
from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import name_key
from cbm_audit.core.parallel import map_rows, take_rows
from cbm_audit.data.given import Activations, Column, Labels, Layout, Reading
from cbm_audit.inputs import detections
from cbm_audit.inputs.columns import COLUMN_READERS, SPLIT_FIX, as_column, split_sides
from cbm_audit.inputs.grades import with_grades_apart
from cbm_audit.inputs.label_values import LABEL_KINDS, Place, checked, with_codes_read
from cbm_audit.inputs.reading import concept_counts
from cbm_audit.inputs.sources import Array, opened, parsed
from cbm_audit.inputs.sources import as_path as as_path
from cbm_audit.inputs.tables import cells, words
from cbm_audit.inputs.tables.concept_columns import labels_from_frame
from cbm_audit.inputs.tables.frame import MAX_CELLS, Frame
from cbm_audit.inputs.tables.layout import arranged
from cbm_audit.inputs.tables.nested import with_vector_spread
from cbm_audit.inputs.tables.other_columns import own_columns
from cbm_audit.inputs.tables.settings import TableSettings

MAX_FEATURES = 200_000
MAX_CONCEPTS = 50_000


@dataclass(frozen=True)
class _DenseRows:
    """Sparse activations, which are made dense a block at a time."""

    matrix: sparse.csr_array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    @property
    def dtype(self) -> np.dtype:
        return self.matrix.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.matrix[rows].toarray()


def _check_matrix(values: Rows, origin: str, limit: int, what: str) -> None:
    if len(values.shape) != 2 or 0 in values.shape:
        fix = " Pool or flatten each sample's feature map first." if len(values.shape) > 2 else ""
        raise InputError(f"{origin}: has the shape {values.shape}, not (samples, {what}).{fix}")
    if values.shape[1] > limit:
        raise InputError(f"{origin}: has {values.shape[1]:,} {what}; the limit is {limit:,}. Are samples in rows?")


def _finite_rows(block: np.ndarray) -> np.ndarray:
    return np.isfinite(block).all(axis=1)


def _features(frame: Frame) -> Rows:
    if reserved := frame.find(words.NOT_CONCEPTS):
        raise InputError(f"{frame.origin}: the column {reserved!r} isn't an activation. Leave it out with --ignore.")
    values = np.column_stack([cells.numbers(frame, name) for name in frame.columns])
    if (values != np.round(values)).any():  # among whole numbers, ids can't be told from features
        for name, column in zip(frame.columns, values.T, strict=True):
            cells.refuse_ids(frame, name, column)
    return values


def as_activations(source: Any, role: str = "activations", settings: TableSettings | None = None) -> Activations:
    if isinstance(source, Activations):
        return source
    given = opened(source, role, ("activations", "features", "values", "embeddings"), settings)
    origin = given.origin
    if isinstance(given, Frame):
        frame = with_vector_spread(given)
        features = [name_key(name) for name in frame.columns] if frame.has_names else None
        found = Activations(_features(frame), frame.ids, None, origin, frame.ids_are_index, features, frame.headings)
    else:
        rows = _DenseRows(given.values) if sparse.issparse(given.values) else given.values
        found = Activations(rows, given.ids, given.space, origin)
    values = found.values
    _check_matrix(values, origin, MAX_FEATURES, "features")
    if getattr(values, "dtype", np.dtype(float)).kind not in "biuf":
        raise InputError(f"{origin}: holds {values.dtype}, not real numbers. Convert it to float32.")
    with reading(origin, "an array"):
        bad = np.flatnonzero(~map_rows(_finite_rows, values))
    if len(bad):
        where = given.line(bad[0]) if isinstance(given, Frame) else f"row {bad[0]}"
        where += f" (id {given.ids[bad[0]]!r})" if given.ids else ""
        raise InputError(
            f"{origin}, {where}: holds NaN or infinity, as do {len(bad) - 1} other rows. Compute them again or drop "
            "them."
        )
    return found


def parsed_labels(
    source: Any, role: str, concepts: list[str] | None, settings: TableSettings
) -> Labels | Array | Frame:
    """Open a source of labels without reading its values, or deciding the layout of a table."""
    if isinstance(source, Labels):
        return source
    if (path := as_path(source)) and path.is_dir() and detections.annotation_files(path):
        return _with_reading(detections.read_annotations(path, concepts), Layout("folder of annotations"))
    return parsed(source, role, (role, "labels", "values"), settings)


def as_labels(
    source: Any,
    role: str,
    *,
    binary: bool = False,
    votes: bool = False,
    concepts: list[str] | None = None,
    settings: TableSettings | None = None,
) -> Labels:
    """Read a table or array of labels or scores.

    `binary` asks for 0, 1 or unknown, and with `votes` also for shares of votes. `concepts` are the names that other
    inputs have, which a detector's folder needs.
    """
    settings = settings or TableSettings()
    kind = "truth" if binary else "labels"
    given = parsed_labels(source, role, concepts, settings)
    if isinstance(given, Labels):
        labels = given if given.is_unread else _checked(given, settings.label_codes, kind)
    else:
        labels = _labels_of(given, settings, kind, concepts)
    if repeated := [name for name, count in Counter(map(name_key, labels.names or [])).items() if count > 1]:
        raise InputError(
            f"{labels.origin}: more than one column gives the concept {repeated[0]!r}. Rename one, or leave it out "
            "with --ignore."
        )
    if binary and not votes and has_fractions(labels.values):
        raise InputError(
            f"{labels.origin}: holds shares of votes, which only the truth of an audit or a repair may. Write 1 or 0."
        )
    return labels


def _labels_of(given: Frame | Array, settings: TableSettings, kind: str, concepts: list[str] | None = None) -> Labels:
    if isinstance(given, Array):
        return _labels_from_array(given, settings, kind, concepts)
    frame = arranged(given, settings)
    labels = labels_from_frame(frame, settings, kind, concepts)
    _check_matrix(labels.values, labels.origin, MAX_CONCEPTS, "concepts")
    return _with_own_columns(labels, frame, settings, concepts) if kind in LABEL_KINDS else labels


def _with_own_columns(labels: Labels, frame: Frame, settings: TableSettings, concepts: list[str] | None) -> Labels:
    """Read the table's classes, split and groups too. A code that doesn't say which side it means is unknown."""
    assert labels.reading is not None
    names = own_columns(frame, labels.reading.left_out, settings, set(map(name_key, concepts or [])))
    columns = {
        role: COLUMN_READERS[role](replace(frame, columns={name: frame.columns[name]}, notes=()), settings=settings)
        for role, name in names.items()
    }
    if "split" in columns:
        sides, unclear = split_sides(columns["split"], settings)
        note = f"In the column {sides.name!r} of {frame.origin}, {some(unclear)} was read as unknown. {SPLIT_FIX}"
        columns["split"] = replace(sides, notes=(note,) if unclear else ())
    return replace(labels, own_columns=columns)


def _labels_from_array(array: Array, settings: TableSettings, kind: str, concepts: list[str] | None = None) -> Labels:
    """Read an array of that `kind`. A model's sparse scores stay sparse, and large scores stay where they are."""
    values, origin = array.values, array.origin
    if len(values.shape) == 1:
        values = _as_floats(values, origin)[:, None]
    _check_matrix(values, origin, MAX_CONCEPTS, "concepts")
    if array.names is not None and len(array.names) != values.shape[1]:
        raise InputError(f"{origin}: needs a name for each of its {values.shape[1]} columns.")
    labels = Labels(values, array.ids, array.names, origin)
    is_sparse = sparse.issparse(values)
    size = values.shape[0] * values.shape[1]
    if (is_sparse and kind == "scores") or (kind in ("scores", "labels") and size > settings.unread_above):
        if is_sparse and not (values.dtype.kind in "biuf" and not np.isinf(values.data).any()):
            raise InputError(f"{origin}: holds infinite or complex numbers. Correct them.")
        labels = replace(labels, is_unread=True, label_codes=dict(settings.label_codes))
    elif is_sparse and size > MAX_CELLS:
        raise InputError(f"{origin}: has over {MAX_CELLS:,} cells. Keep only the rows and concepts to audit.")
    else:
        labels = replace(labels, values=_as_floats(values, origin))
        names = array.names or concepts or [f"concept_{place}" for place in range(values.shape[1])]
        if kind == "truth" and len(names) == values.shape[1]:
            labels = with_grades_apart(labels, names, settings)
        labels = _checked(labels, settings.label_codes, kind)
    return _with_reading(labels, array.layout)


def _checked(labels: Labels, codes: Mapping[str, str], kind: str, place: Place | None = None) -> Labels:
    _check_matrix(labels.values, labels.origin, MAX_CONCEPTS, "concepts")
    return checked(replace(labels, values=with_codes_read(labels.values, codes, kind)), codes, kind, place)


def _with_reading(labels: Labels, layout: Layout) -> Labels:
    rows, columns = labels.values.shape
    counts = None if labels.is_unread else concept_counts(labels.as_given, labels.names)
    return replace(labels, reading=Reading(labels.origin, layout, rows, columns, counts))


def _as_floats(values: Rows, origin: str) -> np.ndarray:
    with reading(origin, "numbers", "Give 0, 1 and NaN, or scores."):
        values = values.toarray() if sparse.issparse(values) else np.asarray(values[:])
        is_wide = values.dtype.itemsize > 4 or (values.dtype.kind in "iu" and values.dtype.itemsize == 4)
        return values.astype(np.float64 if is_wide else np.float32, copy=False)


def read_rows(table: Labels, rows: np.ndarray, kind: str) -> Labels:
    """Read some rows of a table that may be unread, without ids. `kind` is as for `checked`."""
    if not table.is_unread:
        categorical = {column: known[rows] for column, known in table.categorical.items()}
        return replace(table, values=table.values[rows], ids=None, categorical=categorical)
    taken = table.values[rows] if sparse.issparse(table.values) else take_rows(table.values, rows)
    part = replace(table, values=_as_floats(taken, table.origin), ids=None, is_unread=False)
    if not len(rows):
        return part
    return _checked(part, table.label_codes, kind, lambda row, name: f"{part.origin}, row {rows[row]}, column {name!r}")


def _known_rows(codes: dict[str, str], block: np.ndarray) -> np.ndarray:
    if codes:
        block = with_codes_read(block.astype(np.float32), codes, "labels")
    return ~np.isnan(block).all(axis=1)


def has_labels(table: Labels) -> np.ndarray:
    """Mark the rows that have any known value. An unread table is streamed."""
    with reading(table.origin, "numbers", "Give 0, 1 and NaN, or scores."):
        return map_rows(partial(_known_rows, table.label_codes if table.is_unread else {}), table.values)


def open_scores(source: Any, settings: TableSettings) -> Frame | Labels:
    """Open scores as far as their rows and ids, before it is known which of a table's columns serve otherwise."""
    if isinstance(source, Labels):
        return source
    given = opened(source, "scores", ("scores", "labels", "values"), settings)
    return given if isinstance(given, Frame) else _labels_from_array(given, settings, "scores")


def as_scores(source: Any, settings: TableSettings | None = None) -> Labels:
    """Read a model's outputs: any finite numbers, NaN where unknown. Columns may share a name.

    Sparse scores stay a SciPy CSR array, and count as unread: `read_rows` gives dense rows of them.
    """
    settings = settings or TableSettings()
    given = open_scores(source, settings)
    return given if isinstance(given, Labels) else _labels_of(given, settings, "scores")


def as_table(source: Any, role: str, id_names: tuple[str, ...]) -> Frame:
    """Read a table whose rows are named in a column with one of the `id_names`."""
    given = opened(source, role, (role,), TableSettings(id_names=id_names))
    if not isinstance(given, Frame):
        raise InputError(f"{given.origin}: holds arrays, not a table. Save it as CSV.")
    return given


def as_classes_or_logits(source: Any, role: str, settings: TableSettings | None = None) -> Column | Labels:
    """Read a class for each row, or logits with a column for each class, or one column of fractions for two classes.

    Logits whose columns have no names, or only their numbers from 0, come with `names` None.
    """
    settings = settings or TableSettings()
    given = opened(source, role, (role, *words.PREDICTION_COLUMNS, "labels", "values"), settings)
    if isinstance(given, Array):
        are_logits = tuple(given.values.shape[1:]) not in ((), (1,))
    else:
        are_logits = not given.find(words.PREDICTION_COLUMNS) and (bool(given.vectors) or len(given.columns) > 1)
    if are_logits:
        return _labels_of(given, settings, "logits")
    column = as_column(given, role, words.PREDICTION_COLUMNS, settings)
    read = [np.nan if value is None else words.number(value) for value in column.values]
    if None not in read and has_fractions(numbers := np.array(read, dtype=float)):
        return Labels(numbers[:, None], column.ids, None, column.origin, column.ids_are_index, headings=column.headings)
    return column


def as_class_concepts(source: Any, settings: TableSettings | None = None) -> Labels:
    """Read a table with a row for each class. Its ids, and those in `settings`, are class names."""
    settings = settings or TableSettings()
    id_names = ("class", "label", *words.ID_COLUMNS)
    settings = replace(settings, id_column=settings.class_column, id_names=id_names, class_column=None, taken=())
    return as_labels(source, "class_concepts", binary=True, settings=settings)
