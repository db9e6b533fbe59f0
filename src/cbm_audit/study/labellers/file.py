"""Labels or scores that the user already has."""

import warnings
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import id_key, name_key
from cbm_audit.core.settings import LocalPath, Section, Threshold
from cbm_audit.data.given import Labels
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.folder import labels_for_images, listed_images, match_image_ids
from cbm_audit.evidence import sampling
from cbm_audit.inputs.names import partial_match_note, respelt
from cbm_audit.inputs.readers import as_labels, has_labels
from cbm_audit.inputs.tables.settings import TableSettings


class FileLabeller(Section):
    kind: Literal["file"]
    path: LocalPath
    threshold: Threshold = 0.5
    id_column: str | None = None
    ignore: list[str] = Field(default_factory=list)

    def scores(self, task: Annotations) -> Labels:
        """A row for each of the task's images that has any, by its id. A large array is left unread, and whole."""
        ids, known = list(task.rows.index), list(task.concepts.columns)
        settings = TableSettings.of(self.id_column, self.ignore).for_rows(list(map(id_key, ids)), None)
        settings = replace(settings, unread_above=sampling.HELD_CELLS)
        labels = respelt(as_labels(self.path, "surrogate", concepts=known, settings=settings), known)
        settings.check_all_used(labels.headings)
        mismatch = partial_match_note(labels, known, "the true labels") if known else None
        for note in filter(None, [*labels.notes, mismatch]):
            warnings.warn(note, stacklevel=2)
        if labels.names is None:
            raise InputError(f"{labels.origin}: its concepts have no names. Add a header line.")
        matched = match_image_ids(labels.ids, ids, labels.origin)
        if labels.is_unread:
            id_of = {id_key(name): name for name in ids}
            labels = replace(labels, ids=[id_of[key] for key in matched])
        else:
            labels = _in_order(replace(labels, ids=matched), listed_images(matched, ids), known)
        if not has_labels(labels).any():
            raise InputError(f"{labels.origin}: every label in it is unknown. Fill it in.")
        return labels


def _in_order(labels: Labels, ids: list[str], known: list[str]) -> Labels:
    # A value of a categorical column that this labeller never chose is a concept all the same.
    listed = set(map(name_key, labels.names or []))
    unused = [n for n in known if name_key(n) not in listed and name_key(n).split("=")[0] in labels.categorical]
    table = labels_for_images(labels, ids, (labels.names or []) + unused).set_axis(ids).dropna(how="all")
    return Labels(table.to_numpy(np.float32), list(table.index), list(table.columns), labels.origin)
