"""What the user, and the inputs read so far, say about how to read a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.inputs.tables.words import ID_COLUMNS, SPLITS, UNKNOWN, code_key

DATASET_OPTIONS = (
    "id_column",
    "ignore",
    "class_column",
    "split_codes",
    "label_codes",
    "list_separator",
    "long_columns",
)
READING_OPTIONS = (*DATASET_OPTIONS, "rater_column", "types")
GRADED = ("ordinal", "continuous")
TYPES = ("binary", "categorical", *GRADED)
MEANINGS = ("present", "absent", "unknown", "category")
SEPARATOR_NAMES = {"space": " ", "none": ""}
_EVERY_COLUMN = ""


@dataclass(frozen=True)
class TableSettings:
    id_column: str | None = None
    ignore: tuple[str, ...] = ()
    class_column: str | None = None
    split_codes: Mapping[str, str] = field(default_factory=dict)
    label_codes: Mapping[str, str] = field(default_factory=dict)  # a cell's `code_key` -> one of MEANINGS
    list_separators: Mapping[str, str] = field(default_factory=dict)  # column -> what joins values; "" if nothing does
    long_columns: tuple[str, ...] = ()  # of the id, the concept and, if there is one, the value
    rater_column: str | None = None
    types: Mapping[str, str] = field(default_factory=dict)  # a concept's `name_key` -> one of TYPES
    id_names: tuple[str, ...] = ID_COLUMNS  # the headings that mark a column of ids
    ids: list[str] | None = None  # those of the rows that the table will be joined to
    rows: int | None = None  # how many those rows are
    taken: tuple[Column, ...] = ()  # the columns that serve as class, split, group or prediction
    unread_above: float = np.inf  # a larger array of scores is left where it is

    @classmethod
    def of(
        cls,
        id_column: str | None = None,
        ignore: Sequence[str] | None = None,
        class_column: str | None = None,
        split_codes: Mapping[Any, str] | None = None,
        label_codes: Mapping[Any, str] | None = None,
        list_separator: str | Mapping[str, str] | None = None,
        long_columns: str | Sequence[str | int] | None = None,
        rater_column: str | None = None,
        types: Mapping[str, str] | None = None,
        **unknown: Any,
    ) -> "TableSettings":
        """Check the READING_OPTIONS. None, or an empty value, is an option that wasn't given."""
        for name in unknown:
            raise InputError(f"There is no keyword {name!r}. {choices(name, READING_OPTIONS)}")
        names = [ignore] if isinstance(ignore, str) and ignore else ignore or ()
        return cls(
            id_column=id_column or None,
            ignore=tuple(map(str, names)),
            class_column=class_column or None,
            split_codes=_split_codes(split_codes or {}),
            label_codes=_label_codes(label_codes or {}),
            list_separators=_list_separators(list_separator or {}),
            long_columns=_long_columns(long_columns or ()),
            rater_column=rater_column or None,
            types=_types(types or {}),
        )

    def for_rows(self, ids: list[str] | None, rows: int | None) -> "TableSettings":
        return replace(self, ids=ids, rows=rows)

    def after(self, *inputs: Activations | Labels | Column | None) -> "TableSettings":
        """Return settings that expect the rows of those inputs. The first that has ids gives them."""
        given = [each for each in inputs if each]
        ids = self.ids or next((each.ids for each in given if each.ids), None)
        return self.for_rows(ids, self.rows or next((each.values.shape[0] for each in given), None))

    def separator_of(self, column: str) -> str | None:
        """Return what the user said joins a column's values: "" for nothing, and None if they didn't say."""
        return self.list_separators.get(name_key(column), self.list_separators.get(_EVERY_COLUMN))

    def is_graded(self, concept: str) -> bool:
        return self.types.get(name_key(concept)) in GRADED

    def names_ids(self, heading: object) -> bool:
        return name_key(heading) in self.id_names or (self.id_column and name_key(self.id_column)) == name_key(heading)

    def check_all_used(self, headings: Iterable[str]) -> None:
        """Refuse an option that names none of the tables' `headings`, since it would silently do nothing."""
        seen = {name_key(name): name for name in headings if name}
        named = [
            ("id_column", self.id_column),
            ("class_column", self.class_column),
            ("rater_column", self.rater_column),
        ]
        named += [("ignore", name) for name in self.ignore]
        named += [("list_separator", name) for name in self.list_separators if name != _EVERY_COLUMN]
        named += [("long_columns", name) for name in self.long_columns]
        for key, name in named:
            if name is not None and name_key(name) not in seen:
                raise InputError(
                    f"--{key.replace('_', '-')} ({key}): no table has a column {name!r}. "
                    + choices(name, seen.values(), 20)
                )


def _split_codes(given: Mapping[Any, str]) -> dict[str, str]:
    codes = {}
    for code, part in given.items():
        if name_key(part) not in SPLITS:
            raise InputError(f"The split code {code!r} is said to mean {part!r}. Give 'train' or 'test'.")
        codes[name_key(id_key(code))] = SPLITS[name_key(part)]
    return codes


def _label_codes(given: Mapping[Any, str]) -> dict[str, str]:
    codes = {}
    for code, meaning in given.items():
        if name_key(meaning) not in MEANINGS:
            raise InputError(f"The label code {code!r} is said to mean {meaning!r}. {choices(meaning, MEANINGS)}")
        key = "" if name_key(code) == "blank" else code_key(str(code))
        codes[key] = name_key(meaning)
        if (key == "" and codes[key] == "present") or (key in UNKNOWN and codes[key] == "category"):
            raise InputError(f"The label code {code!r} can't mean {meaning!r}. Give 'absent' or 'unknown'.")
    return codes


def _types(given: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"types: is a {type(given).__name__}. Give a mapping, as in {{'grade': 'ordinal'}}.")
    for concept, kind in given.items():
        if name_key(kind) not in TYPES:
            raise InputError(f"--type (types): {concept!r} is said to be {kind!r}. {choices(kind, TYPES)}")
    return {name_key(concept): name_key(kind) for concept, kind in given.items()}


def _list_separators(given: str | Mapping[str, str]) -> dict[str, str]:
    by_column = {_EVERY_COLUMN: given} if isinstance(given, str) else given
    return {name_key(column): SEPARATOR_NAMES.get(mark, mark) for column, mark in by_column.items()}


def _long_columns(given: str | Sequence[str | int]) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (given.split(",") if isinstance(given, str) else given))
    if len(names) not in (0, 2, 3) or len(set(map(name_key, names))) < len(names):
        raise InputError(
            f"--long-columns (long_columns) got {some(names)}. Name the columns of the id, the concept and the value, "
            "as in image,attribute,present."
        )
    return names
