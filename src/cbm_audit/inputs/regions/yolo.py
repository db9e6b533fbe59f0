"""YOLO's text files, each named as its image: boxes or polygons, in fractions of the image's sides."""

import re
from pathlib import Path

import yaml

from cbm_audit.core.errors import InputError, reading
from cbm_audit.inputs.regions.marks import Marks, box, polygon
from cbm_audit.inputs.tables.text import read_text

LINE = re.compile(r"\A\s*\d+(\.0*)?([ \t]+-?[\d.,]+(e-?\d+)?){4}", re.IGNORECASE)
_NAME_FILES = ("classes.txt", "*.names", "data.yaml", "data.yml", "dataset.yaml", "*.yaml")
_OTHER_FILES = re.compile(r"(.*/)?(classes|train|val|valid|test|readme[^/]*|licen[sc]e)\.txt", re.IGNORECASE)


def read_regions(folder: Path, files: list[str]) -> Marks:
    marks = Marks(str(folder), units="fractions", is_named_by_files=True)
    files = [file for file in files if not _OTHER_FILES.fullmatch(file)]
    names_in = {parent: _class_names(folder / parent, folder) for parent in {Path(file).parent for file in files}}
    for file in files:
        names = names_in[Path(file).parent]
        image = re.sub(r"(^|/)labels/", r"\1images/", file)
        for number, line in enumerate(read_text(folder / file).split("\n"), 1):
            if not line.strip():
                continue
            with reading(f"{folder / file}, line {number}", "YOLO", "Write a class, then a box or a polygon."):
                index, *values = map(float, line.split())
                if index not in names:
                    raise ValueError(f"the class {index:g} isn't among the {len(names)} names, which count from 0")
                is_box = len(values) <= 5  # a fifth number is a confidence
                marks.add(image, names[index], box(values[:4], "cxcywh") if is_box else polygon(values))
    return marks


def _class_names(start: Path, folder: Path) -> dict[float, str]:
    """Return the names in the nearest file of them, from `start` up to two levels above `folder`."""
    levels = len(start.relative_to(folder).parts) + 2
    for parent in [start, *start.resolve().parents[:levels]]:
        for path in (path for pattern in _NAME_FILES for path in sorted(parent.glob(pattern))):
            if names := _names_in(path):
                return names
    raise InputError(f"{folder}: has YOLO's files, but no names for their classes. Add classes.txt or data.yaml.")


def _names_in(path: Path) -> dict[float, str]:
    if path.suffix in (".txt", ".names"):
        return dict(enumerate(read_text(path).rstrip().splitlines()))
    with reading(path, "YAML"):
        content = yaml.load(read_text(path), yaml.BaseLoader)  # all text, so that a class "no" stays a word
        if not isinstance(content, dict) or "names" not in content:
            return {}
        if "kpt_shape" in content:
            raise InputError(f"{path}: describes YOLO's poses, which aren't read. Give the keypoints as COCO JSON.")
        names = content["names"]
        return {int(key): name for key, name in names.items()} if isinstance(names, dict) else dict(enumerate(names))
