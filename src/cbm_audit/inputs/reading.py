"""The record of how a table was read, and what the console and the report say of it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.errors import some
from cbm_audit.data.given import ConceptCounts, Layout, Reading

_SHOWN = 3


def concept_counts(values: np.ndarray, names: Sequence[str] | None) -> tuple[ConceptCounts, ...]:
    """Count each column's labels, scores and unknowns in (N, K) values. Columns without names are numbered from 0."""
    rows, columns = values.shape
    unknown = np.isnan(values).sum(axis=0)
    present, absent = np.zeros((2, columns), dtype=int)
    may_be_labels = [column for column in range(columns) if not has_fractions(values[:20, column])]
    labels = values if len(may_be_labels) == columns else values[:, may_be_labels]
    present[may_be_labels], absent[may_be_labels] = (labels == 1).sum(axis=0), (labels == 0).sum(axis=0)
    counts = []
    for column, name in enumerate(names or map(str, range(columns))):
        ones, zeros, blanks = int(present[column]), int(absent[column]), int(unknown[column])
        if ones + zeros + blanks == rows:
            counts.append(ConceptCounts(name, present=ones, absent=zeros, scored=0, unknown=blanks))
        else:
            counts.append(ConceptCounts(name, present=0, absent=0, scored=rows - blanks, unknown=blanks))
    return tuple(counts)


def _layout_in_words(layout: Layout) -> str:
    parts = [layout.form, f"ids in {layout.id_column!r}" if layout.id_column else "no ids"]
    parts += [f"{what} in {name!r}" for what, name in zip(("concepts", "values"), layout.long_columns, strict=False)]
    parts += [f"{role} in {name!r}" for role, name in layout.roles.items()]
    if layout.rater:
        parts.append(f"rater {layout.rater!r}")
    return ", ".join(parts)


def reading_sentence(reading: Reading) -> str:
    """Describe a reading in one line, and a second if cells were split or columns left out."""
    size = f"{_counted(reading.rows, 'row')}, {_counted(reading.columns, 'concept')}"
    line = f"Read {reading.origin} ({_layout_in_words(reading.layout)}): {size}"
    if reading.concepts is not None:
        totals = {
            word: sum(getattr(concept, word) for concept in reading.concepts)
            for word in ("present", "absent", "scored", "unknown")
        }
        shown = ["scored", "unknown"] if totals["scored"] else ["present", "absent", "unknown"]
        line += "; " + ", ".join(f"{count:,} {word}" for word, count in totals.items() if count or word in shown)
    second = []
    if reading.lists:
        second.append(f"Lists of values in {some(reading.lists, _SHOWN)}.")
    if reading.left_out:
        second.append(f"Left out: {some(reading.left_out, _SHOWN)}.")
    return f"{line}.\n  {' '.join(second)}" if second else f"{line}."


def reading_data(reading: Reading) -> dict[str, Any]:
    """Return a reading as flat data that JSON can hold. `concepts` is None for values that were left unread."""
    data = asdict(reading)
    return data.pop("layout") | data


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
