"""True labels by one rater or several: a mapping of tables, a table with a column of raters, or shares of votes."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.data.given import Labels
from cbm_audit.inputs.label_values import votes_behind
from cbm_audit.inputs.readers import as_labels
from cbm_audit.inputs.tables.opening import SeveralRaters
from cbm_audit.inputs.tables.settings import TableSettings
from cbm_audit.storage.review_file import is_review


def names_raters(source: Any) -> bool:
    """As opposed to a mapping of arrays, such as one of labels and ids."""
    if not isinstance(source, Mapping) or not source:
        return False
    return all(isinstance(each, str | os.PathLike) or hasattr(each, "columns") for each in source.values())


def _by_vote(labels: Labels) -> dict[str, Labels]:
    """Shares don't say who voted how, so those for present come first."""
    count = votes_behind(labels.values)
    if count is None:
        raise InputError(f"{labels.origin}: its fractions aren't shares of the same ten votes or fewer. Write 1 or 0.")
    if count == 1:
        return {"": labels}
    note = f"The fractions in {labels.origin} were read as shares of {count} votes on every image."
    votes = np.round(labels.values * count)
    return {
        f"vote {turn + 1}": replace(
            labels, values=np.where(np.isnan(votes), votes, turn < votes), notes=[*labels.notes, note]
        )
        for turn in range(count)
    }


def as_ratings(source: Any, concepts: list[str] | None, settings: TableSettings) -> dict[str, Labels]:
    """Each rater's labels, by name."""

    def read(table: Any, role: str, rater: str | None, votes: bool = False) -> Labels:
        own = replace(settings, rater=rater)
        return as_labels(table, role, binary=True, votes=votes, concepts=concepts, settings=own)

    if is_review(source):
        raise InputError(f"{source}: is a review, which this step can't take. Give a table of true labels, or none.")
    if names_raters(source):
        return {str(name): read(table, f"truth of {name}", None) for name, table in source.items()}
    try:
        return _by_vote(read(source, "truth", "", votes=True))
    except SeveralRaters as found:
        return {name: read(source, "truth", name) for name in found.args}
