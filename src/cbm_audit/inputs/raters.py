"""True labels by one rater or several: a mapping of tables, a table with a column of raters, or shares of votes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cbm_audit.core.arrays import has_fractions
from cbm_audit.core.errors import InputError
from cbm_audit.core.names import name_key
from cbm_audit.data.given import Labels
from cbm_audit.inputs.label_values import votes_behind
from cbm_audit.inputs.readers import as_labels, parsed_labels
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.raters import by_rater
from cbm_audit.inputs.tables.settings import TableSettings

_IF_GRADES = "If they are grades, give --type NAME=ordinal (types in Python)."


def names_raters(source: Any) -> bool:
    """Whether a source maps raters to tables, as opposed to a mapping of arrays such as labels and ids."""
    if not isinstance(source, Mapping) or not source:
        return False
    return all(isinstance(each, str | os.PathLike) or hasattr(each, "columns") for each in source.values())


def _by_vote(labels: Labels, settings: TableSettings) -> dict[str, Labels]:
    """Turn shares of votes into one table for each vote. Shares don't say who voted how, so present comes first."""
    count = votes_behind(labels.values)
    if count is None:
        raise InputError(
            f"{labels.origin}: its fractions aren't shares of the same ten votes or fewer. Write 1 or 0. {_IF_GRADES}"
        )
    if count == 1:
        return {"": labels}
    note = f"The fractions in {labels.origin} were read as shares of {count} votes on every image."
    split = [name for name, column in zip(labels.names or [], labels.values.T, strict=False) if has_fractions(column)]
    if not split or any(name_key(name) not in settings.types for name in split):
        note += f" {_IF_GRADES}"
    votes = np.round(labels.values * count)
    return {
        f"vote {turn + 1}": replace(
            labels, values=np.where(np.isnan(votes), votes, turn < votes), notes=[*labels.notes, note]
        )
        for turn in range(count)
    }


def _by_rater(
    source: Any, role: str, concepts: list[str] | None, settings: TableSettings
) -> tuple[dict[str, Labels], Any]:
    """Return each rater's labels if the source names raters, and the source as parsed."""
    read = partial(as_labels, binary=True, concepts=concepts, settings=settings)
    if names_raters(source):
        return {str(name): read(table, f"{role} of {name}") for name, table in source.items()}, None
    given = parsed_labels(source, role, concepts, settings)
    frames = by_rater(given, settings, concepts or []) if isinstance(given, Frame) else {}
    return {name: read(frame, role) for name, frame in frames.items()}, given


def as_ratings(source: Any, concepts: list[str] | None, settings: TableSettings) -> dict[str, Labels]:
    """Read each rater's labels, by name."""
    raters, given = _by_rater(source, "truth", concepts, settings)
    return raters or _by_vote(
        as_labels(given, "truth", binary=True, concepts=concepts, settings=settings, votes=True), settings
    )


def as_labels_to_fit(source: Any, settings: TableSettings) -> tuple[dict[str, Labels], Labels | None]:
    """Read a fit's labels: either each rater's, or else one table, which may hold a labeller's scores."""
    raters, given = _by_rater(source, "labels", None, settings)
    return raters, None if raters else as_labels(given, "labels", settings=settings)
