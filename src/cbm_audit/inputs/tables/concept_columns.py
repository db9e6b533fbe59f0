"""A table's columns as concepts: labels, scores, categories and lists of values."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Labels, Reading
from cbm_audit.inputs.grades import refuse_unexplained_one, with_grades_apart
from cbm_audit.inputs.label_values import LABEL_KINDS, checked, code_option, refuse, with_codes_read
from cbm_audit.inputs.reading import concept_counts
from cbm_audit.inputs.tables import other_columns, words
from cbm_audit.inputs.tables.cells import numbers, texts
from cbm_audit.inputs.tables.frame import MAX_CELLS, Frame
from cbm_audit.inputs.tables.ids import holds_fractions
from cbm_audit.inputs.tables.lists import BRACKETS, Lists, find_lists
from cbm_audit.inputs.tables.nested import with_concepts_spread
from cbm_audit.inputs.tables.other_columns import MANY_TEXTS, MAX_CATEGORIES, ODD_NUMBER
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.inputs.tables.signed_lists import with_signed_lists_spread
from cbm_audit.inputs.tables.unknown_words import doubted_values, with_words_read, words_for_unknown

_A_ROLE = "the class, split, group or prediction"
_BLANK_OPTION = code_option("blank", "absent")


class NoConceptsError(InputError):
    """The table is sound, but none of its columns is a concept."""


@dataclass
class _Found:
    """What the columns read so far have given."""

    concepts: list[tuple[str, np.ndarray]] = field(default_factory=list)
    categorical: dict[str, np.ndarray] = field(default_factory=dict)
    lists: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # the user is warned of these
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def _is_categorical(values: np.ndarray) -> bool:
    """Whether a column's words are categories. A word among numbers, or among both yes and no, is an error."""
    if values.dtype.kind in "biuf":
        return False
    distinct = words.known_words(values)
    are_decimals = any(ODD_NUMBER.fullmatch(word) and re.search(r"\d[.,]\d", word) for word in distinct)
    if are_decimals or any(map(words.NUMBER.fullmatch, distinct)) or (distinct & words.YES and distinct & words.NO):
        return False
    return any(words.number(word) is None for word in distinct)


def _coded_numbers(frame: Frame, name: str, settings: TableSettings, kind: str) -> np.ndarray:
    column = numbers(frame, name)
    if not settings.label_codes:
        return column
    if kind == "truth":
        refuse_unexplained_one(frame.origin, name, column, settings.label_codes)
    read = with_codes_read(column[:, None], settings.label_codes, kind)[:, 0]
    return np.where(np.isnan(column) & ~words.are_blank(frame.columns[name]), np.nan, read)  # NA is no blank


def _lists_in(frame: Frame, name: str, settings: TableSettings, wanted: set[str], why: str | None) -> Lists:
    """Find the lists in a column, even if there is a reason `why` it is no concept: many texts may be few values."""
    values = frame.columns[name]
    is_named = name_key(name) in settings.list_separators
    if values.dtype.kind != "O" or not (why in (None, MANY_TEXTS) or is_named):
        return Lists()
    cells = [token for token in dict.fromkeys(words.tokens(values)[1]) if token.casefold() not in words.UNKNOWN]
    if why is None or is_named:
        return find_lists(frame.origin, name, cells, settings, wanted)
    try:
        lists = find_lists(frame.origin, name, cells, settings, wanted)
    except InputError as unclear:
        return Lists(note=str(unclear))
    listed = [value for parts in lists.parts.values() for value in parts]
    return lists if lists.separator == BRACKETS or len(listed) >= 2 * len(set(listed)) > 0 else Lists()


def _is_known(frame: Frame, name: str, column: np.ndarray, settings: TableSettings) -> np.ndarray:
    """Mark which of a column's `texts` are known. A blank that means absent is known to hold none of the values."""
    return pd.notna(column) | (words.are_blank(frame.columns[name]) & (settings.label_codes.get("") == "absent"))


def _doubted(found: _Found, frame: Frame, values: set[str], settings: TableSettings) -> dict[str, str]:
    doubted = doubted_values(values, settings.label_codes)
    if doubted:
        found.notes.append(
            f"In {frame.origin}, {some(sorted(doubted))} were read as unknown. For a value of its own, give "
            f"{code_option(min(doubted), 'category')}."
        )
    return doubted


def _add_categories(found: _Found, frame: Frame, name: str, settings: TableSettings) -> None:
    column = texts(frame.columns[name])
    coded = {value for value in set(column) - {None} if settings.label_codes.get(words.code_key(value)) == "unknown"}
    for value in (*coded, *_doubted(found, frame, set(column) - {None}, settings)):
        column[column == value] = None
    categories = sorted(set(column) - {None}, key=name_key)
    if len(categories) > MAX_CATEGORIES:
        raise InputError(f"{frame.origin}: the column {name!r} has {len(categories)} different values. Remove it.")
    known = found.categorical[name_key(name)] = _is_known(frame, name, column, settings)
    found.concepts += [(f"{name}={value}", np.where(known, column == value, np.nan)) for value in categories]


def _add_lists(found: _Found, frame: Frame, name: str, lists: Lists, settings: TableSettings, wanted: set[str]) -> None:
    """Add a concept for each listed value. The others are absent, unless the cell also lists a word for unknown."""
    codes, tokens = words.tokens(frame.columns[name])
    pairs = [(code, value) for code, token in enumerate(tokens) for value in lists.parts.get(token, ())]
    listed = [value for _, value in pairs]
    unknown = {
        value for value in words_for_unknown(listed) if settings.label_codes.get(words.code_key(value)) != "category"
    }
    unknown |= {value for value in listed if settings.label_codes.get(words.code_key(value)) == "unknown"}
    spelt = texts(np.array([None if value in unknown else value for value in listed], dtype=object))
    doubted = _doubted(found, frame, set(spelt) - {None}, settings)
    values = sorted(
        set(spelt) - {None, *doubted}, key=lambda value: (len(value) if value.isdecimal() else np.inf, name_key(value))
    )
    if len(values) * frame.rows > MAX_CELLS:
        raise InputError(
            f"{frame.origin}: the column {name!r} lists {len(values):,} values. Leave it out with --ignore."
        )
    blank_is_absent = settings.label_codes.get("") == "absent"
    is_whole = np.array([token in lists.parts or (blank_is_absent and not token) for token in tokens])
    is_whole[[code for (code, _), value in zip(pairs, spelt, strict=True) if value is None]] = False
    table = np.tile(np.where(is_whole, 0.0, np.nan), (len(values), 1))
    place = {value: position for position, value in enumerate(values)}
    for (code, _), value in zip(pairs, spelt, strict=True):
        if value in doubted:
            table[place[doubted[value]], code] = np.nan
        elif value is not None:
            table[place[value], code] = 1

    # Other inputs may name a tag without its column.
    names = [f"{name}={value}" for value in values]
    if wanted.isdisjoint(map(name_key, names)) and not wanted.isdisjoint(map(name_key, values)):
        names = values
    found.concepts += zip(names, table[:, codes], strict=True)
    found.categorical[name_key(name)] = is_whole[codes]
    found.lists[name] = lists.separator.replace(words.LINE_BREAK, "\n")
    if "" not in settings.label_codes and (blanks := words.are_blank(frame.columns[name]).sum()):
        found.notes.append(
            f"{blanks:,} empty cells in the column {name!r} of {frame.origin} were read as unknown. If they mean that "
            f"no value applies, give {_BLANK_OPTION}."
        )


def labels_from_frame(frame: Frame, settings: TableSettings, kind: str, wanted: list[str] | None = None) -> Labels:
    """Read a table's concepts. `kind` is as for `checked`, and `wanted` are names known to be concepts.

    In a table without names every column counts, or later ones would shift.
    """
    keys = set(map(name_key, wanted or []))
    found = _Found()
    if kind in LABEL_KINDS:
        frame = with_signed_lists_spread(_without_roles(found, frame, settings), settings, keys)
    else:
        frame = frame.without({name: _A_ROLE for name in frame.columns if _is_no_score(frame, name, settings)})
    frame = with_words_read(with_concepts_spread(frame, keys, binary=kind == "truth"), settings.label_codes)
    are_ranks = kind != "truth" and other_columns.is_table_of_ranks(frame)
    for name in frame.columns:
        try:
            _add_column(found, frame, name, settings, keys, kind, are_ranks)
        except InputError as error:
            found.problems.append(str(error))
    if kind == "labels" and frame.has_names and not are_ranks:
        found.left_out |= dict.fromkeys(other_columns.odd_counts(dict(found.concepts), keys), "measurements")
        found.concepts = [(name, column) for name, column in found.concepts if name not in found.left_out]
    if not found.concepts:
        refuse(found.problems, frame.origin)
        others = some(f"{name} ({why})" for name, why in (found.left_out | frame.left_out).items())
        what = "labels of 1 and 0" if kind == "truth" else "labels or scores"
        listed = f" It has {others}." if others else ""
        raise NoConceptsError(
            f"{frame.origin}: has no column of concepts.{listed} Give each concept a column of {what}."
        )
    if kind not in LABEL_KINDS:
        found.notes += _doubts_about_whole_numbers(frame, found, are_ranks)
    labels = _labels(frame, found)
    if kind == "truth":
        labels = with_grades_apart(labels, labels.names or [], settings, frame.place)
    labels = checked(labels, settings.label_codes, kind, frame.place, found.problems)
    labels = _finished(labels, frame, found, keys)
    return _with_only_presence_settled(labels, frame, settings) if kind in LABEL_KINDS else labels


def _is_no_score(frame: Frame, name: str, settings: TableSettings) -> bool:
    has_a_role = name_key(name) in (*words.NOT_CONCEPTS, "group", "prediction") and not holds_fractions(
        frame.columns[name]
    )
    return has_a_role or other_columns.serves_otherwise(name, frame.columns[name], settings)


def _without_roles(found: _Found, frame: Frame, settings: TableSettings) -> Frame:
    roles = []
    for name, values in frame.columns.items():
        key = name_key(name)
        if other_columns.serves_otherwise(name, values, settings) or (
            key in words.NOT_CONCEPTS
            and not holds_fractions(values)
            and not _label_lists_concepts(frame, name, settings)
        ):
            roles.append(name)
            if words.is_yes_no(values) and key != name_key(settings.class_column):
                found.left_out[name] = "the class, split or group; if it is a concept, rename it"
        elif other_columns.holds_split(name, values, settings):
            roles.append(name)
        elif key == "group" and other_columns.holds_groups(values):
            roles.append(name)
            found.left_out[name] = "the group; if it is a concept, rename it"
    return frame.without(dict.fromkeys(roles, _A_ROLE))


def _label_lists_concepts(frame: Frame, name: str, settings: TableSettings) -> bool:
    """Whether a column 'label' holds concepts and not the class: it lists values, and no other column has any."""
    if name_key(name) in settings.list_separators:
        return bool(settings.separator_of(name))
    is_alone = all(name_key(other) in words.NOT_CONCEPTS for other in frame.columns) and not frame.vectors
    return name_key(name) == "label" and is_alone and bool(_lists_in(frame, name, settings, set(), None).parts)


def _add_column(
    found: _Found, frame: Frame, name: str, settings: TableSettings, wanted: set[str], kind: str, are_ranks: bool
) -> None:
    if settings.is_graded(name) and kind != "logits":
        found.concepts.append((name, numbers(frame, name)))
    elif settings.types.get(name_key(name)) == "categorical" and kind != "logits":
        _add_categories(found, frame, name, settings)
    else:
        _add_undeclared(found, frame, name, settings, wanted, kind, are_ranks)


def _add_undeclared(
    found: _Found, frame: Frame, name: str, settings: TableSettings, wanted: set[str], kind: str, are_ranks: bool
) -> None:
    values = frame.columns[name]
    why = other_columns.why_text_is_no_concept(name, values) if frame.has_names else None
    lists = _lists_in(frame, name, settings, wanted, why) if kind in LABEL_KINDS else Lists()
    if lists.note:
        found.notes.append(lists.note)
    if lists.parts:
        _add_lists(found, frame, name, lists, settings, wanted)
    elif why:
        found.left_out[name] = why
    elif (has_words := _is_categorical(values)) and kind in LABEL_KINDS:
        _add_categories(found, frame, name, settings)
    elif has_words and frame.has_names:
        found.left_out[name] = "words"
    else:
        column = _coded_numbers(frame, name, settings, kind)
        why = other_columns.why_numbers_are_no_concept(frame, name, column, kind == "truth", are_ranks)
        if why and frame.has_names and name_key(name) not in wanted:
            found.left_out[name] = why
        else:
            found.concepts.append((name, column))


def _with_only_presence_settled(labels: Labels, frame: Frame, settings: TableSettings) -> Labels:
    """Ask what blanks mean in a table where nothing is absent, since it may list only what is present."""
    counts = labels.reading.concepts or () if labels.reading else ()
    if "" in settings.label_codes or any(c.absent or c.scored for c in counts) or not any(c.unknown for c in counts):
        return labels
    if frame.layout.long_columns:
        raise InputError(
            f"{frame.origin}: lists only what is present. If the concepts that it doesn't list for an id are absent, "
            f"give {_BLANK_OPTION}, and otherwise {code_option('blank', 'unknown')} (label_codes in Python or a study)."
        )
    if not any(concept.present for concept in counts):
        return labels
    note = f"Nothing in {frame.origin} is absent. If its empty cells mean absent, give {_BLANK_OPTION}."
    return replace(labels, notes=[*labels.notes, note])


def _labels(frame: Frame, found: _Found) -> Labels:
    """Stack the concepts, under the names that messages and --ignore use."""
    names = [frame.repeated.get(name, name) for name, _ in found.concepts]
    values = np.array([column for _, column in found.concepts]).T
    notes = [*frame.notes, *found.notes]
    if listed := ", ".join(f"{name!r} ({why})" for name, why in found.left_out.items()):
        notes.append(f"These columns of {frame.origin} weren't read as concepts: {listed}.")
    if "measurements" in found.left_out.values():
        notes[-1] += " To audit grades or measurements, give --type NAME=ordinal or --type NAME=continuous."
    return Labels(values, frame.ids, names, frame.origin, frame.ids_are_index, found.categorical, notes)


def _finished(labels: Labels, frame: Frame, found: _Found, wanted: set[str]) -> Labels:
    """Add the record of the reading, and drop names that only number the columns."""
    names = labels.names or []
    from_zero, from_one = ([str(start + place) for place in range(len(names))] for start in (0, 1))
    are_places = names == from_zero or (not frame.has_names and not found.categorical)
    are_numbered = bool(frame.layout.long_columns) and names == from_one and not wanted.issuperset(names)
    rows, columns = labels.values.shape
    counts = concept_counts(labels.as_given, names)
    left_out = frame.left_out | found.left_out
    reading = Reading(frame.origin, frame.layout, rows, columns, counts, left_out, found.lists)
    return replace(
        labels, names=None if are_places or are_numbered else names, reading=reading, headings=frame.headings
    )


def _doubts_about_whole_numbers(frame: Frame, found: _Found, are_ranks: bool) -> list[str]:
    if are_ranks and frame.ids is None and len(found.concepts) > 1:
        return [f"Every column of {frame.origin} was read as ranks. If one holds ids, name it with --id-column."]
    whole = [name for name, column in found.concepts if not has_fractions(column[:20]) and not has_fractions(column)]
    counts = [name for name, column in found.concepts if name in whole and np.fmax.reduce(column) > 1]
    if are_ranks or not counts or len(whole) > len(found.concepts) / 2:
        return []
    return [
        f"Unlike the other scores in {frame.origin}, those of {some(counts)} are whole numbers. If they are no "
        "concept, leave them out with --ignore."
    ]
