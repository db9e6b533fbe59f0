"""Regions as people have them: a table, mask files, COCO JSON, or CUB's own files. docs/where.md has the formats."""

from typing import Any

import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.data.regions import Regions
from cbm_audit.inputs.readers import as_path
from cbm_audit.inputs.regions import coco, cub, masks, table


def as_regions(source: Any, id_column: str | None = None) -> Regions:
    """Ids are as the source writes them, and nothing is yet checked against the images."""
    regions = _read(source, id_column)
    if not regions.shapes:
        raise InputError(f"{regions.origin}: holds no region. Check the file, or leave the regions out.")
    return regions


def _read(source: Any, id_column: str | None) -> Regions:
    if isinstance(source, Regions):
        return source
    if isinstance(source, pd.DataFrame):
        return table.read_regions(source, id_column)
    path = as_path(source)
    if path is None:
        raise InputError(f"regions: is a {type(source).__name__}. Give a DataFrame, or the path of a file or folder.")
    if cub_file := cub.find_file(path):
        return cub.read_regions(cub_file)
    if path.is_dir():
        return masks.read_regions(path)
    if path.suffix.lower() == ".json":
        return coco.read_regions(path)
    return table.read_regions(path, id_column)
