"""What the user, and the inputs read so far, say about how to read a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import id_key, name_key
from cbm_audit.data.given import Column
from cbm_audit.inputs.tables.words import SPLITS


@dataclass(frozen=True)
class TableSettings:
    id_column: str | None = None
    ignore: tuple[str, ...] = ()
    class_column: str | None = None
    split_codes: Mapping[str, str] = field(default_factory=dict)
    ids: list[str] | None = None  # those of the rows that the table will be joined to
    rows: int | None = None  # how many those rows are
    taken: tuple[Column, ...] = ()  # the columns that serve as class, split, group or prediction
    seen: dict[str, str] = field(default_factory=dict)  # every column name met, shared among copies
    unread_above: float = np.inf  # a larger array of scores is left where it is

    @classmethod
    def of(
        cls,
        id_column: str | None = None,
        ignore: Sequence[str] | None = None,
        class_column: str | None = None,
        split_codes: Mapping[str, str] | None = None,
    ) -> "TableSettings":
        codes = {}
        for code, part in (split_codes or {}).items():
            if name_key(part) not in SPLITS:
                raise InputError(f"The split code {code!r} is said to mean {part!r}. Give 'train' or 'test'.")
            codes[name_key(id_key(code))] = SPLITS[name_key(part)]
        names = [ignore] if isinstance(ignore, str) else ignore or ()
        return cls(id_column, tuple(map(str, names)), class_column, codes)

    def for_rows(self, ids: list[str] | None, rows: int | None) -> "TableSettings":
        return replace(self, ids=ids, rows=rows)

    def role_of(self, name: str, values: np.ndarray) -> Column | None:
        """The taken column that this one is. Another table's column of the same name may hold something else."""
        same_name = (column for column in self.taken if column.name and name_key(column.name) == name_key(name))
        return next((column for column in same_name if np.array_equal(column.values, values)), None)

    def check_all_used(self) -> None:
        """A misspelt name would otherwise do nothing, silently."""
        named = [("id_column", self.id_column), ("class_column", self.class_column)]
        for key, name in [*named, *(("ignore", name) for name in self.ignore)]:
            if name is not None and name_key(name) not in self.seen:
                raise InputError(
                    f"--{key.replace('_', '-')} ({key}): no table has a column {name!r}. "
                    + choices(name, self.seen.values(), 20)
                )
