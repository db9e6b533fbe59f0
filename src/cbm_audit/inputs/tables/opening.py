"""Files and data frames of every kind, opened as a Frame with its ids taken out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.inputs import formats
from cbm_audit.inputs.tables import long, nested, parquet, records, words
from cbm_audit.inputs.tables.cells import texts
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import checked_ids, counts_rows, find_id_column, meets
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.inputs.tables.sheets import Sheet, read_delimited, read_workbook
from cbm_audit.inputs.tables.text import read_text
from cbm_audit.inputs.tables.words import ID_COLUMNS

IGNORED = "ignored"
RATER = "rater"
_TOTALS = ("total", "totals", "grand total")


def frame_from_file(
    path: Path,
    id_columns: tuple[str, ...] = ID_COLUMNS,
    *,
    repeats: bool = False,
    settings: TableSettings | None = None,
) -> Frame:
    """With `repeats`, columns may share a name."""
    settings = settings or TableSettings()
    as_text = "" in settings.label_codes  # to tell a blank from NA
    table: Sheet | pd.DataFrame
    with reading(path, "a table", "Save it as CSV or .xlsx."):
        formats.refuse_other_formats(path)
        magic, form = formats.magic_of(path), "table"
        if magic.startswith(formats.PARQUET):
            table = parquet.read_parquet(path, [path], settings)
        elif magic.startswith(formats.ZIP):
            table = read_workbook(path, settings.rows, as_text)
        else:
            table = _from_text(path, settings.rows, as_text)
            form = form if isinstance(table, Sheet) else records.FORM
    if isinstance(table, Sheet):
        return _from_sheet(table, path, id_columns, repeats, settings)
    return frame_from_pandas(table, str(path), id_columns, repeats=repeats, settings=settings, form=form)


def _from_text(path: Path, rows: int | None, as_text: bool) -> Sheet | pd.DataFrame:
    text = read_text(path)
    if path.suffix.lower() in (".json", ".jsonl") or records.JSON_START.match(text[:10_000]):
        return records.read_json(path, text)
    lines = text.split("\n")
    del text  # a large table is held once
    return read_delimited(path, lines, rows, as_text)


def _from_sheet(sheet: Sheet, path: Path, id_columns: tuple[str, ...], repeats: bool, settings: TableSettings) -> Frame:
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
        filled = _finished(frame.only(rows), [index[rows] for index in indexes], id_columns, settings)
        if filled.ids or (indexes and len(header) > 1) or filled.rows == settings.rows:
            return filled
    return _finished(frame, indexes, id_columns, settings)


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
    form: str = "table",
) -> Frame:
    settings = settings or TableSettings()
    if table.index.nlevels > 1 and all(table.index.names):  # such as image and concept
        table = table.reset_index()
    if not repeats:
        _refuse_repeats(table.columns, origin)
    columns, repeated = _keyed([(str(name), column.to_numpy()) for name, column in table.items()])
    is_default = table.index.equals(pd.RangeIndex(len(table))) and not table.index.name
    indexes, key = [] if is_default else [table.index.to_numpy()], name_key(table.index.name)
    names_of_ids = (*id_columns, name_key(settings.id_column))
    if table.index.name and key in names_of_ids and key not in map(name_key, columns):
        columns, indexes = {str(table.index.name): table.index.to_numpy(), **columns}, []
    elif "Unnamed: 0" in columns:
        indexes = [columns.pop("Unnamed: 0")]
    frame = Frame(columns, len(table), origin, repeated=repeated, form=form)
    settings.seen.update({name_key(name): name for name in columns})
    holds_records = [name for name in _ignored(frame, settings) if len(table) and isinstance(columns[name][0], dict)]
    unread = [name for name in holds_records if "path" not in columns[name][0]]
    return _finished(nested.flattened(frame.without(dict.fromkeys(unread, IGNORED))), indexes, id_columns, settings)


def _ignored(frame: Frame, settings: TableSettings) -> list[str]:
    keys = set(map(name_key, settings.ignore)) - {name_key(settings.id_column)}
    return [name for name in (*frame.columns, *frame.vectors) if name_key(frame.repeated.get(name, name)) in keys]


def _finished(frame: Frame, indexes: list[np.ndarray], id_columns: tuple[str, ...], settings: TableSettings) -> Frame:
    """`indexes` are the leading columns that have no name."""
    settings.seen.update({name_key(name): name for name in (*frame.columns, *frame.vectors)})
    if len(annotated := records.annotated_rows(frame)) < frame.rows:
        frame, indexes = frame.only(annotated), [index[annotated] for index in indexes]
    whole = nested.with_written_vectors(records.without_bookkeeping(frame))
    frame = whole.without(dict.fromkeys(_ignored(whole, settings), IGNORED))
    if not frame.rows or not (frame.columns or frame.vectors):
        raise _no_data(frame)
    if settings.rater is not None and (column := frame.find((RATER,))):
        frame = _of_one_rater(frame, column, settings.rater)
        indexes = [index[_raters_in(whole, column) == settings.rater] for index in indexes]
    if wide := long.widened(frame, id_columns, settings):
        settings.seen.update({name_key(name): name for name in wide.columns})
        concepts = [name for name in _ignored(wide, settings) if name not in whole.columns]
        frame = wide.without(dict.fromkeys(concepts, IGNORED))
    else:
        frame = _with_ids(frame, indexes, id_columns, settings)
    if frame.ids is None and settings.ids:
        frame = _with_ignored_ids(frame, whole, settings)
    if not (frame.columns or frame.vectors):
        raise _no_data(frame)
    are_places = list(frame.columns) == [str(position) for position in range(len(frame.columns))]
    return replace(frame, has_names=frame.has_names and not are_places)


class SeveralRaters(Exception):
    """The table has a column of raters. Its `args` are their names."""


def _raters_in(frame: Frame, column: str) -> np.ndarray:
    if (unnamed := pd.isna(names := texts(frame.columns[column]))).any():
        raise InputError(f"{frame.place(int(unnamed.argmax()), column)}: names no rater. Fill it in.")
    return names


def _of_one_rater(frame: Frame, column: str, rater: str) -> Frame:
    names = _raters_in(frame, column)
    if not rater:
        raise SeveralRaters(*sorted(set(names)))
    return frame.only(np.flatnonzero(names == rater)).without({column: "the rater"})


def _with_ignored_ids(frame: Frame, whole: Frame, settings: TableSettings) -> Frame:
    """A column that is no concept may still name the rows, which must then not be joined by position."""
    names = [row_id for row_id in settings.ids or () if not row_id.isdecimal()]
    for name in _ignored(whole, settings):
        if name in whole.columns and meets(whole.columns[name], names):
            ids = checked_ids(whole.columns[name], frame.origin, frame.lines)
            left_out = {column: why for column, why in frame.left_out.items() if column != name}
            return replace(frame, ids=ids, ids_are_index=False, id_column=name, left_out=left_out)
    return frame


def _with_ids(frame: Frame, indexes: list[np.ndarray], id_columns: tuple[str, ...], settings: TableSettings) -> Frame:
    columns = dict(frame.columns)
    index = next((values for values in indexes if not counts_rows(values)), indexes[0] if indexes else None)
    if index is not None and counts_rows(index) and id_key(index[0]) == "0":
        index = None  # pandas' default index says no more than position does
    has_index = index is not None and not id_key(index[0]).isdecimal()
    name = find_id_column(frame, id_columns, settings, has_index)
    if name and index is not None and name_key(name) not in (*id_columns, name_key(settings.id_column)):
        name = None if meets(index, settings.ids) and not meets(columns[name], settings.ids) else name
    raw = index if name is None else columns.pop(name)
    ids = None if raw is None else checked_ids(raw, frame.origin, frame.lines)
    notes = frame.notes
    if name and ids and name_key(name) not in (*id_columns, name_key(settings.id_column)) and ids[0].isdecimal():
        notes += (f"The numbers in the column {name!r} of {frame.origin} were taken to be its ids.",)
    id_column = name or ("(index)" if ids else None)
    frame = replace(frame, columns=columns, ids=ids, ids_are_index=name is None, id_column=id_column, notes=notes)
    # Further columns named like ids are second names, unless they hold labels: a concept may be called 'path'.
    frame = frame.without(
        {key: "names" for key in columns if name_key(key) in id_columns and not words.is_yes_no(columns[key])}
    )
    if ids and len(ids) > 1 and name_key(ids[-1]) in _TOTALS and ids[-1] not in (settings.ids or ()):
        note = f"The last row of {frame.origin}, {ids[-1]!r}, was left out."
        return replace(frame.only(np.arange(frame.rows - 1)), notes=(*notes, note))
    return frame


def _no_data(frame: Frame) -> InputError:
    if frame.left_out:
        others = some(f"{name} ({why})" for name, why in frame.left_out.items())
        return InputError(f"{frame.origin}: has no data beside its ids but {others}. Give a column for each concept.")
    return InputError(f"{frame.origin}: has no data beside its ids. Check the delimiter and the header line.")
