"""LabelMe's JSON files, each named as its image."""

import base64
import io
import json
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbm_audit.core.errors import reading
from cbm_audit.data.regions import Point
from cbm_audit.inputs.regions.marks import LINES, Mark, Marks, box, ellipse, lazy_mask, polygon
from cbm_audit.inputs.tables.text import read_text

_NO_REGIONS = ("_background_", "__ignore__")


def read_file(marks: Marks, path: Path, image: str) -> None:
    with reading(path, "LabelMe's JSON"):
        content = json.loads(read_text(path))
        marks.state_size(image, content.get("imageWidth"), content.get("imageHeight"))
        for shape in content["shapes"]:
            if shape.get("shape_type") in ("line", "linestrip"):
                marks.left_out[LINES] += 1
            elif shape["label"] not in _NO_REGIONS:
                for place in _places(shape, content, path):
                    marks.add(image, shape["label"], place)


def _places(shape: dict[str, Any], content: dict[str, Any], path: Path) -> list[Mark]:
    kind = shape.get("shape_type") or "polygon"
    points = np.array(shape["points"], dtype=float)
    if kind in ("point", "points"):
        return [Point(*point) for point in points.tolist()]
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        return [ellipse(x, y, radius, radius)]
    if kind == "mask":
        left, top = map(int, points[0])
        size = (content["imageWidth"], content["imageHeight"])
        return [lazy_mask(str(path), size, partial(_embedded, shape["mask"]), left, top)]
    if kind == "rectangle" and len(points) == 2:  # in the order in which they were clicked
        return [box([*points.min(axis=0), *points.max(axis=0)])]
    if kind in ("polygon", "rectangle", "oriented_rectangle"):
        return [polygon(points)]
    raise ValueError(f"the shape_type {kind!r} is unknown")


def _embedded(text: str) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))).convert("L")) > 0
