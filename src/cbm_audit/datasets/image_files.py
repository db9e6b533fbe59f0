"""The files that rows' ids name."""

import os
from pathlib import Path

from cbm_audit.core.errors import InputError
from cbm_audit.core.names import id_key
from cbm_audit.datasets.folder import match_image_ids
from cbm_audit.inputs.images import list_images


def image_files(folder: str | os.PathLike[str], ids: list[str] | None, origin: str) -> list[Path]:
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: is not a folder. Give the folder that holds the images.")
    if ids is None:
        raise InputError(f"{origin}: has no ids to find its images by. Save it with the images' paths as 'ids'.")
    files = {id_key(name): name for name in list_images(root)}
    return [root / files[key] for key in match_image_ids(ids, list(files), origin)]
