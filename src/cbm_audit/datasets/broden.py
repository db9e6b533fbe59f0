"""NetDissect's Broden, an auxiliary concept set."""

import re
from collections import defaultdict
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from cbm_audit.core.errors import reading
from cbm_audit.core.settings import Count, Share
from cbm_audit.datasets.annotations import Annotations, find_root
from cbm_audit.datasets.dataset import ImageFiles
from cbm_audit.inputs.images import load_image

CATEGORIES = ("color", "object", "part", "material", "scene", "texture")


class Broden(ImageFiles):
    kind: Literal["broden"]
    min_area: Share = 0.0
    min_images: Count = 1

    listing: ClassVar = "index.csv"

    @classmethod
    def root(cls, folder: Path, *, unpacked: bool) -> Path:
        return root_of(folder)

    @classmethod
    def image_files(cls, root: Path) -> list[str]:
        return image_files(root)

    def annotate(self, unpacked: Path | None) -> Annotations:
        return annotate(root_of(unpacked or self.path), self.min_area, self.min_images)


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
