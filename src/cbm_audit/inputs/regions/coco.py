"""COCO JSON. A category is a region, with its annotations' boxes; a named keypoint is a region of points."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import reading
from cbm_audit.core.names import id_key
from cbm_audit.data.regions import Box, Point, Regions
from cbm_audit.inputs.tables.text import read_text

_VISIBLE = 2
_FIX = "It needs images, categories, and annotations with a bbox, polygons or keypoints."


def read_regions(path: Path) -> Regions:
    with reading(path, "COCO JSON", _FIX):
        content = json.loads(read_text(path))
        images = {image["id"]: image for image in content["images"]}
        categories = {category["id"]: category for category in content["categories"]}
        regions = Regions({}, str(path))
        for annotation in content["annotations"]:
            image, category = images[annotation["image_id"]], categories[annotation["category_id"]]
            name = id_key(image["file_name"])
            if image.get("width") and image.get("height"):
                regions.stated_sizes[name] = (int(image["width"]), int(image["height"]))
            keypoints = np.reshape(annotation.get("keypoints") or [], (-1, 3)).astype(float).tolist()
            if keypoints:
                for part, (x, y, visibility) in zip(category["keypoints"], keypoints, strict=True):
                    if visibility == _VISIBLE:
                        regions.add(name, part.strip(), Point(x, y))
            if annotation.get("bbox") or not keypoints:
                box = _box(annotation)
                if box.x0 != box.x1 and box.y0 != box.y1:  # COCO itself has a few boxes without an area
                    regions.add(name, category["name"].strip(), box)
    return regions


def _box(annotation: dict[str, Any]) -> Box:
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        return Box(x, y, x + width, y + height)
    corners = np.concatenate(annotation["segmentation"]).astype(float).reshape(-1, 2)
    return Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist())
