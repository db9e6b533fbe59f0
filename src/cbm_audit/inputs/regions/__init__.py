"""Regions as people publish them. docs/regions.md has the formats."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from cbm_audit.core.digests import list_files
from cbm_audit.core.errors import InputError, reading
from cbm_audit.data.regions import Regions
from cbm_audit.inputs.readers import as_path
from cbm_audit.inputs.regions import coco, cub, cvat, label_studio, labelme, masks, table, voc, yolo
from cbm_audit.inputs.regions.marks import WHOLE_SIDE, Marks, RegionOptions
from cbm_audit.inputs.tables.text import read_text

_FILE_AN_IMAGE = {".json": re.compile(r'"shapes"\s*:'), ".xml": re.compile(r"<annotation[\s>]"), ".txt": yolo.LINE}


def as_marks(source: Any, ids: list[str], options: RegionOptions, id_column: str | None = None) -> Marks:
    """Read the regions of any source. `ids` only help to read file names: nothing is yet joined to the images."""
    marks = _read(source, ids, options, id_column)
    if not marks.shapes:
        raise InputError(f"{marks.origin}: holds no region. Check the file, or leave the regions out.")
    return marks


def _read(source: Any, ids: list[str], options: RegionOptions, id_column: str | None) -> Marks:
    if isinstance(source, Regions):
        shapes = source.shapes.items()
        return Marks(source.origin, {image: {name: [*named[name]] for name in named} for image, named in shapes})
    if isinstance(source, pd.DataFrame):
        return table.read_regions(source, id_column, options.box_format)
    path = as_path(source)
    if path is None:
        raise InputError(f"regions: is a {type(source).__name__}. Give a DataFrame, or the path of a file or folder.")
    if cub_file := cub.find_file(path):
        return cub.read_regions(cub_file)
    if path.is_dir():
        return _read_folder(path, ids, options)
    if path.suffix.lower() == ".json":
        return _read_json(path, ids, options)
    if path.suffix.lower() == ".xml":
        return _read_xml(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path}: holds no regions itself. For YOLO, give the folder of labels.")
    return table.read_regions(path, id_column, options.box_format)


def _read_json(path: Path, ids: list[str], options: RegionOptions) -> Marks:
    with reading(path, "JSON"):
        content = json.loads(read_text(path))
    if isinstance(content, list):
        if options.region_units in WHOLE_SIDE or options.size:
            raise InputError(f"{path}: an export of Label Studio states its own units. Leave out --region-units.")
        return label_studio.read_regions(path, content, ids)
    if isinstance(content, dict) and "shapes" in content:
        return _read_each(labelme.read_file, path.parent, [path.name])
    return coco.read_regions(path, content, options.box_format)


def _read_xml(path: Path) -> Marks:
    with reading(path, "XML"):
        root = ElementTree.fromstring(read_text(path).lstrip())
    if root.tag == "annotation":
        return _read_each(voc.read_file, path.parent, [path.name])
    return cvat.read_regions(path, root)


def _read_folder(folder: Path, ids: list[str], options: RegionOptions) -> Marks:
    """Read a folder with a file of annotations for each image, or else one of masks."""
    everything = [] if options.mask_values else list_files(folder)
    files = {suffix: [name for name in everything if name.lower().endswith(suffix)] for suffix in _FILE_AN_IMAGE}
    kinds = [
        suffix
        for suffix, pattern in _FILE_AN_IMAGE.items()
        if any(
            pattern.search((folder / name).read_text("utf-8-sig", "ignore").replace("\0", "")) for name in files[suffix]
        )
    ]
    if len(kinds) > 1:
        raise InputError(f"{folder}: has annotations as {' and as '.join(kinds)}. Give a folder with one kind.")
    if not kinds:
        return masks.read_regions(folder, ids, options.values_by_region())
    if kinds == [".txt"]:
        return yolo.read_regions(folder, files[".txt"])
    return _read_each(voc.read_file if kinds == [".xml"] else labelme.read_file, folder, files[kinds[0]])


def _read_each(read_file: Callable[[Marks, Path, str], None], folder: Path, files: list[str]) -> Marks:
    marks = Marks(str(folder), is_named_by_files=True)
    for name in files:
        read_file(marks, folder / name, name)
    return marks
