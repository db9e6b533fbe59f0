"""A dataset's images, from its store. That holds their pixels, or for files in a folder a digest of each."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cbm_audit.core.digests import file_digest
from cbm_audit.core.errors import InputError
from cbm_audit.inputs.images import load_image
from cbm_audit.storage.store import open_store


@dataclass(frozen=True)
class Images:
    ids: list[str]
    load: Callable[[int], Image.Image]

    def select(self, rows: np.ndarray) -> "Images":
        return Images([self.ids[row] for row in rows], lambda position: self.load(int(rows[position])))


def file_mark(path: Path) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(file_digest(path)), dtype=np.uint8)


def open_images(store_path: Path, folder: str | Path | None) -> Images:
    store = open_store(store_path)
    read = store.values.row_reader()

    def load(row: int) -> Image.Image:
        stored = read(row)
        if "within" not in store.details:
            return Image.fromarray(stored)
        path = Path(str(folder)) / store.details["within"] / store.ids[row]
        image = load_image(path)
        if not np.array_equal(file_mark(path), stored):
            raise InputError(f"{path}: has changed since this run began. Run the workflow again.")
        return image

    return Images(store.ids, load)
