"""A user's own images: class folders, a label table, or both."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.core.settings import LocalPath
from cbm_audit.data.given import Activations, Column, Labels
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.dataset import Dataset, ImageFiles
from cbm_audit.inputs.columns import as_classes, as_split
from cbm_audit.inputs.joins import RowJoin
from cbm_audit.inputs.readers import as_labels, has_labels, read_rows
from cbm_audit.inputs.sources import opened
from cbm_audit.inputs.tables import cells, words
from cbm_audit.inputs.tables.concept_columns import NoConceptsError
from cbm_audit.inputs.tables.frame import Frame
from cbm_audit.inputs.tables.settings import DATASET_OPTIONS, TableSettings

_SPLIT_FOLDERS = {"train": "train", "test": "test", "val": "test", "valid": "test", "validation": "test"}
_DENSE_CELLS = 2**25  # images times concepts; beyond this, images without any label get no row of unknowns


class LabelTable(Dataset):
    """A dataset whose labels are in a table of the user's."""

    labels: LocalPath | None = None
    groups: str | None = None
    id_column: str | None = None
    ignore: list[str] = Field(default_factory=list)
    class_column: str | None = None
    split_codes: dict[str | int, Literal["train", "test"]] = Field(default_factory=dict)
    label_codes: dict[str | int, Literal["present", "absent", "unknown", "category"]] = Field(default_factory=dict)
    list_separator: str | dict[str, str] | None = None
    long_columns: list[str | int] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_table_for_its_settings(self) -> Self:
        for key in ("groups", *DATASET_OPTIONS):
            if getattr(self, key) and self.labels is None:
                raise ValueError(f"`{key}` is about the label table, so give `labels` too")
        return self

    def annotate_rows(self, ids: list[str]) -> Annotations:
        settings = TableSettings.of(**{option: getattr(self, option) for option in DATASET_OPTIONS})
        return annotate(ids, self.labels, self.groups, settings)


class Folder(LabelTable, ImageFiles):
    kind: Literal["folder"]

    def annotate(self, unpacked: Path | None) -> Annotations:
        return self.annotate_rows(self.ids(unpacked))


def _from_folders(ids: list[str]) -> tuple[list[str | None], list[str | None]]:
    """Reads <split>/<class>/... or <class>/..."""
    folders = [PurePosixPath(name).parts[:-1] for name in ids]
    has_split = all(parts and parts[0].lower() in _SPLIT_FOLDERS for parts in folders)
    split = [_SPLIT_FOLDERS[parts[0].lower()] if has_split else None for parts in folders]
    classes = [parts[int(has_split)] if len(parts) > has_split else None for parts in folders]
    return (classes if len(set(classes) - {None}) > 1 else [None] * len(ids)), split


def fitting_images(names: list[str], ids: list[str]) -> list[set[str]]:
    """Return the images that each name fits: as their id, a longer path, a shorter one, or their stem."""
    exact = {id_key(name) for name in ids}
    fits: dict[str, set[str]] = {}
    for name in () if exact.issuperset(names) else exact:  # this index is many times the size of the ids
        parts = name.split("/")
        for ending in {"/".join(parts[start:]) for start in range(len(parts))} | {PurePosixPath(name).stem}:
            fits.setdefault(ending, set()).add(name)
    found = []
    for name in names:
        parts = name.split("/")
        longer = next((tail for start in range(len(parts)) if (tail := "/".join(parts[start:])) in exact), None)
        found.append({longer} if longer else fits.get(name, set()))
    return found


def match_image_ids(table_ids: list[str] | None, ids: list[str], origin: str) -> list[str]:
    """A table may name an image by a longer path, a shorter one or its stem, as long as only one image fits."""
    if table_ids is None:
        raise InputError(f"{origin}: has no column of image names. Add one, or name it as `id_column`.")
    matched: list[str] = []
    for row_id, found in zip(table_ids, fitting_images(table_ids, ids), strict=True):
        if len(found) != 1:
            cause = f"fits several images ({some(sorted(found), 3)})" if found else "is not among the images"
            raise InputError(
                f"{origin}: {row_id!r} {cause}. Write its path within the image folder, or its id in the "
                f"activations, like {ids[0]!r}."
            )
        matched.extend(found)
    if repeated := [name for name, count in Counter(matched).items() if count > 1]:
        raise InputError(f"{origin}: several rows name the image {some(repeated)}. Keep one row an image.")
    return matched


def listed_images(matched: list[str], ids: list[str]) -> list[str]:
    """The ids, in their own order, that are among those from `match_image_ids`."""
    listed = set(matched)
    return [name for name in ids if id_key(name) in listed]


def _join(ids: list[str]) -> RowJoin:
    keys = [id_key(name) for name in ids]
    return RowJoin(Activations(np.empty((len(ids), 0)), keys, origin="the images"), keys)


def labels_for_images(labels: Labels, ids: list[str], concepts: list[str] | None = None) -> pd.DataFrame:
    if labels.names is None:
        raise InputError(f"{labels.origin}: its concepts have no names. Add a header line.")
    matched = replace(labels, ids=match_image_ids(labels.ids, ids, labels.origin))
    return pd.DataFrame(
        _join(ids).labels(matched, "labels", concepts or labels.names), columns=concepts or labels.names
    )


def _has_split(frame: Frame, settings: TableSettings) -> bool:
    """A column such as 'set' may also be a concept."""
    name = frame.find(words.SPLIT_COLUMNS)
    if name is None:
        return False
    values = words.known_words(frame.columns[name])
    return name_key(name) == "split" or bool(values and values <= {*words.SPLITS, *settings.split_codes})


def annotate(
    ids: list[str], table: Path | None, groups: str | None = None, settings: TableSettings | None = None
) -> Annotations:
    """`groups` names the table's column that says which images belong together. Assumptions become warnings."""
    classes, split = _from_folders(ids)
    if table is None:
        return Annotations.of(ids, classes, split)
    join = _join(ids)
    settings = (settings or TableSettings()).for_rows(join.ids, None)
    frame = opened(table, "labels", ("labels",), settings)
    if not isinstance(frame, Frame):
        raise InputError(f"{table}: holds arrays, not a table. Save it as CSV, with a column of image names.")
    settings.check_all_used(frame.headings)
    matched, used = match_image_ids(frame.ids, ids, frame.origin), []

    def take(column: Column) -> np.ndarray:
        used.append(str(column.name))
        return join.column(replace(column, ids=matched, ids_are_index=False))

    class_column = frame.find(words.ALWAYS_CLASSES)
    if settings.class_column or (class_column and not settings.list_separators.get(name_key(class_column))):
        classes = list(take(as_classes(frame, settings)))
    if _has_split(frame, settings):
        split = list(take(as_split(frame, settings)))
    group_names = None
    if groups is not None:
        if (name := frame.find((name_key(groups),))) is None:
            raise InputError(f"{table}: has no column {groups!r} to take groups from. {choices(groups, frame.columns)}")
        group_names = take(Column(cells.texts(frame.columns[name]), name=name))
    frame = frame.without(dict.fromkeys(used, "the class, split or group"))
    annotations = Annotations.of(ids, classes, split)
    if (concepts := _concepts(frame, ids, settings, is_optional=bool(used))) is not None:
        annotations = replace(annotations, concepts=concepts.astype("float32"))
    return annotations if group_names is None else annotations.with_groups(group_names)


def _only_labelled(labels: Labels) -> Labels:
    """All rows if none has a label, since a table can't be empty."""
    rows, ids = np.flatnonzero(has_labels(labels)), labels.ids or []
    return replace(read_rows(labels, rows, "truth"), ids=[ids[row] for row in rows]) if len(rows) else labels


def _concepts(frame: Frame, ids: list[str], settings: TableSettings, *, is_optional: bool) -> pd.DataFrame | None:
    try:
        labels = as_labels(frame, "truth", binary=True, settings=settings)
    except NoConceptsError as error:
        if not is_optional:
            raise
        if frame.columns:
            warnings.warn(str(error), stacklevel=3)
        return None
    for note in labels.notes:
        warnings.warn(note, stacklevel=3)
    if len(ids) * labels.values.shape[1] > _DENSE_CELLS:
        labels = _only_labelled(replace(labels, ids=match_image_ids(labels.ids, ids, labels.origin)))
        ids = listed_images(labels.ids or [], ids)
    return labels_for_images(labels, ids).set_axis(pd.Index(ids, name="id", dtype=object))
