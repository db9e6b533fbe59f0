"""Files and data frames of every kind, parsed to a frame. `layout` then decides how it is arranged."""

from pathlib import Path

import pandas as pd

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Layout
from cbm_audit.inputs import formats
from cbm_audit.inputs.tables import mturk, nested, parquet, records
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.layout import IGNORED, ignored_columns
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.inputs.tables.sheets import read_delimited, read_workbook
from cbm_audit.inputs.tables.text import read_text


def parse_file(path: Path, settings: TableSettings) -> Frame:
    """Parse a file of delimited text, Excel, Parquet or JSON, whatever its suffix."""
    with reading(path, "a table", "Save it as CSV or .xlsx."):
        formats.refuse_other_formats(path)
        magic = formats.magic_of(path)
        if magic.startswith(formats.PARQUET):
            return parse_pandas(parquet.read_parquet(path, [path], settings), str(path), settings)
        if magic.startswith(formats.ZIP):
            return _with_every_column_named(read_workbook(path, settings.rows))
        text = read_text(path)
        if path.suffix.lower() in (".json", ".jsonl") or records.JSON_START.match(text[:10_000]):
            return parse_pandas(records.read_json(path, text), str(path), settings, records.FORM)
        lines = text.split("\n")
        del text  # a large table is held once
        as_text = "" in settings.label_codes  # to tell a blank from NA
        return _with_every_column_named(read_delimited(path, lines, settings.rows, as_text))


def _with_every_column_named(frame: Frame) -> Frame:
    if frame.columns and "" in frame.headings:
        position = len(frame.indexes) + frame.headings.index("") + 1
        raise InputError(f"{frame.origin}: column {position} has values but no name. Name or remove it.")
    return frame


def parse_pandas(table: pd.DataFrame, origin: str, settings: TableSettings, form: str = "table") -> Frame:
    """Turn a data frame into plain columns. An index that is named like ids becomes one of them."""
    if table.index.nlevels > 1 and all(table.index.names):  # such as image and concept
        table = table.reset_index()
    named = [(str(name), column.to_numpy()) for name, column in table.items()]
    headings = tuple(name for name, _ in named)
    index = table.index
    indexes = [] if index.equals(pd.RangeIndex(len(table))) and not index.name else [index.to_numpy()]
    if index.name and settings.names_ids(index.name) and name_key(index.name) not in map(name_key, headings):
        named.insert(0, (str(index.name), indexes.pop()))
    elif "Unnamed: 0" in headings:
        indexes = [named.pop(headings.index("Unnamed: 0"))[1]]
    frame = Frame.of(named, len(table), origin, layout=Layout(form), headings=headings, indexes=tuple(indexes))
    first_cells = {name: frame.columns[name][0] for name in ignored_columns(frame, settings) if frame.rows}
    unread = [name for name, cell in first_cells.items() if isinstance(cell, dict) and "path" not in cell]
    return nested.flattened(frame.without(dict.fromkeys(unread, IGNORED)))


def tidied(frame: Frame) -> Frame:
    """Read the vectors that are written as text, and remove what labelling tools add to an export."""
    return nested.with_written_vectors(mturk.as_raters_table(records.without_bookkeeping(frame)))
