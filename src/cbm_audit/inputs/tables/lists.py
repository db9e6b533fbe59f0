"""Cells that list several of their column's values, such as 'red;blue', and those that only look so."""

import ast
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from statistics import median
from typing import Any

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.inputs.tables import words
from cbm_audit.inputs.tables.settings import SEPARATOR_NAMES, TableSettings

BRACKETS = "brackets"
_ALWAYS = (";", "|", words.LINE_BREAK)  # no value holds these
_OFTEN = (",", "&", "+", " and ")
_WITHIN_VALUES = (" ", "-", "_")
_BETWEEN_NUMBERS = (*_ALWAYS, ",", "&", "+", " ")  # others make ranges, fractions and dates
_OTHER_MARK = re.compile(r"[^\w\s\-.'’()\[\]%=<>?\u0300-\u036f\u0900-\u0dff]")  # noqa: RUF001
_PROSE = {"a", "an", "the", "of", "in", "on", "at", "is", "with", "without", "not", "no", "to", "too", "or"}
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|c?\(\s*['\"].*\)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_HEADED = re.compile(r"(.+(?: - |: )).+")
_DIGITS = re.compile(r"\W*\d[\W\d]*")
_MOST_WORDS = 6
Parts = dict[str, list[str]]  # a cell's text -> the values that it lists


class _Kind(Enum):
    LISTS = 1
    UNCLEAR = 2
    PERHAPS_LISTS = 3
    WHOLE_VALUES = 4


@dataclass(frozen=True)
class Lists:
    """What was found in one column. Without `parts`, each cell is one value."""

    parts: Parts = field(default_factory=dict)
    separator: str = ""
    note: str | None = None


def option_for(column: str, separator: str) -> str:
    names = {mark: name for name, mark in SEPARATOR_NAMES.items()}
    return f"--list-separator {shlex.quote(f'{column}={names.get(separator, separator.strip())}')}"


def find_lists(origin: str, column: str, cells: list[str], settings: TableSettings, wanted: set[str]) -> Lists:
    """`cells` are the column's distinct known texts.

    `wanted` holds the name keys of the concepts that other inputs have, which can settle an unclear case.
    """
    given = settings.separator_of(column)
    if given == "":
        return Lists()
    if any(map(_BRACKETED.fullmatch, cells)) and (unpacked := _unpacked(cells)):
        return Lists(unpacked, BRACKETS)
    if given is not None:
        parts = _split_all(cells, given)
        is_named = name_key(column) in settings.list_separators
        are_lists = is_named or (_lists_of_several(parts) and _may_split(parts, given))
        return Lists(_with_headings(parts), given) if are_lists else Lists()
    splits = {mark: _split_all(cells, mark) for mark in _marks(cells)}
    kinds = {
        mark: _settled(_judge(parts, mark), parts, mark, column, wanted)
        for mark, parts in splits.items()
        if _lists_of_several(parts) and _may_split(parts, mark)
    }
    if counts := {mark: len(_lists_of_several(splits[mark])) for mark, kind in kinds.items() if kind is _Kind.LISTS}:
        mark = next(mark for mark, count in counts.items() if 4 * count >= max(counts.values()))  # not a stray one
        return Lists(_split_further(_with_headings(splits[mark])), mark)
    unclear = [(mark, kind) for mark, kind in kinds.items() if kind is not _Kind.WHOLE_VALUES]
    if not unclear:
        return Lists()
    mark, kind = unclear[0]
    cell = next(iter(_lists_of_several(splits[mark])))
    if kind is _Kind.PERHAPS_LISTS:
        note = f"In {origin}, {cell!r} was read as one value. If it lists several, give {option_for(column, mark)}."
        return Lists(note=note)
    raise InputError(
        f"{origin}, column {column!r}: {cell[:80]!r} may be one value or a list of several. Give "
        f"{option_for(column, mark)} if it is a list, and {option_for(column, '')} if not (list_separator in Python "
        "or a study)."
    )


def chosen_values(value: Any) -> list[str] | None:
    """The values in a list, or in the choices and labelled regions that Label Studio writes; else None."""
    if isinstance(value, dict):
        chosen = [item for key, item in value.items() if key in ("choices", "taxonomy") or str(key).endswith("labels")]
        return chosen_values(chosen) if chosen or not value else None
    if not isinstance(value, list | tuple | set):
        return None if isinstance(value, float | bytes) else [str(value).strip()]
    found = [chosen_values(item) for item in value]
    return None if None in found else [part for parts in found for part in parts or () if part]


def _in_brackets(cell: str) -> list[str] | None:
    """As JSON, Python, NumPy, R and PostgreSQL write lists."""
    cell = " ".join(cell.split()).removeprefix("c")
    inside = cell[1:-1]
    if not _QUOTED.search(inside):
        by_space = re.fullmatch(r"[\d\s]*", inside)
        return _split(inside, " " if by_space else ",") if inside.strip() else []
    if not _QUOTED.sub("", inside).strip():  # NumPy leaves the commas out
        return [text[1:-1].strip() for text in _QUOTED.findall(inside)]
    try:
        return chosen_values(ast.literal_eval(re.sub(r": ?(null|true|false)\b", ": None", cell)))
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None


def _unpacked(cells: list[str]) -> Parts | None:
    parts = {}
    for cell in cells:
        listed = _in_brackets(cell) if _BRACKETED.fullmatch(cell) else [cell]
        if listed is None:
            return None
        parts[cell] = listed
    # Numbers are values only where they number the concepts: not in boxes, intervals or vectors of labels.
    if _are_numbers(parts) and (len(set(map(len, parts.values()))) == 1 or not _are_counts(parts)):
        return None
    return parts


def _marks(cells: list[str]) -> list[str]:
    """The separators to try, the likeliest first."""
    text = "".join(cells)
    others = sorted(set(_OTHER_MARK.findall(text)) - {*_ALWAYS, *_OFTEN})
    return [mark for mark in (*_ALWAYS, *_OFTEN, *others, " - ", *_WITHIN_VALUES, ".") if mark in text]


def _split(cell: str, mark: str) -> list[str]:
    """A mark within parentheses, or one that ends a value as in 'CD4+', separates nothing."""
    if mark.isalpha():
        mark = f" {mark} "
    if mark in ("+", "-") and cell.endswith(mark):
        return [cell]
    parts = re.split((r"\s" if mark == " " else re.escape(mark)) + r"(?![^(]*\))", cell)
    return [part.strip() for part in parts if part.strip()] or [cell]


def _split_all(cells: Iterable[str], mark: str) -> Parts:
    return {cell: _split(cell, mark) for cell in cells}


def _lists_of_several(parts: Parts) -> Parts:
    return {cell: listed for cell, listed in parts.items() if len(listed) > 1}


def _values(parts: Parts) -> set[str]:
    return set(chain.from_iterable(parts.values()))


def _are_numbers(parts: Parts) -> bool:
    values = _values(parts)
    return bool(values) and all(words.number(value) is not None or _DIGITS.fullmatch(value) for value in values)


def _are_counts(parts: Parts) -> bool:
    return all(re.fullmatch(r"0|[1-9]\d*", value) for value in _values(parts))


def _may_split(parts: Parts, mark: str) -> bool:
    """Not among labels, as in 'yes/no', nor within numbers, as in '0,5' and '1 000'."""
    others = [cell for cell, listed in parts.items() if any(words.number(value) not in (0, 1) for value in listed)]
    if not others or (len(others) == 1 and any(words.number(cell) in (0, 1) for cell in parts)):
        return False
    if not _are_numbers(parts):
        has_labels = {words.number(cell) for cell in parts} >= {0, 1}
        return not has_labels and not any(map(words.NUMBER.fullmatch, _lists_of_several(parts)))
    is_one_number = rf"\d+(,\d+)?|\d{{1,3}}({re.escape(mark)}\d{{3}})+"
    are_single = all(re.fullmatch(is_one_number, cell) for cell in parts)
    return mark in _BETWEEN_NUMBERS and _are_counts(parts) and not are_single


def _judge(parts: Parts, mark: str) -> _Kind:
    """Listed values combine freely, and stand alone. The words of a name keep their places."""
    several = [[name_key(value) for value in listed] for listed in _lists_of_several(parts).values()]
    alone = {name_key(listed[0]) for listed in parts.values() if len(listed) == 1}
    cells_with = Counter(chain(alone, *map(set, several)))
    if sum(any(len(value.split()) > _MOST_WORDS for value in listed) for listed in several) > len(several) / 2:
        return _Kind.WHOLE_VALUES
    of_lone_values = sum(alone.issuperset(listed) for listed in several)
    moving = {listed[0] for listed in several} & {value for listed in several for value in listed[1:]}
    recur = median(cells_with.values()) >= 2
    lengths = set(map(len, parts.values()))
    combine_freely = len(parts) > len(cells_with) and bool(moving) and len(lengths) >= 3

    if mark in _ALWAYS or _are_numbers(parts):
        return _Kind.LISTS
    if mark not in _WITHIN_VALUES:
        if not moving and alone.isdisjoint(chain(*several)):
            return _Kind.WHOLE_VALUES
        is_unspaced = not any(f"{mark.strip()} " in cell for cell in parts)  # unlike 'black & white'
        is_clear = combine_freely or of_lone_values > 0 or (mark in _OFTEN and (recur or is_unspaced))
        return _Kind.LISTS if is_clear else _Kind.UNCLEAR
    if sum(not (_PROSE - alone).isdisjoint(listed) for listed in several) > len(several) / 4:
        return _Kind.WHOLE_VALUES
    if combine_freely or (mark == " " and of_lone_values == len(several) >= 3):
        return _Kind.LISTS
    if 4 * of_lone_values >= len(several):
        return _Kind.UNCLEAR if mark == " " or of_lone_values >= 3 else _Kind.PERHAPS_LISTS
    if recur and moving:
        return _Kind.UNCLEAR
    return _Kind.PERHAPS_LISTS if mark == " " and moving and len(lengths) >= 3 else _Kind.WHOLE_VALUES


def _settled(kind: _Kind, parts: Parts, mark: str, column: str, wanted: set[str]) -> _Kind:
    """Another input may have a concept for a whole cell, or for each value in it."""

    def is_wanted(value: str) -> bool:
        return name_key(f"{column}={value}") in wanted or name_key(value) in wanted

    several = _lists_of_several(parts)
    if any(map(is_wanted, several)):
        return _Kind.WHOLE_VALUES
    if mark not in ("-", "_") and any(all(map(is_wanted, listed)) for listed in several.values()):
        return _Kind.LISTS
    return kind


def _with_headings(parts: Parts) -> Parts:
    """In 'blurred - angular&spiky', the heading belongs to both values, if 'blurred - spiky' is met elsewhere."""

    def headed(listed: list[str]) -> list[str]:
        heading = _HEADED.fullmatch(listed[0])
        return [value if not heading or _HEADED.fullmatch(value) else heading[1] + value for value in listed]

    first = {listed[0] for listed in parts.values()}
    completed = {cell: headed(listed) for cell, listed in parts.items()}
    added = {value for cell, listed in parts.items() for value in completed[cell] if value not in listed}
    return completed if added & first else parts


def _meets(values: list[str], keys: set[str]) -> bool:
    return not keys.isdisjoint(map(name_key, values))


def _split_further(parts: Parts) -> Parts:
    """People mix separators, as in 'red, green and blue', so the values are tried as cells in their turn."""
    for mark in (*_ALWAYS, *_OFTEN, "/"):
        pieces = _split_all(_values(parts), mark)
        several, known = _lists_of_several(pieces), set(map(name_key, pieces))
        if mark not in _ALWAYS:
            if not any(known.issuperset(map(name_key, split)) for split in several.values()):
                continue
            known |= {name_key(piece) for split in several.values() if _meets(split, known) for piece in split}
            several = {value: split for value, split in several.items() if _meets(split, known)}
        parts = {
            cell: [piece for value in listed for piece in several.get(value, [value])] for cell, listed in parts.items()
        }
    return parts
