"""CUB-200-2011, with its 312 attributes or the 112 class-level ones of Koh et al. (2020)."""

from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, reading
from cbm_audit.datasets.annotations import Annotations, find_root
from cbm_audit.datasets.dataset import ImageFiles
from cbm_audit.inputs.tables.long import NOT_VISIBLE
from cbm_audit.inputs.tables.text import read_text

# Counted from 0.
_KOH = """1 4 6 7 10 14 15 20 21 23 25 29 30 35 36 38 40 44 45 50 51 53 54 56 57 59 63 64 69 70 72 75 80 84 90 91 93 99
101 106 110 111 116 117 119 125 126 131 132 134 145 149 151 152 153 157 158 163 164 168 172 178 179 181 183 187 188 193
194 196 198 202 203 208 209 211 212 213 218 220 221 225 235 236 238 239 240 242 243 244 249 253 254 259 260 262 268 274
277 283 289 292 293 294 298 299 304 305 308 309 310 311"""
KOH_ATTRIBUTES = [int(number) for number in _KOH.split()]


class Cub(ImageFiles):
    kind: Literal["cub"]
    attributes: Literal["all", "koh"] = "all"
    not_visible: Literal["unknown", "absent"] = "unknown"

    listing: ClassVar = "images.txt"

    @classmethod
    def root(cls, folder: Path, *, unpacked: bool) -> Path:
        return root_of(folder)

    @classmethod
    def image_files(cls, root: Path) -> list[str]:
        return image_files(root)

    def beside(self) -> Path | None:
        names = self.path.absolute().parent / "attributes.txt"
        return names if names.is_file() else None

    def annotate(self, unpacked: Path | None) -> Annotations:
        return annotate(root_of(unpacked or self.path), self.attributes, self.not_visible)


def root_of(folder: Path) -> Path:
    return find_root(folder, "images.txt", "CUB-200-2011")


def _numbered(path: Path) -> dict[int, str]:
    with reading(path, "lines of a number and a value"):
        pairs = (line.split(maxsplit=1) for line in read_text(path).splitlines() if line.strip())
        return {int(number): value.strip() for number, value in pairs}


def image_files(root: Path) -> list[str]:
    return [f"images/{name}" for name in _numbered(root / "images.txt").values()]


def attribute_names_file(root: Path) -> Path:
    for folder in (root / "attributes", root, root.absolute().parent):
        if (folder / "attributes.txt").is_file():
            return folder / "attributes.txt"
    raise InputError(f"{root}: attributes.txt is neither in it nor beside it. Copy it there from the CUB archive.")


def _attributes(root: Path, images: list[int], not_visible: float) -> pd.DataFrame:
    names = _numbered(attribute_names_file(root))
    path = root / "attributes" / "image_attribute_labels.txt"
    with reading(path, "lines of image, attribute, presence and certainty"):
        # Some lines have a sixth column; the first four are right in all.
        image, attribute, present, certainty = np.loadtxt(path, usecols=range(4), dtype=int, ndmin=2).T
        labels = pd.Series(np.where(certainty == NOT_VISIBLE, not_visible, present), index=[image, attribute])
        return labels.unstack().reindex(index=images, columns=list(names)).set_axis(list(names.values()), axis=1)


def annotate(root: Path, attributes: str, not_visible: str = "unknown") -> Annotations:
    images = list(_numbered(root / "images.txt"))
    names, labels, train = (
        _numbered(root / f"{file}.txt") for file in ("classes", "image_class_labels", "train_test_split")
    )
    concepts = _attributes(root, images, np.nan if not_visible == "unknown" else 0)
    with reading(root, "CUB-200-2011, since its files don't list the same images, classes and attributes"):
        classes = np.array([names[int(labels[image])] for image in images])
        is_train = np.array([train[image] == "1" for image in images])
        if attributes == "koh":  # every image takes the majority vote of its class's training images; ties are present
            shares = concepts.iloc[is_train, KOH_ATTRIBUTES].groupby(classes[is_train]).mean()
            concepts = (shares >= 0.5).astype(float).where(shares.notna()).loc[classes]
    return Annotations.of(image_files(root), classes, np.where(is_train, "train", "test"), concepts)
