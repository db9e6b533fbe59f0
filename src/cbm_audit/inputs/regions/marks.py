"""Regions as a file gives them, before they are placed in the images, and the options for reading them."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks

from cbm_audit.core.errors import InputError, choices, reading
from cbm_audit.core.names import id_key
from cbm_audit.data.regions import Box, Mask, Shape, Size
from cbm_audit.inputs.images import MAX_PIXELS

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
WHOLE_SIDE = {"fractions": 1, "percent": 100}
LINES = "lines"  # they enclose no area
_UNITS = ("pixels", *WHOLE_SIDE, "stretched")
_SIZE = re.compile(r"([1-9]\d*)x([1-9]\d*)")
_MASK_VALUE = re.compile(r"\d+|#[0-9a-f]{6}", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class RegionOptions:
    """What a file of regions may leave open. docs/regions.md describes each option."""

    region_units: str | None = None
    box_format: str | None = None
    mask_values: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.region_units not in (None, *_UNITS) and not self.size:
            valid = choices(self.region_units, [*_UNITS, "WIDTHxHEIGHT"])
            raise InputError(f"--region-units got {self.region_units!r}. {valid}")
        if self.box_format not in (None, *BOX_FORMATS):
            raise InputError(f"--box-format got {self.box_format!r}. {choices(self.box_format, BOX_FORMATS)}")
        if not isinstance(self.mask_values, Mapping | None):
            raise InputError("mask_values: give a dict from each region to its values, such as {'disc': [0, 128]}.")
        self.values_by_region()  # for its errors

    def given(self) -> dict[str, Any]:
        """Return the options that are set, with their values as a command line has them."""
        values = {region: ",".join(listed) for region, listed in self.values_by_region().items()}
        return {name: value for name, value in (vars(self) | {"mask_values": values}).items() if value}

    @property
    def size(self) -> Size | None:
        """The size of image that `region_units` names, if it names one."""
        match = _SIZE.fullmatch(str(self.region_units))
        return (int(match[1]), int(match[2])) if match else None

    def values_by_region(self) -> dict[str, list[str]]:
        """Return each region's values in a mask, as whole numbers or colours such as #ff0000."""
        found = {}
        for region, given in (self.mask_values or {}).items():
            listed = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
            values = [str(value).strip().lower() for value in listed]
            if not (str(region).strip() and values and all(map(_MASK_VALUE.fullmatch, values))):
                raise InputError(f"--mask-value got {region}={given}. Write REGION=VALUES, as in disc=0,128.")
            found[str(region).strip()] = values
        return found


@dataclass(frozen=True, eq=False)
class Polygon:
    corners: np.ndarray  # (n, 2) x and y

    def draw(self, size: Size) -> np.ndarray:
        """Return the (height, width) pixels inside, by COCO's rule."""
        code = coco_masks.frPyObjects([self.corners.ravel().tolist()], size[1], size[0])[0]
        return np.ascontiguousarray(coco_masks.decode(code), dtype=bool)


Mark = Shape | Polygon


@dataclass
class Marks:
    origin: str
    shapes: dict[str, dict[str, list[Mark]]] = field(default_factory=dict)  # image, as written -> region -> places
    sizes: dict[str, Size] = field(default_factory=dict)  # where the file says how large its images are
    units: str | None = "pixels"  # or "fractions"; None if the format leaves them open
    is_named_by_files: bool = False  # each image has the name of its annotation's file, with that file's suffix
    left_out: Counter[str] = field(default_factory=Counter)  # by what they are

    @property
    def names(self) -> list[str]:
        return sorted({name for regions in self.shapes.values() for name in regions})

    def add(self, image: str, region: str, mark: Mark) -> None:
        if not (region and region.strip()):
            raise InputError(f"{self.origin}: a region of {image!r} has no name. Name it, or remove it.")
        self.shapes.setdefault(id_key(image), {}).setdefault(region.strip(), []).append(mark)

    def state_size(self, image: str, width: Any, height: Any) -> None:
        """Record an image's size, unless the file has a blank or 0 for it."""
        if float(width or 0) >= 1 and float(height or 0) >= 1:
            self.sizes[id_key(image)] = (round(float(width)), round(float(height)))


def box(numbers: Sequence[Any], box_format: str = "xyxy") -> Box:
    x, y, across, down = map(float, numbers)
    if box_format == "xywh":
        return Box(x, y, x + across, y + down)
    if box_format == "cxcywh":
        return Box(x - across / 2, y - down / 2, x + across / 2, y + down / 2)
    return Box(x, y, across, down)


def polygon(numbers: Any) -> Polygon | Box:
    """Return the shape with these corners, which is a box if it is an upright rectangle."""
    corners = np.array(numbers, dtype=float).reshape(-1, 2)
    low, high = corners.min(axis=0), corners.max(axis=0)
    is_extreme = np.isclose(corners, low) | np.isclose(corners, high)
    if is_extreme.all() and len(np.unique(np.isclose(corners, low), axis=0)) == 4:
        return Box(*low.tolist(), *high.tolist())
    return Polygon(corners)


def turned(upright: Box, degrees: float, pivot: tuple[float, float] | None = None) -> Polygon | Box:
    """Turn a box clockwise, as a viewer sees it, about the pivot or else its centre."""
    if not degrees % 360:
        return upright
    x0, y0, x1, y1 = upright
    corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    centre = corners.mean(axis=0) if pivot is None else np.array(pivot)
    return polygon(centre + _rotated(corners - centre, degrees))


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    offsets = np.column_stack([radius_x * np.cos(angles), radius_y * np.sin(angles)])
    return Polygon(_rotated(offsets, degrees) + np.array([x, y]))


def _rotated(offsets: np.ndarray, degrees: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (offsets @ np.array([[cos, sin], [-sin, cos]])).round(9)


def check_pixels(size: Size, origin: object) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"{origin}: {size[0]} x {size[1]} is over {MAX_PIXELS:,} pixels. Scale it down.")


def from_runs(runs: Sequence[int], rows: int, columns: int) -> np.ndarray:
    """Return the pixels that alternate, row by row, between runs outside and inside a mask."""
    if sum(runs) != rows * columns:
        raise ValueError(f"its runs cover {sum(runs)} pixels, and not {rows * columns}")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rows, columns)


def lazy_mask(origin: str, size: Size, pixels: Callable[[], np.ndarray], left: int = 0, top: int = 0) -> Mask:
    """Return the mask of an image of `size`, whose pixels a file encodes from that corner on."""

    def read() -> np.ndarray:
        check_pixels(size, origin)
        with reading(origin, "a mask", "Export it again."):
            whole = Image.new("1", size)
            whole.paste(Image.fromarray(pixels()), (left, top))
        return np.asarray(whole)

    return Mask(origin, read)
