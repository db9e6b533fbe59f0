"""A review's image files. One that is damaged or gone is skipped, and stops neither the review nor its report."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import id_key
from cbm_audit.datasets.image_files import image_files
from cbm_audit.inputs.images import list_images, load_image

PLACEHOLDER = Path(__file__).with_name("unreadable.png")
_MOST_MISSING = 0.1  # more suggests the wrong folder


def files_of(folder: str | os.PathLike[str], ids: list[str] | None, origin: str) -> list[Path]:
    """As `image_files`, but a few ids may have no file. Their paths then don't exist."""
    try:
        return image_files(folder, ids, origin)
    except InputError:
        if ids is None or not Path(folder).is_dir():
            raise
        names = {id_key(name) for name in list_images(Path(folder))}
        forms = {form for path in map(PurePosixPath, names) for form in (path.name, path.stem)}
        there = [row_id for row_id in ids if PurePosixPath(row_id).name in forms]
        if len(there) < (1 - _MOST_MISSING) * len(ids):
            raise
    found = dict(zip(there, image_files(folder, there, origin), strict=True))
    return [found.get(row_id, Path(folder) / PurePosixPath(row_id).name) for row_id in ids]


def why_unreadable(path: Path) -> str | None:
    try:
        load_image(path)
    except InputError as error:
        return str(error)
    return None


class OrPlaceholder(list[Path]):
    """For a report, which reads only a few: each file that can't be read gives a picture that says so."""

    def __getitem__(self, row: Any) -> Any:
        path = super().__getitem__(row)
        return PLACEHOLDER if why_unreadable(path) else path
