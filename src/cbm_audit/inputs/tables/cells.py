"""A table with its ids taken out, and its columns as numbers or as text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.inputs import formats
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.ids import FEW_ROWS, checked_ids, counts_rows, find_id_column, meets
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.inputs.tables.sheets import MAX_CELLS, read_sheet
from cbm_audit.inputs.tables.words import ID_COLUMNS

# One table can then serve as --truth, --classes and --split.
NOT_CONCEPTS = ("class", "label", "split")
_TOTALS = ("total", "totals", "grand total")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_WHOLE = re.compile(r"-?\d+[.,]0+|-?\d\.\d+e\+\d\d")


@dataclass(frozen=True)
class Frame:
    columns: dict[str, np.ndarray]
    rows: int
    origin: str
    ids: list[str] | None = None
    ids_are_index: bool = False
    lines: list[int] | None = None
    has_names: bool = True
    repeated: dict[str, str] = field(default_factory=dict)  # key in `columns` -> a name that an earlier column has
    decimal: str = "."  # the mark that the columns of floats were written with
    notes: tuple[str, ...] = ()

    def place(self, row: int, column: str) -> str:
        where = f"line {self.lines[row]}" if self.lines else f"row {row}"
        return f"{self.origin}, {where}, column {column!r}"

    def find(self, names: tuple[str, ...]) -> str | None:
        by_key = {name_key(name): name for name in self.columns}
        return next((by_key[name] for name in names if name in by_key), None)

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those in numbers such as 0,5, where they can't be separating thousands."""
        marks = set()
        for values in self.columns.values():
            if values.dtype.kind == "f":
                marks.add(self.decimal)
            elif values.dtype.kind == "O":
                plain = (
                    t for t in words.tokens(values)[1] if words.NUMBER.fullmatch(t) and not _THOUSANDS.fullmatch(t)
                )
                marks |= set("".join(plain)) & {".", ","}
        return marks


def frame_from_file(
    path: Path,
    id_columns: tuple[str, ...] = ID_COLUMNS,
    *,
    repeats: bool = False,
    settings: TableSettings | None = None,
) -> Frame:
    """With `repeats`, columns may share a name."""
    settings = settings or TableSettings()
    with reading(path, "a table", "Save it as CSV or .xlsx."):
        table = _read_parquet(path) if formats.magic_of(path).startswith(formats.PARQUET) else None
    if table is not None:
        return frame_from_pandas(table, str(path), id_columns, repeats=repeats, settings=settings)
    sheet = read_sheet(path, settings.rows)
    header = sheet.header or [str(position) for position in range(len(sheet.columns))]
    named = [i for i, name in enumerate(header) if name]
    if stray := [i for i, name in enumerate(header) if not name and named and i > named[0]]:
        raise InputError(f"{path}: column {stray[0] + 1} has values but no name. Name or remove it.")
    if not repeats:
        _refuse_repeats(filter(None, header), path)
    columns, repeated = _keyed([(header[i], sheet.columns[i]) for i in named])
    frame = Frame(columns, len(sheet.lines), str(path), lines=sheet.lines, has_names=sheet.header is not None)
    frame = replace(frame, repeated=repeated, decimal=sheet.decimal, notes=tuple(sheet.notes))
    indexes = sheet.columns[: named[0]] if named else []
    if sheet.blank:
        rows = np.delete(np.arange(frame.rows), sheet.blank)
        filled = _with_ids(_only(frame, rows), [index[rows] for index in indexes], id_columns, settings)
        if filled.ids or (indexes and len(header) > 1) or filled.rows == settings.rows:
            return filled
    return _with_ids(frame, indexes, id_columns, settings)


def _only(frame: Frame, rows: np.ndarray) -> Frame:
    columns = {name: values[rows] for name, values in frame.columns.items()}
    ids, lines = frame.ids and [frame.ids[row] for row in rows], frame.lines and [frame.lines[row] for row in rows]
    return replace(frame, columns=columns, rows=len(rows), ids=ids, lines=lines)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        from pyarrow import parquet
    except ImportError as error:
        raise formats.missing_package(path, "pyarrow") from error
    about = parquet.read_metadata(path)
    groups = map(about.row_group, range(about.num_row_groups))
    if sum(group.column(i).num_values for group in groups for i in range(group.num_columns)) > MAX_CELLS:
        raise InputError(f"{path}: has over {MAX_CELLS:,} cells. Save it as .npy or Zarr.")
    return parquet.read_table(path).to_pandas()


def _refuse_repeats(names: Iterable[object], origin: object) -> None:
    if repeated := [name for name, count in Counter(map(name_key, names)).items() if count > 1]:
        raise InputError(f"{origin}: the column {some(repeated)} appears twice. Rename or remove one.")


def _keyed(named: list[tuple[str, np.ndarray]]) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The columns by key, and the names behind the keys that had to be made up."""
    columns: dict[str, np.ndarray] = {}
    repeated = {}
    for position, (name, values) in enumerate(named, 1):
        key = f"{name} (column {position})" if name in columns else name
        columns[key] = values
        if key != name:
            repeated[key] = name
    return columns, repeated


def frame_from_pandas(
    table: pd.DataFrame,
    origin: str,
    id_columns: tuple[str, ...] = ID_COLUMNS,
    *,
    repeats: bool = False,
    settings: TableSettings | None = None,
) -> Frame:
    settings = settings or TableSettings()
    if not repeats:
        _refuse_repeats(table.columns, origin)
    named = [(str(name), column.to_numpy()) for name, column in table.items()]
    columns, repeated = _keyed(_with_vectors_spread(named, origin))
    is_default = table.index.equals(pd.RangeIndex(len(table))) and not table.index.name
    indexes, key = [] if is_default else [table.index.to_numpy()], name_key(table.index.name)
    if table.index.name and key in (*id_columns, name_key(settings.id_column)) and key not in map(name_key, columns):
        columns, indexes = {str(table.index.name): table.index.to_numpy(), **columns}, []
    elif "Unnamed: 0" in columns:
        indexes = [columns.pop("Unnamed: 0")]
    return _with_ids(Frame(columns, len(table), origin, repeated=repeated), indexes, id_columns, settings)


def _with_vectors_spread(named: list[tuple[str, np.ndarray]], origin: str) -> list[tuple[str, np.ndarray]]:
    """Parquet files often keep each row's embedding in one cell."""
    nested = [name for name, values in named if len(values) and isinstance(values[0], np.ndarray | list | dict)]
    if not nested:
        return named
    with reading(f"{origin}, column {some(nested)}", "one vector a row", "Give each value a column of its own."):
        if len(nested) > 1:
            raise ValueError("several columns hold lists")
        vectors = np.array(list(dict(named)[nested[0]]), dtype=float)
    return [*(item for item in named if item[0] not in nested), *((str(i), v) for i, v in enumerate(vectors.T))]


def _with_ids(frame: Frame, indexes: list[np.ndarray], id_columns: tuple[str, ...], settings: TableSettings) -> Frame:
    """`indexes` are the leading columns that have no name. Without a header, the columns are named by position."""
    settings.seen.update({name_key(name): name for name in frame.columns})
    ignored = set(map(name_key, settings.ignore)) - {name_key(settings.id_column)}
    columns = {key: v for key, v in frame.columns.items() if name_key(frame.repeated.get(key, key)) not in ignored}
    if not frame.rows or not columns:
        raise _no_data(frame)
    index = next((values for values in indexes if not counts_rows(values)), indexes[0] if indexes else None)
    if index is not None and counts_rows(index) and id_key(index[0]) == "0":
        index = None  # pandas' default index says no more than position does
    has_index = index is not None and not id_key(index[0]).isdecimal()
    name = find_id_column(columns, frame.origin, id_columns, settings, frame.has_names, has_index)
    if name and index is not None and name_key(name) not in (*id_columns, name_key(settings.id_column)):
        name = None if meets(index, settings.ids) and not meets(columns[name], settings.ids) else name
    raw = index if name is None else columns.pop(name)
    ids = None if raw is None else checked_ids(raw, frame.origin, frame.lines)
    notes = frame.notes
    if name and ids and name_key(name) not in (*id_columns, name_key(settings.id_column)) and ids[0].isdecimal():
        notes += (f"The numbers in the column {name!r} of {frame.origin} were taken to be its ids.",)
    # Further columns named like ids are second names, unless they hold labels: a concept may be called 'path'.
    columns = {key: v for key, v in columns.items() if name_key(key) not in id_columns or words.is_yes_no(v)}
    if not columns:
        raise _no_data(frame)
    if not frame.has_names:
        columns = {str(position): values for position, values in enumerate(columns.values())}
    has_names = list(columns) != [str(position) for position in range(len(columns))]
    frame = replace(frame, columns=columns, ids=ids, ids_are_index=name is None, has_names=has_names, notes=notes)
    if ids and len(ids) > 1 and name_key(ids[-1]) in _TOTALS and ids[-1] not in (settings.ids or ()):
        note = f"The last row of {frame.origin}, {ids[-1]!r}, was left out."
        return replace(_only(frame, np.arange(frame.rows - 1)), notes=(*notes, note))
    return frame


def _no_data(frame: Frame) -> InputError:
    return InputError(f"{frame.origin}: has no data beside its ids. Check the delimiter and the header line.")


def without_column(frame: Frame, name: str) -> Frame:
    return replace(frame, columns={key: values for key, values in frame.columns.items() if key != name})


def numbers(frame: Frame, name: str) -> np.ndarray:
    values = frame.columns[name]
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    codes, tokens = words.tokens(values)
    parsed = [words.number(token) for token in tokens]
    if None in parsed:
        bad = parsed.index(None)
        raise InputError(
            f"{frame.place(int(np.argmax(codes == bad)), name)}: {tokens[bad][:80]!r} is not a number, yes or no. "
            "Correct it, leave the cell empty if it is unknown, or leave the column out with --ignore."
        )
    grouped = {match[1]: match[0] for match in map(_THOUSANDS.fullmatch, reversed(tokens)) if match}
    for mark, token in grouped.items():
        if _may_be_thousands(mark, frame, tokens):
            raise InputError(
                f"{frame.place(int(np.argmax(codes == tokens.index(token))), name)}: the {mark!r} in {token!r} may "
                "mark decimals or thousands. Write every number with a decimal point and no other separator."
            )
    return np.array(parsed, dtype=np.float64)[codes]


def _may_be_thousands(mark: str, frame: Frame, column: list[str]) -> bool:
    if frame.decimal_marks:
        return frame.decimal_marks != {mark}
    return mark == "," and any("." in token or (token.isdecimal() and len(token) > 1) for token in column)


def texts(values: np.ndarray) -> np.ndarray:
    """Categories as text, None where unknown. Spellings that differ in case, spacing or a stop become the commonest."""
    codes, tokens = words.tokens(values)
    counts = np.bincount(codes % len(tokens), minlength=len(tokens))
    tokens = [_as_whole(token) for token in tokens]
    spelling: dict[str, str] = {}
    for _, token in sorted(zip(-counts, tokens, strict=True)):
        spelling.setdefault(_category_key(token), token)
    keys = map(_category_key, tokens)
    return np.array([None if key in words.UNKNOWN else spelling[key] for key in keys], dtype=object)[codes]


def _category_key(token: str) -> str:
    key = name_key(unicodedata.normalize("NFKC", token))
    return key.removesuffix(".") if key[:-1].isalpha() else key


def _as_whole(token: str) -> str:
    """3.0, and np.savetxt's 3.000e+00, are the class 3."""
    if _WHOLE.fullmatch(token) and (value := float(token.replace(",", "."))).is_integer():
        return str(int(value))
    return token


def refuse_ids(frame: Frame, name: str, column: np.ndarray) -> None:
    if frame.rows > FEW_ROWS and (column == np.round(column)).all() and len(np.unique(column)) == frame.rows:
        raise InputError(
            f"{frame.origin}: the column {name!r} looks like ids. "
            "Name it with --id-column, or leave it out with --ignore."
        )
