"""Two columns that list the present and the absent concepts, as VAW's `positive_` and `negative_attributes` do."""

import re
from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.cells import spellings
from cbm_audit.inputs.tables.frame import MAX_CELLS, Frame
from cbm_audit.inputs.tables.lists import Parts, find_lists
from cbm_audit.inputs.tables.settings import TableSettings

_OPPOSITE = {"positive": "negative", "present": "absent"}
_SIGN = re.compile("|".join(_OPPOSITE))


def _pairs(frame: Frame) -> list[tuple[str, str]]:
    by_key = {name_key(name): name for name, values in frame.columns.items() if values.dtype.kind == "O"}
    opposites = {key: _SIGN.sub(lambda sign: _OPPOSITE[sign[0]], key) for key in by_key if _SIGN.search(key)}
    return [(by_key[key], by_key[opposite]) for key, opposite in opposites.items() if opposite in by_key]


def _parts(frame: Frame, pair: tuple[str, str], settings: TableSettings, wanted: set[str]) -> Parts:
    """Split the cells of both columns, which are written alike. The result is empty if no cell holds a list."""
    tokens = dict.fromkeys(token for name in pair for token in words.tokens(frame.columns[name])[1])
    cells = [token for token in tokens if token.casefold() not in words.UNKNOWN]
    parts = find_lists(frame.origin, pair[0], cells, settings, wanted).parts
    spelt = spellings([value for listed in parts.values() for value in listed])
    return {cell: [name for value in listed if (name := spelt[value])] for cell, listed in parts.items()}


def _is_listed(cells: np.ndarray, parts: Parts, place: dict[str, int]) -> np.ndarray:
    """Mark which concepts each cell lists, as (concepts, rows)."""
    codes, tokens = words.tokens(cells)
    listed = np.zeros((len(place), len(tokens)), dtype=bool)
    for code, token in enumerate(tokens):
        listed[[place[name_key(value)] for value in parts.get(token, ())], code] = True
    return listed[:, codes]


def _concept_columns(frame: Frame, pair: tuple[str, str], parts: Parts) -> dict[str, np.ndarray]:
    spelling = {name_key(value): value for listed in parts.values() for value in listed}
    if len(spelling) * frame.rows > MAX_CELLS:
        raise InputError(f"{frame.origin}: the column {pair[0]!r} lists {len(spelling):,} values. Give fewer rows.")
    place, names = {key: position for position, key in enumerate(spelling)}, list(spelling.values())
    present, absent = (_is_listed(frame.columns[name], parts, place) for name in pair)
    if len(clashes := np.argwhere(present & absent)):
        concept, row = clashes[0]
        raise InputError(f"{frame.place(row, pair[0])}: {names[concept]!r} is in {pair[1]!r} too. Keep it in one.")
    if taken := [name for name in frame.columns if name_key(name) in place and name not in pair]:
        raise InputError(f"{frame.origin}: {taken[0]!r} is a column, and is listed in {pair[0]!r}. --ignore either.")
    return dict(zip(names, np.where(present | absent, present, np.nan), strict=True))


def with_signed_lists_spread(frame: Frame, settings: TableSettings, wanted: set[str]) -> Frame:
    """Make a column of labels for each listed concept, which is unknown where neither list has it."""
    for pair in _pairs(frame):
        is_named_already = any(key.partition("=")[0] in map(name_key, pair) for key in wanted)
        if not is_named_already and (parts := _parts(frame, pair, settings, wanted)):
            others = {name: values for name, values in frame.columns.items() if name not in pair}
            frame = replace(frame, columns=others | _concept_columns(frame, pair, parts))
    return frame
