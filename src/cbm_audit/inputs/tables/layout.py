"""Deciding how a parsed table is arranged, and applying that so that each row is one sample."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.data.given import Layout
from cbm_audit.inputs.tables import long, words
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.ids import checked_ids, counts_rows, find_id_column, holds_fractions, meets
from cbm_audit.inputs.tables.settings import TableSettings

IGNORED = "ignored"
RATER = "rater"
_INDEX = "(index)"  # as a layout's id column, the leading column that has no name
_TOTALS = ("total", "totals", "grand total")


def arranged(frame: Frame, settings: TableSettings) -> Frame:
    """Decide a parsed table's layout, and apply it. A blank row holds a place only if the rows join by position."""
    if frame.is_arranged:
        return frame
    filled = frame.without_blank_rows()
    layout = _find_layout(filled, settings)
    drops_blanks = layout.id_column or frame.indexes or filled.rows == settings.rows
    return _apply_layout(filled if drops_blanks else frame, layout, settings)


def ignored_columns(frame: Frame, settings: TableSettings) -> list[str]:
    keys = set(map(name_key, settings.ignore)) - {name_key(settings.id_column)}
    return [name for name in (*frame.columns, *frame.vectors) if name_key(frame.repeated.get(name, name)) in keys]


def _find_layout(frame: Frame, settings: TableSettings) -> Layout:
    ignored = ignored_columns(frame, settings)
    shown = _with_data(frame.without(dict.fromkeys(ignored, IGNORED)))
    if found := long.find_columns(shown, settings):
        long_columns = (found.concept, found.value) if found.value else (found.concept,)
        return replace(frame.layout, form="long table", id_column=found.id, long_columns=long_columns)
    # An ignored column may still name the rows, which must then not be joined by position.
    known = [row_id for row_id in settings.ids or () if not row_id.isdecimal()] if ignored else []
    with_ids = (name for name in ignored if name in frame.columns and meets(frame.columns[name], known))
    return replace(frame.layout, id_column=_id_column(shown, settings) or next(with_ids, None))


def _index(frame: Frame) -> np.ndarray | None:
    """Return the unnamed column that could hold ids. pandas' default index says no more than position does."""
    named_rows = (index for index in frame.indexes if not counts_rows(index))
    from_one = (index for index in frame.indexes[:1] if id_key(index[0]) != "0")
    return next(named_rows, next(from_one, None))


def _id_column(frame: Frame, settings: TableSettings) -> str | None:
    index = _index(frame)
    name = find_id_column(frame, settings, has_index=index is not None and not id_key(index[0]).isdecimal())
    if index is None or (name and settings.names_ids(name)):
        return name
    return name if name and (meets(frame.columns[name], settings.ids) or not meets(index, settings.ids)) else _INDEX


def _apply_layout(frame: Frame, layout: Layout, settings: TableSettings) -> Frame:
    own = [*frame.columns, *frame.vectors]
    ignored = [name for name in ignored_columns(frame, settings) if name != layout.id_column]
    headings = (*frame.headings, *frame.left_out, *own)
    frame = replace(frame.without(dict.fromkeys(ignored, IGNORED)), layout=layout)
    if layout.long_columns:
        frame = long.pivoted(frame, settings)
        headings += tuple(frame.columns)
        frame = frame.without({name: IGNORED for name in ignored_columns(frame, settings) if name not in own})
    else:
        frame = _with_ids(frame, settings)
    are_places = list(frame.columns) == [str(position) for position in range(len(frame.columns))]
    return replace(_with_data(frame), has_names=frame.has_names and not are_places, headings=headings, is_arranged=True)


def _with_ids(frame: Frame, settings: TableSettings) -> Frame:
    """Take the layout's id column out of a wide table, and with it any second names and a last row of totals."""
    columns = dict(frame.columns)
    name = frame.layout.id_column
    is_index = name in (None, _INDEX)
    raw = _index(frame) if is_index else columns.pop(str(name))
    ids = None if raw is None else checked_ids(raw, frame.origin, frame.lines)
    notes = frame.notes
    if ids and not is_index and not settings.names_ids(name) and ids[0].isdecimal():
        notes += (f"The numbers in the column {name!r} of {frame.origin} were taken to be its ids.",)
    if ids and len(ids) > 1 and name_key(ids[-1]) in _TOTALS and ids[-1] not in (settings.ids or ()):
        notes += (f"The last row of {frame.origin}, {ids[-1]!r}, was left out.",)
        ids = ids[:-1]
    # A column of labels is no second name: a concept may be called 'path'.
    usual = (key for key in columns if name_key(key) in settings.id_names)
    names = [key for key in usual if not (words.is_yes_no(columns[key]) or holds_fractions(columns[key]))]
    frame = replace(frame, columns=columns, ids=ids, ids_are_index=is_index, notes=notes)
    frame = frame.without(dict.fromkeys(names, "names"))
    return frame.only(np.arange(len(ids))) if ids and len(ids) < frame.rows else frame


def _with_data(frame: Frame) -> Frame:
    if frame.rows and (frame.columns or frame.vectors):
        return frame
    if frame.left_out:
        others = some(f"{name} ({why})" for name, why in frame.left_out.items())
        raise InputError(f"{frame.origin}: has no data beside its ids but {others}. Give a column for each concept.")
    raise InputError(f"{frame.origin}: has no data beside its ids. Check the delimiter and the header line.")
