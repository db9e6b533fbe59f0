"""A table of several raters' labels, split into a table for each: by a column that names them, or side by side."""

import re
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import long, words
from cbm_audit.inputs.tables.cells import texts
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.layout import RATER, ignored_columns
from cbm_audit.inputs.tables.settings import TableSettings

_WHO = rf"(?:{long.RATER_WORDS})[ _.-]?(?:\d+|(?<=[ _.-])[a-z])|r\d+"
_SIDE_BY_SIDE = [
    re.compile(rf"(?P<concept>.+?)[ _.-](?P<rater>{_WHO}|\d\d?)", re.IGNORECASE),
    re.compile(rf"(?P<rater>{_WHO})[ _.-](?P<concept>.+)", re.IGNORECASE),
]


def by_rater(frame: Frame, settings: TableSettings, concepts: list[str]) -> dict[str, Frame]:
    """Split a parsed table by rater. The result is empty if it has no raters. `concepts` are other inputs' names."""
    shown = frame.without_blank_rows().without(dict.fromkeys(ignored_columns(frame, settings), ""))
    known = set(map(name_key, concepts))
    column = shown.find((name_key(settings.rater_column or RATER),)) or _found_by_repeats(shown, settings, known)
    parts = _by_column(frame.without_blank_rows(), column) if column else _side_by_side(frame, shown, known)
    return {name: replace(part, layout=replace(part.layout, rater=name)) for name, part in parts.items()}


def _by_column(frame: Frame, column: str) -> dict[str, Frame]:
    names = texts(frame.columns[column])
    if (unnamed := pd.isna(names)).any():
        raise InputError(f"{frame.place(int(unnamed.argmax()), column)}: names no rater. Fill it in.")
    frame = frame.without({column: "the rater"})
    return {name: frame.only(np.flatnonzero(names == name)) for name in sorted(set(names))}


def _found_by_repeats(frame: Frame, settings: TableSettings, known: set[str]) -> str | None:
    """Find the column that tells apart the rows about one image. Unless it is named like raters, ask."""
    named = [name for name in frame.columns if long.names_raters(name)]
    has_concepts = not known.isdisjoint(map(name_key, frame.columns))
    if not frame.has_names or not frame.rows or not (named or has_concepts):
        return None
    key = long.key_columns(frame.without(dict.fromkeys(named, "")), settings)
    if not key or not long.have_repeats(frame, key):
        return None
    others = [name for name in frame.columns if name not in key and name_key(name) not in known]
    parting = [
        name for name in others if long.have_repeats(frame, [name]) and not long.have_repeats(frame, [*key, name])
    ]
    if raters := [name for name in parting if name in named]:
        return raters[0]
    if parting and has_concepts and long.repeats(frame.columns[key[0]]):
        raise InputError(
            f"{frame.origin}: has several rows for each id in {key[0]!r}, which differ in {some(parting)}. If those "
            f"are raters, give --rater-column {shlex.quote(parting[0])} (rater_column in Python). Otherwise keep one "
            "row an id."
        )
    return None


def _are_one_hot(columns: list[np.ndarray]) -> bool:
    """Whether each row has a 1 in exactly one column, as grade_1 to grade_3 may. Raters would often agree."""
    return bool((np.sum([[words.number(str(cell)) == 1 for cell in column] for column in columns], axis=0) == 1).all())


def _side_by_side(frame: Frame, shown: Frame, known: set[str]) -> dict[str, Frame]:
    """Read columns such as cracked_1 and cracked_2 of a known concept, or cracked_rater1 and r2_cracked of any."""
    by_concept: dict[str, dict[str, str]] = {}
    for name in (name for name in shown.columns if name_key(name) not in known):
        match = next(filter(None, (pattern.fullmatch(name) for pattern in _SIDE_BY_SIDE)), None)
        if match and (name_key(match["concept"]) in known or not match["rater"].isdecimal()):
            by_concept.setdefault(match["concept"], {})[match["rater"]] = name
    by_concept = {
        concept: own
        for concept, own in by_concept.items()
        if len(own) > 1 and concept not in shown.columns and not _are_one_hot([shown.columns[n] for n in own.values()])
    }
    theirs = {name for own in by_concept.values() for name in own.values()}
    common = {name: values for name, values in frame.columns.items() if name not in theirs}
    # A label that stands alone is one vote. Ids, classes and the like go to every rater.
    about_rows = {name: values for name, values in common.items() if not _holds_labels(name, values, known)}
    return {
        rater: replace(
            frame,
            columns=(about_rows if turn else common)
            | {concept: frame.columns[own[rater]] for concept, own in by_concept.items() if rater in own},
        )
        for turn, rater in enumerate(sorted({rater for own in by_concept.values() for rater in own}))
    }


def _holds_labels(name: str, values: np.ndarray, known: set[str]) -> bool:
    is_concept = name_key(name) in {key.partition("=")[0] for key in known}
    return is_concept or (words.is_yes_no(values) and name_key(name) not in words.NOT_CONCEPTS)
