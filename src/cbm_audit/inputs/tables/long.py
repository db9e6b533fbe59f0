"""Long tables, with a row for each image and concept, turned into a row for each image."""

import re
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.frame import MAX_CELLS, Frame
from cbm_audit.inputs.tables.ids import FEW_ROWS, counts_rows, id_of
from cbm_audit.inputs.tables.settings import TableSettings

_CONCEPT = re.compile(r"(concept|attribute|attr|variable|tag)([ _]?(name|id))?|label[ _]?name")
_PERHAPS_CONCEPT = re.compile(r"(label|feature|finding|category|property|question|name)([ _]?(name|id))?|tags|labels")
_VALUE = re.compile(r"value|(is[ _]?)?present|presence|answer|confidence|score|probability")
_CERTAINTIES = {"1", "2", "3", "4", "not visible", "guessing", "probably", "definitely"}
RATER_WORDS = "rater|annotator|worker|reader|rad|radiologist|grader|labell?er|observer|expert|coder|judge|reviewer"
_RATER = re.compile(rf"({RATER_WORDS})([ _]?(id|name))?|completed[ _]by")
_ROLES = (*words.CLASS_COLUMNS, *words.SPLIT_COLUMNS, *words.GROUP_COLUMNS, *words.PREDICTION_COLUMNS)
_OF_THE_IMAGE = (*words.SPLIT_COLUMNS, "class")
_MOST_COLUMNS = 20
_MOST_WITHOUT_HEADER = 5
_REPEATS = 1.2  # rows an id, from which on repeats are no slip
NOT_VISIBLE = 1  # CUB's lowest certainty


@dataclass(frozen=True)
class LongColumns:
    id: str
    concept: str
    value: str | None = None  # without one, the table lists what is present


def find_columns(frame: Frame, settings: TableSettings) -> LongColumns | None:
    """Find the columns of a long table's id, concept and value. Return None if the table isn't long."""
    roles = _as_given(frame, settings)
    if roles is None and 2 <= len(frame.columns) <= _MOST_COLUMNS and not frame.vectors:
        return _by_names(frame, settings) if frame.has_names else _by_places(frame)
    return roles


def repeats(values: np.ndarray) -> bool:
    counts = pd.Series(values, dtype=object).value_counts().drop("", errors="ignore")
    return counts.sum() >= _REPEATS * len(counts) > 0


def have_repeats(frame: Frame, names: list[str]) -> bool:
    """Whether any two rows agree in all those columns."""
    return bool(pd.DataFrame({name: frame.columns[name] for name in names}).duplicated().any())


def names_raters(name: str) -> bool:
    return bool(_RATER.fullmatch(name_key(name)))


def key_columns(frame: Frame, settings: TableSettings) -> list[str]:
    """Return the columns that say what a row is about: its image and, in a long table, its concept."""
    if given := _as_given(frame, settings):
        return [given.id, given.concept]
    ids = _id_column(frame, settings)
    concepts = [name for name in frame.columns if _is_concept(name) or _PERHAPS_CONCEPT.fullmatch(name_key(name))]
    return [ids, *concepts] if ids else []


def _as_given(frame: Frame, settings: TableSettings) -> LongColumns | None:
    names = [frame.find((name_key(name),)) for name in settings.long_columns]
    if not names or None in names:
        return None
    roles = LongColumns(*map(str, names))
    # Every table without a header has columns of these numbers.
    is_another = not frame.has_names and not (repeats(frame.columns[roles.id]) and _names_concepts(frame, roles))
    return None if is_another else roles


def _names_concepts(frame: Frame, roles: LongColumns) -> bool:
    values = frame.columns[roles.concept]
    return repeats(values) and not words.is_yes_no(values) and not words.has_fractions(values)


def _id_column(frame: Frame, settings: TableSettings) -> str | None:
    if settings.id_column and (given := frame.find((name_key(settings.id_column),))):
        return given
    known, ranks = set(settings.ids or ()), {}
    for name, values in frame.columns.items():
        if values.dtype.kind == "f" and words.has_fractions(values[:20]):
            continue
        first = set(map(id_of, pd.unique(values[:1000]) if values.dtype.kind in "biuf" else values[:1000])) - {""}
        are_files = bool(first) and all(map(words.FILE_NAME.fullmatch, first))
        are_known = not all(map(str.isdecimal, first)) and not known.isdisjoint(first)
        is_named = name_key(name) in settings.id_names
        if (are_known or are_files or is_named or words.is_named_like_ids(name)) and not _is_concept(name):
            ranks[name] = (are_known, are_files, not counts_rows(values), is_named)
    return max(ranks, key=ranks.__getitem__, default=None)


def _is_concept(name: str) -> bool:
    return bool(_CONCEPT.fullmatch(name_key(name)))


def _by_names(frame: Frame, settings: TableSettings) -> LongColumns | None:
    def named(pattern: re.Pattern[str], among: list[str]) -> list[str]:
        return [name for name in among if pattern.fullmatch(name_key(name))]

    names = list(frame.columns)
    concepts = [name for name in named(_CONCEPT, names) if not words.is_yes_no(frame.columns[name])]
    concepts.sort(key=lambda name: name_key(name).endswith("id"))  # a name says more than a number
    values = named(_VALUE, names)
    ids = _id_column(frame, settings)
    candidates = concepts or named(_PERHAPS_CONCEPT, names)
    if ids is None and candidates and values and names[0] not in (*candidates, *values):
        ids = names[0]
    if ids is None:
        return None
    if not repeats(frame.columns[ids]):  # each image may have been asked about one concept
        is_plain = concepts and len(values) == 1 and len(names) == 3
        return LongColumns(ids, concepts[0], values[0]) if is_plain else None
    others = [name for name in names if name != ids and not counts_rows(frame.columns[name])]
    varying = [
        name
        for name in others
        if _names_concepts(frame, LongColumns(ids, name)) and not have_repeats(frame, [ids, name])
    ]
    concepts, raters = concepts or named(_PERHAPS_CONCEPT, varying), named(_RATER, names)
    rest = [name for name in others if name not in (*concepts, *raters) and name_key(name) not in _OF_THE_IMAGE]
    if concepts and (len(values) == 1 or len(rest) <= 1):
        return LongColumns(ids, concepts[0], next(iter(values or rest), None))
    if varying and not raters:
        value = [name for name in values + others if name != varying[0]][:1]
        raise _unclear(frame, [ids, varying[0], *value])
    return None


def _by_places(frame: Frame) -> LongColumns | None:
    """Find the columns of a table without a header: the id comes first, then the concept, then the value."""
    if len(frame.columns) > _MOST_WITHOUT_HEADER:
        return None
    roles = LongColumns(*list(frame.columns)[:3])
    ids = frame.columns[roles.id]
    are_numbers = words.number(id_of(ids[0])) is not None
    if are_numbers and (frame.rows <= FEW_ROWS or words.has_fractions(ids) or words.is_yes_no(ids)):
        return None
    if not (repeats(ids) and _names_concepts(frame, roles) and not have_repeats(frame, [roles.id, roles.concept])):
        return None
    if are_numbers and roles.value is None:
        return None
    value = frame.columns[roles.value] if roles.value else None
    if are_numbers and value is not None and len(words.known_words(value)) > 3 and not words.has_fractions(value):
        return None  # a matrix of counts
    if any(words.is_yes_no(frame.columns[name]) for name in list(frame.columns)[3:]):
        raise _unclear(frame, list(frame.columns)[:3])
    return roles


def _unclear(frame: Frame, columns: list[str]) -> InputError:
    return InputError(
        f"{frame.origin}: has duplicate ids in {columns[0]!r}, with a row for each value of {columns[1]!r}. If those "
        f"values are raters, give --rater-column {shlex.quote(columns[1])}. If they are concepts, give "
        f"--long-columns {shlex.quote(','.join(columns))} (long_columns in Python or a study), which names the columns "
        "of the id, the concept and the value. Otherwise keep one row an id."
    )


def _numbered(frame: Frame, name: str, *, are_ids: bool) -> tuple[np.ndarray, list[str]]:
    """Return each row's place among the column's distinct values, and those values."""
    codes, tokens = words.tokens(frame.columns[name])
    texts = [id_of(token) if are_ids or words.NUMBER.fullmatch(token) else token for token in tokens]
    is_blank = np.array([not text for text in texts])[codes]
    if is_blank.any():
        what = "id" if are_ids else "concept"
        raise InputError(
            f"{frame.place(int(np.argmax(is_blank)), name)}: has no {what}. Fill it in, or remove the row."
        )
    key = str if are_ids else words.category_key
    rarest_first = np.argsort(np.bincount(codes), kind="stable")
    spelling = {key(texts[code]): texts[code] for code in rarest_first}
    distinct = list(dict.fromkeys(spelling[key(text)] for text in texts[:-1]))
    if not are_ids and all(map(str.isdecimal, distinct)):
        distinct.sort(key=int)
    place = {key(text): position for position, text in enumerate(distinct)}
    return np.array([place[key(text)] for text in texts[:-1]])[codes], distinct


def _certainty(frame: Frame, roles: LongColumns) -> str | None:
    """Find the column in which CUB says how sure each annotator was, as a number or in words."""
    is_cub = not frame.has_names and roles == LongColumns("0", "1", "2")
    name = frame.find(("3",) if is_cub else ("certainty_id", "certainty id", "certainty"))
    return name if name and words.known_words(frame.columns[name]) <= _CERTAINTIES else None


def _refuse_conflicts(frame: Frame, roles: LongColumns, cells: np.ndarray, values: np.ndarray) -> None:
    """Refuse two values for one pair of id and concept. `cells` numbers each row's pair."""
    codes, tokens = words.tokens(values)
    answers = pd.DataFrame(
        {"cell": cells, "value": pd.factorize(np.array(list(map(words.code_key, tokens))))[0][codes]}
    )
    distinct = answers.drop_duplicates()
    if len(again := distinct.index[distinct["cell"].duplicated()]):
        row, first = int(again[0]), int(np.argmax(cells == cells[again[0]]))
        raise InputError(
            f"{frame.origin}, {frame.line(row)}: gives {str(frame.columns[roles.id][row])!r} another value for "
            f"{str(frame.columns[roles.concept][row])!r} than {frame.line(first)} does. Keep one row for each id and "
            "concept, or name the column of raters with --rater-column."
        )


def pivoted(frame: Frame, settings: TableSettings) -> Frame:
    """Give a long table a column for each concept. A pair of id and concept that it lacks becomes a blank."""
    roles = LongColumns(str(frame.layout.id_column), *frame.layout.long_columns)
    rows, ids = _numbered(frame, roles.id, are_ids=True)
    places, concepts = _numbered(frame, roles.concept, are_ids=False)
    if len(ids) * len(concepts) > MAX_CELLS:
        raise InputError(
            f"{frame.origin}: its {len(ids):,} ids and {len(concepts):,} concepts make over {MAX_CELLS:,} cells. Keep "
            "only the rows of the concepts to audit."
        )
    values = frame.columns[roles.value] if roles.value else np.ones(frame.rows)
    _refuse_conflicts(frame, roles, rows * len(concepts) + places, values)
    notes, used = frame.notes, {roles.id, roles.concept, roles.value}
    if certainty := _certainty(frame, roles):
        codes, tokens = words.tokens(frame.columns[certainty])
        is_hidden = np.array([token.lower() in (str(NOT_VISIBLE), "not visible") for token in tokens])[codes]
        used.add(certainty)
        if is_hidden.any():
            values = np.where(is_hidden, "NA", values.astype(object))
            notes += (not_visible_note(frame.origin, certainty, int(is_hidden.sum())),)
    table = np.full((len(concepts), len(ids)), np.nan, dtype=float if values.dtype.kind in "biuf" else object)
    table[places, rows] = values
    columns = dict(zip(concepts, table, strict=True))

    first_rows = np.unique(rows, return_index=True)[1]
    left_out = dict(frame.left_out)
    for name in (name for name in frame.columns if name not in used):
        codes = words.tokens(frame.columns[name])[0]
        has_a_role = name_key(name) in (*_ROLES, name_key(settings.class_column)) and name not in columns
        if has_a_role and np.array_equal(codes[first_rows][rows], codes):
            columns[name] = frame.columns[name][first_rows]
        else:
            left_out[name] = "not the id, concept or value of a long table"
    return Frame(
        columns, len(ids), frame.origin, ids, decimal=frame.decimal, notes=notes, layout=frame.layout, left_out=left_out
    )


def not_visible_note(origin: str, column: str, count: int) -> str:
    return (
        f"{count:,} labels in {origin} have certainty 1, CUB's 'not visible', so they are unknown. To read them as "
        f"written, give --ignore {shlex.quote(column)}."
    )
