"""CUB-200-2011's part locations, or its boxes, which give the one region "bird"."""

from pathlib import Path

from cbm_audit.core.errors import reading
from cbm_audit.data.regions import Point
from cbm_audit.inputs.regions.marks import Marks, box
from cbm_audit.inputs.tables.text import read_text

_PARTS, _BOXES = "part_locs.txt", "bounding_boxes.txt"


def find_file(path: Path) -> Path | None:
    """`path` may be one of the two files, or a folder above the parts."""
    if path.is_file():
        return path if path.name in (_PARTS, _BOXES) else None
    return next((file for file in (path / _PARTS, path / "parts" / _PARTS) if file.is_file()), None)


def _lines(path: Path, splits: int = -1) -> list[list[str]]:
    return [line.strip().split(maxsplit=splits) for line in read_text(path).split("\n") if line.strip()]


def read_regions(path: Path) -> Marks:
    regions, folder = Marks(str(path)), path.absolute().parent
    with reading(path, "a file of CUB-200-2011", "Keep it in the dataset's folder, as it was published."):
        if path.name == _BOXES:
            images = dict(_lines(folder / "images.txt", 1))
            for image, *numbers in _lines(path):
                regions.add(images[image], "bird", box(numbers, "xywh"))
            return regions
        images, parts = dict(_lines(folder.parent / "images.txt", 1)), dict(_lines(folder / "parts.txt", 1))
        for image, part, across, down, visible in _lines(path):
            if float(visible):
                regions.add(images[image], parts[part], Point(float(across), float(down)))
    return regions
