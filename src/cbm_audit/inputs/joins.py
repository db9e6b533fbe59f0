"""Joining inputs: rows by id and concepts by name. Where that is ambiguous, it is an error."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.core.arrays import padded
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.inputs.readers import read_rows
from cbm_audit.inputs.tables.words import FILE_NAME


def row_number_id(row: int) -> str:
    """Return the id by which a table can name a row of activations that have no ids."""
    return f"row {row}"


def _is_shuffled_range(ids: list[str] | None) -> bool:
    numbers = [str(row) for row in range(len(ids or ()))]
    return ids is not None and ids != numbers and set(ids) == set(numbers)


def _shorter_names(row_id: str) -> set[str]:
    """Return the id without its outer folders, and without an image's suffix. A bare number names no file."""
    parts = row_id.split("/")
    tails = {"/".join(parts[start:]) for start in range(len(parts))}
    if FILE_NAME.fullmatch(row_id):
        tails |= {tail.rpartition(".")[0] for tail in tails}
    return {tail for tail in tails if not tail.isdecimal()}


def _same_files(theirs: list[str], ours: list[str]) -> dict[str, str]:
    """Map their ids to ours where they name the same file at another length. If any could mean two, map none."""
    their_set, our_set = set(theirs), set(ours)
    pairs = [(row_id, name) for row_id in theirs for name in _shorter_names(row_id) & our_set]
    pairs += [(name, row_id) for row_id in ours for name in _shorter_names(row_id) & their_set]
    spelling = dict(pairs)
    return spelling if len(pairs) == len(spelling) == len(set(spelling.values())) else {}


@dataclass
class RowJoin:
    """Puts other inputs in the row order of the activations, and notes what it had to assume."""

    activations: Activations
    ids: list[str] | None
    notes: list[str] = field(default_factory=list)
    ids_are_index: bool = False

    @classmethod
    def of(cls, activations: Activations, others: Iterable[Labels | Column | None]) -> "RowJoin":
        """Start a join. Bare activations take their ids from the full-length inputs, if those agree on the order."""
        join = cls(activations, activations.ids, ids_are_index=activations.ids_are_index)
        rows = activations.values.shape[0]
        full = [other for other in others if other and other.ids and len(other.ids) == rows]
        full = [other for other in full if other.ids and not other.ids[0].startswith("row ")]
        if join.ids is not None or not full:
            return join
        join.ids, join.ids_are_index = full[0].ids, full[0].ids_are_index
        if _is_shuffled_range(join.ids) or any(other.ids != join.ids for other in full):
            raise InputError(
                f"{activations.origin} has no ids, and the rows of {some(other.origin for other in full)} are in "
                "different orders or shuffled, so its own order is unknown. Save it with ids (.npz keys 'activations' "
                "and 'ids'), or put every table in its order."
            )
        join.notes.append(
            f"{activations.origin} has no ids: its rows were taken to be in the order of {full[0].origin}."
        )
        return join

    def positions(self, other: Labels | Column) -> np.ndarray:
        """Return, for each row of the activations, the row of `other`, or -1."""
        rows, name = self.activations.values.shape[0], self.activations.origin
        if other.ids is None:
            if other.values.shape[0] != rows:
                raise InputError(
                    f"{other.origin} has {other.values.shape[0]} rows and no ids, but {name} has {rows}. "
                    "Add an 'id' column to both, or give one row a sample, with unknown values left empty."
                )
            if other.ids_are_index and _is_shuffled_range(self.activations.ids):
                raise InputError(
                    f"The ids of {name} are shuffled row numbers and {other.origin} has no ids, so they could join "
                    "by number or by position. Give both an 'id' column."
                )
            if self.activations.ids is not None:
                self.notes.append(f"{other.origin} has no ids: its rows were taken to be in the order of {name}.")
            return np.arange(rows)
        ids, numbers = self.ids, [str(row) for row in range(rows)]
        could_be_rows = other.ids_are_index and set(other.ids) <= set(numbers)
        if other.ids[0].startswith("row ") and self.activations.ids is None:
            ids = [row_number_id(row) for row in range(rows)]
        elif could_be_rows and ids is None:
            ids = numbers
            self.notes.append(f"The index of {other.origin} was read as row numbers of {name}, counted from 0.")
        elif could_be_rows and ids and ids != numbers and not self.ids_are_index and set(other.ids) & set(ids):
            raise InputError(
                f"The unnamed index of {other.origin} could hold row numbers, or the ids of {name}. "
                "Put its ids in a column named 'id'."
            )
        elif ids is None:
            raise InputError(
                f"{other.origin} has {len(other.ids)} rows with ids, but {name} has {rows} rows and no ids. "
                "Save the activations with ids (.npz keys 'activations' and 'ids')."
            )
        row_of = {row_id: row for row, row_id in enumerate(other.ids)}
        if row_of.keys().isdisjoint(ids) and (spelling := _same_files(other.ids, ids)):
            row_of = {spelling.get(row_id, row_id): row for row_id, row in row_of.items()}
            theirs, ours = next(iter(spelling.items()))
            self.notes.append(f"The ids of {other.origin} were matched by file name, as {theirs!r} to {ours!r}.")
        positions = np.array([row_of.pop(row_id, -1) for row_id in ids], dtype=int)
        if len(row_of) == len(other.ids):
            raise InputError(
                f"{other.origin} and {name} share no id: one has {some(other.ids, 2)}, the other {some(ids, 2)}. "
                "Write the ids the same way in both, or name their column with --id-column."
            )
        if row_of:
            self.notes.append(
                f"{len(row_of)} ids of {other.origin} aren't in {name} and were left out: {some(row_of, 3)}."
            )
        return positions

    def column(self, column: Column) -> np.ndarray:
        return np.array([*column.values, None], dtype=object)[self.positions(column)]

    def in_order(self, column: Column) -> Column:
        """Return the column with a value for each row of the activations."""
        logits = column.logits
        if logits:
            logits = replace(logits, values=padded(logits.values.T, len(logits.values) + 1).T[self.positions(column)])
        return replace(column, values=self.column(column), logits=logits)

    def labels(self, table: Labels, kind: str, concepts: list[str], rows: np.ndarray | None = None) -> np.ndarray:
        """Read a table's values for those `rows` of the activations, or for all, with NaN where it says nothing.

        No other row is read. The columns follow `concepts`, or if there are none, the table.
        """
        positions = self.positions(table) if rows is None else self.positions(table)[rows]
        part = read_rows(table, positions[positions >= 0], kind)
        self.notes += part.notes
        found = select_concepts(part, concepts) if concepts else part.values
        if len(found) == len(positions):
            return found
        values = np.full((len(positions), found.shape[1]), np.nan, dtype=found.dtype)
        values[positions >= 0] = found
        return values


def _naming_fix(first: list[str], second: list[str]) -> str:
    """Advise on inputs that share no concept. One may have a concept for each word of a column that the other names."""
    for names, others in ((first, second), (second, first)):
        keys, split = set(map(name_key, others)), (name.partition("=") for name in names)
        if words := sorted({word for column, _, word in split if word and name_key(column) in keys}):
            return (
                f"The cells {some(words)} were read as categories. If they are labels, give --label-code WORD=present "
                "and --label-code WORD=absent (label_codes in Python or a study)."
            )
    stems = tuple(f"{name_key(name)}{mark}" for name in second for mark in "_ .-")
    if parts := [name for name in first if name_key(name).startswith(stems)]:
        return (
            f"If columns such as {parts[0]!r} hold different raters' labels, end them in _rater1, _rater2 and so on, "
            "or give a row for each image and rater, with --rater-column. Otherwise name the concepts the same way in "
            "both."
        )
    return "Name the concepts the same way in both."


def concept_list(sources: Iterable[tuple[str, list[str] | None, int]]) -> list[str]:
    """List the concepts of the (origin, names, count) sources as they first appear. The first may repeat names."""
    listed = list(sources)
    named = [(origin, names) for origin, names, _ in listed if names is not None]
    merged: dict[str, str] = {}
    for origin, names in named:
        if merged and not any(name_key(name) in merged for name in names):
            raise InputError(
                f"{origin} and {named[0][0]} share no concept name: one has {some(names, 3)}, the other "
                f"{some(named[0][1], 3)}. {_naming_fix(names, list(merged.values()))}"
            )
        for name in names:
            merged.setdefault(name_key(name), name)
    first = named[0][1] if named else [f"concept_{index}" for index in range(listed[0][2] if listed else 0)]
    first_keys = set(map(name_key, first))
    concepts = [*first, *(name for key, name in merged.items() if key not in first_keys)]
    orders = {tuple(map(name_key, names)) for _, names in named}
    for origin, bare_names, count in listed:
        if bare_names is None and count != len(concepts):
            raise InputError(
                f"{origin} has {count} unnamed concepts, but the other inputs have {len(concepts)}. "
                "Name its columns, or give the same concepts in the same order."
            )
        if bare_names is None and len(orders) > 1:
            raise InputError(
                f"{origin} has unnamed concepts, and the other inputs order theirs differently. Name them."
            )
    return concepts


def select_concepts(labels: Labels, concepts: list[str]) -> np.ndarray:
    if labels.names is None and _is_shuffled_range(concepts):  # pandas' default column names, reordered
        return labels.values[:, [int(name) for name in concepts]]
    if labels.names is None or labels.names == concepts:
        return labels.values
    column_of = {name_key(name): column for column, name in enumerate(labels.names)}
    selected = np.full((len(labels.values), len(concepts)), np.nan, dtype=labels.values.dtype)
    for position, key in enumerate(map(name_key, concepts)):
        if key in column_of:
            selected[:, position] = labels.values[:, column_of[key]]
        elif "=" in key and (known := labels.categorical.get(key.split("=")[0])) is not None:
            selected[known, position] = 0  # a value that this table never chose is absent, not unknown
    return selected
