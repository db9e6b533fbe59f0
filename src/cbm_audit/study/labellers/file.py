"""Labels or scores that the user already has."""

import warnings
from typing import Literal

import pandas as pd
from pydantic import Field

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import id_key, name_key
from cbm_audit.core.settings import LocalPath, Section, Threshold
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.folder import labels_for_images
from cbm_audit.inputs.names import partial_match_note, respelt
from cbm_audit.inputs.readers import as_labels
from cbm_audit.inputs.tables.settings import TableSettings


class FileLabeller(Section):
    kind: Literal["file"]
    path: LocalPath
    threshold: Threshold = 0.5
    id_column: str | None = None
    ignore: list[str] = Field(default_factory=list)

    def scores(self, task: Annotations) -> pd.DataFrame:
        """A row for each of the task's images that has any, indexed by id."""
        ids, known = list(task.rows.index), list(task.concepts.columns)
        settings = TableSettings.of(self.id_column, self.ignore).for_rows(list(map(id_key, ids)), None)
        labels = respelt(as_labels(self.path, "surrogate", concepts=known, settings=settings), known)
        settings.check_all_used()
        mismatch = partial_match_note(labels, known, "the true labels") if known else None
        for note in filter(None, [*labels.notes, mismatch]):
            warnings.warn(note, stacklevel=2)
        # A value of a categorical column that this labeller never chose is a concept all the same.
        listed = set(map(name_key, labels.names or []))
        unused = [n for n in known if name_key(n) not in listed and name_key(n).split("=")[0] in labels.categorical]
        table = labels_for_images(labels, ids, (labels.names or []) + unused).set_axis(ids).dropna(how="all")
        if table.empty:
            raise InputError(f"{labels.origin}: every label in it is unknown. Fill it in.")
        return table
