"""Activations or embeddings that the user already has. Such a study needs no images and no torch."""

from pathlib import Path
from typing import Literal

from cbm_audit.core.errors import InputError
from cbm_audit.core.settings import LocalPath
from cbm_audit.data.given import Activations
from cbm_audit.datasets import folder
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.inputs.readers import as_activations


class Arrays(folder.LabelTable):
    kind: Literal["arrays"]
    path: LocalPath

    def annotate(self, unpacked: Path | None) -> Annotations:
        return self.annotate_rows(read_activations(self.path).ids or [])


def read_activations(path: Path) -> Activations:
    found = as_activations(path)
    if found.ids is None:
        raise InputError(
            f"{path}: has no ids, so its rows can't be matched with labels. Save an array of them named 'ids' in the "
            "same file, or give a table with an id column."
        )
    return found
