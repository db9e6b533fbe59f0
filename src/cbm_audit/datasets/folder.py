"""A user's own images: class folders, a label table, or both."""

from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.core.settings import (
    LocalPath,
)
from cbm_audit.core.types import Activations, Column, Labels, id_key, name_key
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.dataset import Dataset, ImageFiles
from cbm_audit.io import cells
from cbm_audit.io.inputs import as_labels, as_split
from cbm_audit.io.joins import RowJoin

_SPLIT_FOLDERS = {"train": "train", "test": "test", "val": "test", "valid": "test", "validation": "test"}


class LabelTable(Dataset):
    """A dataset whose labels are in a table of the user's."""

    labels: LocalPath | None = None
    groups: str | None = None

    @model_validator(mode="after")
    def _has_a_table_for_groups(self) -> Self:
        if self.groups is not None and self.labels is None:
            raise ValueError("`groups` names a column of the label table, so give `labels` too")
        return self


class Folder(LabelTable, ImageFiles):
    kind: Literal["folder"]

    def annotate(self, unpacked: Path | None) -> Annotations:
        return annotate(self.ids(unpacked), self.labels, self.groups)


def _from_folders(ids: list[str]) -> tuple[list[str | None], list[str | None]]:
    """Reads <split>/<class>/... or <class>/..."""
    folders = [PurePosixPath(name).parts[:-1] for name in ids]
    has_split = all(parts and parts[0].lower() in _SPLIT_FOLDERS for parts in folders)
    split = [_SPLIT_FOLDERS[parts[0].lower()] if has_split else None for parts in folders]
    classes = [parts[int(has_split)] if len(parts) > has_split else None for parts in folders]
    return (classes if len(set(classes) - {None}) > 1 else [None] * len(ids)), split


def match_image_ids(table_ids: list[str] | None, ids: list[str], origin: str) -> list[str]:
    """A table may name an image by a longer path, a shorter one or its stem, as long as only one image fits."""
    if table_ids is None:
        raise InputError(f"{origin}: has no column of image names. Add one named 'path'.")
    exact = {id_key(name) for name in ids}
    fits: dict[str, set[str]] = {}
    for name in exact:
        parts = name.split("/")
        for ending in {"/".join(parts[start:]) for start in range(len(parts))} | {PurePosixPath(name).stem}:
            fits.setdefault(ending, set()).add(name)
    matched = []
    for row_id in table_ids:
        parts = row_id.split("/")
        longer = next((tail for start in range(len(parts)) if (tail := "/".join(parts[start:])) in exact), None)
        found = {longer} if longer else fits.get(row_id, set())
        if len(found) != 1:
            cause = f"fits several images ({some(sorted(found), 3)})" if found else "is not among the images"
            raise InputError(f"{origin}: {row_id!r} {cause}. Write its path within the image folder, like {ids[0]!r}.")
        matched.append(found.pop())
    if repeated := [name for name, count in Counter(matched).items() if count > 1]:
        raise InputError(f"{origin}: several rows name the image {some(repeated)}. Keep one row an image.")
    return matched


def _join(ids: list[str]) -> RowJoin:
    keys = [id_key(name) for name in ids]
    return RowJoin(Activations(np.empty((len(ids), 0)), keys, origin="the images"), keys)


def labels_for_images(labels: Labels, ids: list[str], concepts: list[str] | None = None) -> pd.DataFrame:
    if labels.names is None:
        raise InputError(f"{labels.origin}: its concepts have no names. Add a header line.")
    matched = replace(labels, ids=match_image_ids(labels.ids, ids, labels.origin))
    return pd.DataFrame(_join(ids).labels(matched, concepts or labels.names), columns=concepts or labels.names)


def annotate(ids: list[str], table: Path | None, groups: str | None = None) -> Annotations:
    """`groups` names the table's column that says which images belong together."""
    classes, split = _from_folders(ids)
    if table is None:
        return Annotations.of(ids, classes, split)
    frame = cells.frame_from_file(table)
    join, matched = _join(ids), match_image_ids(frame.ids, ids, frame.origin)
    if name := frame.find(("class", "label")):
        classes = list(join.column(Column(cells.texts(frame.columns[name]), matched)))
    if frame.find(("split",)):
        split = list(join.column(replace(as_split(table), ids=matched)))
    group_names = None
    if groups is not None:
        if (name := frame.find((name_key(groups),))) is None:
            raise InputError(f"{table}: has no column {groups!r} to take groups from. {choices(groups, frame.columns)}")
        group_names = join.column(Column(cells.texts(frame.columns[name]), matched))
        frame = cells.without_column(frame, name)
    has_concepts = any(name_key(name) not in cells.NOT_CONCEPTS for name in frame.columns)
    concepts = labels_for_images(as_labels(frame, "truth", binary=True), ids) if has_concepts else None
    annotations = Annotations.of(ids, classes, split, concepts)
    return annotations if group_names is None else annotations.with_groups(group_names)
