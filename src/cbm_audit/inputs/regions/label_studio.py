"""Label Studio's JSON export of rectangles, polygons and keypoints, which are in percent of the image's sides."""

import re
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from cbm_audit.core.errors import InputError, reading
from cbm_audit.data.regions import Point
from cbm_audit.inputs.images import is_image
from cbm_audit.inputs.regions.marks import Mark, Marks, box, polygon, turned

_UPLOAD = re.compile(r".*/\d+/[0-9a-f]{8}-(?=[^/]+$)")
_FIX = "A JSON list must be the full export of a project, and not JSON-MIN. Save other lists of regions as CSV."


def read_regions(path: Path, tasks: list[Any], ids: list[str]) -> Marks:
    """Read the shapes of every annotation that wasn't cancelled. Predictions are not annotations."""
    marks, files = Marks(str(path)), {PurePosixPath(name).name for name in ids}
    with reading(path, "an export of Label Studio", _FIX):
        for task in tasks:
            for annotation in task["annotations"]:
                if not annotation.get("was_cancelled"):
                    _add(marks, task, annotation["result"], files)
    return marks


def _add(marks: Marks, task: dict[str, Any], results: list[dict[str, Any]], files: set[str]) -> None:
    drawn = [result for result in results if result.get("value", {}).keys() & {"x", "points", "rle"}]
    labelled = {result.get("id") for result in drawn if _labels(result)}
    for result in drawn:
        image = _image_name(task["data"], files)
        marks.state_size(image, result["original_width"], result["original_height"])
        unlabelled = [] if result.get("id") in labelled else [result["from_name"]]
        for region in _labels(result) or unlabelled:
            marks.add(image, region, _shape(result, f"{marks.origin}: the region {region!r} of {image!r}"))


def _labels(result: dict[str, Any]) -> list[str]:
    return [label for key, labels in result["value"].items() if key.endswith("labels") for label in labels]


def _image_name(data: dict[str, Any], files: set[str]) -> str:
    """Return a task's image under its name before the upload, unless the folder has it under the new one."""
    paths = [unquote(str(value).rpartition("?d=")[2].partition("?")[0]) for value in data.values()]
    named = {PurePosixPath(path).name: path for path in paths if is_image(path)}
    if len(named) != 1:
        raise ValueError(f"a task names {len(named)} image files, and not one")
    file, path = named.popitem()
    return path if file in files else _UPLOAD.sub("", path)


def _shape(result: dict[str, Any], subject: str) -> Mark:
    value = result["value"]
    if "rle" in value or "radiusX" in value or result.get("image_rotation"):
        raise InputError(
            f"{subject} is a brush stroke or an ellipse, or was drawn on a turned image, and those aren't read. Draw "
            "it as a polygon on the image as it is, or give a folder of masks."
        )
    scale = np.array([result["original_width"], result["original_height"]], float) / 100
    if "points" in value:
        return polygon(np.array(value["points"], float) * scale)
    x, y = ((float(value["x"]), float(value["y"])) * scale).tolist()
    if "height" not in value:  # a keypoint's width is that of its dot
        return Point(x, y)
    upright = box([x, y, *(float(value["width"]), float(value["height"])) * scale], "xywh")
    return turned(upright, float(value.get("rotation") or 0), pivot=(x, y))
