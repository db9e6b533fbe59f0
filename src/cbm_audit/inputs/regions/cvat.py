"""The XML that CVAT exports as "CVAT for images"."""

from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from cbm_audit.core.errors import reading
from cbm_audit.data.regions import Point, Size
from cbm_audit.inputs.regions.marks import LINES, Mark, Marks, box, ellipse, from_runs, lazy_mask, polygon, turned


def read_regions(path: Path, root: Element) -> Marks:
    marks = Marks(str(path))
    with reading(path, "CVAT's XML", "Export the task as 'CVAT for images'."):
        if root.find("track") is not None:
            raise ValueError("it has the tracks of a video")
        for image in root.iterfind("image"):
            name = image.attrib["name"]
            size = (int(image.attrib["width"]), int(image.attrib["height"]))
            marks.state_size(name, *size)
            for shape in [*image, *image.iterfind("skeleton/points")]:
                if shape.tag == "polyline":
                    marks.left_out[LINES] += 1
                elif shape.tag not in ("tag", "skeleton") and shape.get("outside") != "1":
                    for place in _places(shape, size, f"{path}, {name!r}"):
                        marks.add(name, shape.attrib["label"], place)
    return marks


def _places(shape: Element, size: Size, origin: str) -> list[Mark]:
    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    degrees = float(shape.get("rotation", 0))
    if shape.tag == "box":
        return [turned(box(numbers("xtl", "ytl", "xbr", "ybr")), degrees)]
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return [ellipse(x, y, radius_x, radius_y, degrees)]
    if shape.tag == "mask":
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        runs = [int(run) for run in shape.attrib["rle"].split(",")]
        return [lazy_mask(origin, size, partial(from_runs, runs, height, width), left, top)]
    if shape.tag not in ("polygon", "points"):
        raise ValueError(f"a {shape.tag} isn't read")
    points = [Point(*map(float, pair.split(","))) for pair in shape.attrib["points"].split(";")]
    return [polygon(points)] if shape.tag == "polygon" else [*points]
