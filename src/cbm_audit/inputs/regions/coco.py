"""COCO JSON. A category is a region, and so is each named keypoint."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from cbm_audit.core.errors import reading
from cbm_audit.data.regions import Box, Mask, Point
from cbm_audit.inputs.regions.marks import Mark, Marks, box, from_runs, lazy_mask, polygon, turned

_VISIBLE = 2
_FIX = "It needs images, categories, and annotations with a bbox, a segmentation or keypoints."


def read_regions(path: Path, content: Any, box_format: str | None) -> Marks:
    marks = Marks(str(path))
    with reading(path, "COCO JSON", _FIX):
        images = {image["id"]: image for image in content["images"]}
        categories = {category["id"]: category for category in content["categories"]}
        for annotation in content["annotations"]:
            image, category = images[annotation["image_id"]], categories[annotation["category_id"]]
            name = image["file_name"]
            marks.state_size(name, image.get("width"), image.get("height"))
            keypoints = np.reshape(annotation.get("keypoints") or [], (-1, 3)).astype(float).tolist()
            if keypoints:
                for part, (x, y, visibility) in zip(category["keypoints"], keypoints, strict=True):
                    if visibility == _VISIBLE:
                        marks.add(name, part, Point(x, y))
            places = _segments(annotation.get("segmentation") or [], f"{path}, {category['name']!r} in {name!r}")
            if not places and annotation.get("iscrowd"):
                marks.left_out["boxes around a crowd"] += 1
            elif not places and (annotation.get("bbox") or not keypoints):
                places = [_box(annotation, box_format or "xywh")]
            for place in places:
                marks.add(name, category["name"], place)
    return marks


def _segments(segmentation: Any, origin: str) -> list[Mark]:
    if isinstance(segmentation, dict):
        return [_run_length_mask(segmentation, origin)] if segmentation["counts"] else []
    outlines = segmentation if all(isinstance(part, list) for part in segmentation) else [segmentation]
    return [polygon(outline) for outline in outlines if np.size(outline) >= 6]


def _run_length_mask(code: dict[str, Any], origin: str) -> Mask:
    height, width = map(int, code["size"])
    if isinstance(code["counts"], str):
        return lazy_mask(origin, (width, height), partial(_decoded, code | {"size": [height, width]}))
    return lazy_mask(origin, (width, height), lambda: from_runs(list(map(int, code["counts"])), width, height).T)


def _decoded(code: dict[str, Any]) -> np.ndarray:
    """Return the pixels of a compressed mask. pycocotools would fill up one whose runs end early."""
    pixels = coco_masks.decode(code)
    if coco_masks.encode(pixels)["counts"].decode() != code["counts"]:
        raise ValueError("its runs don't cover the image")
    return pixels > 0


def _box(annotation: dict[str, Any], box_format: str) -> Mark:
    """Return an annotation's box. CVAT writes it upright, with the degrees by which it turns about its centre."""
    if not annotation.get("bbox"):
        return Box(0, 0, 0, 0)
    if len(annotation["bbox"]) != 4:
        raise ValueError(f"the bbox {annotation['bbox']} isn't four numbers")
    attributes = annotation.get("attributes")
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else None
    if degrees is None and (annotation.get("rotation") or annotation.get("angle")):
        raise ValueError("a box has a rotation with no known pivot, so give its corners as a segmentation")
    return turned(box(annotation["bbox"], box_format), float(degrees or 0))
