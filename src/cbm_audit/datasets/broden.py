"""Auxiliary concept sets: NetDissect's Broden, and folders of positives and negatives."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading
from cbm_audit.datasets.annotations import Annotations, find_root
from cbm_audit.io.images import load_image

CATEGORIES = ("color", "object", "part", "material", "scene", "texture")


def root_of(folder: Path) -> Path:
    return find_root(folder, "index.csv", "Broden")


def _table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def image_files(root: Path) -> list[str]:
    with reading(root / "index.csv", "Broden's index"):
        return [f"images/{name}" for name in _table(root / "index.csv")["image"]]


def _labels_in(cell: str, root: Path, min_area: float) -> set[int]:
    found: set[int] = set()
    for entry in filter(None, cell.split(";")):
        if entry.isdecimal():
            found.add(int(entry))
            continue
        mask = np.asarray(load_image(root / "images" / entry)).astype(np.int32)  # 256 * G overflows uint8
        areas = np.bincount((mask[..., 0] + 256 * mask[..., 1]).ravel()) / mask[..., 0].size
        found.update(np.flatnonzero(areas > min_area).tolist())
    return found


def annotate(root: Path, min_area: float, min_images: int) -> Annotations:
    """A label is absent from an image only if that image was annotated for one of the label's categories."""
    with reading(root, "Broden's index.csv and label.csv"):
        index, labels = _table(root / "index.csv"), _table(root / "label.csv")
        column_of = {int(number): column for column, number in enumerate(labels["number"])}
        members = defaultdict(list)
        for column, listed in enumerate(labels["category"]):
            for category in re.findall(r"[a-z]+", listed):
                members[category].append(column)
        values = np.full((len(index), len(labels)), np.nan, dtype=np.float32)
        for row, image in enumerate(index.to_dict("records")):
            annotated = [category for category in CATEGORIES if image.get(category)]
            for category in annotated:
                values[row, members[category]] = 0
            found = set().union(*(_labels_in(image[category], root, min_area) for category in annotated))
            values[row, [column_of[number] for number in found if number in column_of]] = 1
        concepts = pd.DataFrame(values, columns=list(labels["name"])).loc[:, np.nansum(values, axis=0) >= min_images]
        return Annotations.of(image_files(root), None, np.where(index["split"] == "train", "train", "test"), concepts)


def annotate_concept_folders(ids: list[str], origin: str) -> Annotations:
    """<concept>/positives/* and <concept>/negatives/*. An image says nothing about the other concepts."""
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(ids), np.nan, dtype=np.float32))
    for row, name in enumerate(ids):
        parts = PurePosixPath(name).parts
        side = next((i for i in range(1, len(parts) - 1) if parts[i].lower() in ("positives", "negatives")), None)
        if side is None:
            raise InputError(
                f"{origin}: {name} isn't in <concept>/positives or <concept>/negatives. Move or remove it."
            )
        columns[parts[side - 1]][row] = parts[side].lower() == "positives"
    return Annotations.of(ids, concepts=pd.DataFrame(dict(columns)))
