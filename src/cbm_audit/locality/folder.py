"""A folder of images, each decoded once so that the bad ones are named before any long work."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cbm_audit.core.digests import file_digest
from cbm_audit.core.errors import InputError
from cbm_audit.core.names import id_key
from cbm_audit.data.regions import Size
from cbm_audit.datasets.folder import match_image_ids
from cbm_audit.inputs.images import list_images, load_image

_FAULTS_SHOWN = 20


@dataclass(frozen=True)
class ImageSet:
    origin: str
    ids: list[str]
    sizes: list[Size]  # as a viewer shows them
    digests: list[str]  # of their contents
    load: Callable[[int], Image.Image]

    def rows_of(self, ids: list[str] | None, origin: str) -> np.ndarray:
        """Return the position of the image that each id names."""
        row_of = {name: row for row, name in enumerate(self.ids)}
        return np.array([row_of[name] for name in match_image_ids(ids, self.ids, origin)], dtype=int)

    def largest(self) -> int:
        """Return the position of the image with the most pixels."""
        return int(np.argmax([width * height for width, height in self.sizes]))

    def select(self, rows: Sequence[int]) -> "ImageSet":
        ids = [self.ids[row] for row in rows]
        sizes = [self.sizes[row] for row in rows]
        return ImageSet(self.origin, ids, sizes, [self.digests[row] for row in rows], lambda at: self.load(rows[at]))


def _inspect(path: Path) -> tuple[Size, str] | InputError:
    try:
        return load_image(path).size, file_digest(path)
    except InputError as error:
        return error


def open_folder(folder: str | os.PathLike[str]) -> ImageSet:
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"images: is a {type(folder).__name__}. Give the path of the folder that holds the images.")
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: is not a folder. Give the folder that holds the images.")
    return open_files(root, list_images(root))


def open_files(root: Path, names: list[str]) -> ImageSet:
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        found = list(pool.map(lambda name: _inspect(root / name), names))
    faults = [str(fault) for fault in found if isinstance(fault, InputError)]
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"{len(faults) - _FAULTS_SHOWN} more images can't be read."]
    if faults:
        raise InputError("\n  ".join(faults))
    sizes, digests = zip(*(facts for facts in found if not isinstance(facts, InputError)), strict=True)

    def load(row: int) -> Image.Image:
        image = load_image(root / names[row])
        if file_digest(root / names[row]) != digests[row]:
            raise InputError(f"{root / names[row]}: has changed since this run began. Run it again.")
        return image

    return ImageSet(str(root), [id_key(name) for name in names], list(sizes), list(digests), load)
