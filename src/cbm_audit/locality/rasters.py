"""Areas of an image as arrays of booleans, at a bounded resolution."""

import numpy as np
from PIL import Image
from scipy import ndimage

from cbm_audit.data.regions import Box, Mask, Point, Shape, Size

_MAX_SIDE = 512
_MARGIN = 0.015  # of the shorter side


def raster_size(size: Size) -> Size:
    scale = min(_MAX_SIDE / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def resized(area: np.ndarray, size: Size) -> np.ndarray:
    """A new pixel is in the area if any old pixel under it is, so that nothing thin is lost."""
    if area.shape[::-1] == size:
        return area
    return np.asarray(Image.fromarray(area.astype(np.float32)).resize(size, Image.Resampling.BOX)) > 0


def draw(shapes: list[Shape], size: Size, radius: float = 0.0) -> np.ndarray:
    """The union of the shapes in an image of that size. A point is a disc, of `radius` times the shorter side."""
    columns, rows = raster_size(size)
    x, y = np.linspace(0, size[0], columns + 1), np.linspace(0, size[1], rows + 1)[:, None]  # the pixels' edges
    area = np.zeros((rows, columns), dtype=bool)
    for shape in shapes:
        if isinstance(shape, Mask):
            area |= resized(shape.read(), (columns, rows))
        elif isinstance(shape, Point):
            squared = ((x[1:] + x[:-1]) / 2 - shape.x) ** 2 + ((y[1:] + y[:-1]) / 2 - shape.y) ** 2
            area |= squared <= (radius * min(size)) ** 2
        else:
            area |= (x[1:] > shape.x0) & (x[:-1] < shape.x1) & (y[1:] > shape.y0) & (y[:-1] < shape.y1)
    return area


def with_margin(area: np.ndarray) -> np.ndarray:
    return ndimage.maximum_filter(area, 2 * max(round(_MARGIN * min(area.shape)), 1) + 1)


def within(view: Box | None, size: Size) -> Box:
    """The part of the image that is in view: all of it, if the view is unknown."""
    if view is None:
        return Box(0, 0, *size)
    x0, y0, x1, y1 = map(round, view)
    return Box(max(x0, 0), max(y0, 0), min(x1, size[0]), min(y1, size[1]))


def part_of(box: Box, left: float, top: float, right: float, bottom: float) -> Box:
    """The edges are shares of the box's sides."""
    width, height = box.x1 - box.x0, box.y1 - box.y0
    return Box(box.x0 + left * width, box.y0 + top * height, box.x0 + right * width, box.y0 + bottom * height)


def coverage(area: np.ndarray, size: Size, view: Box, grid: tuple[int, int]) -> np.ndarray:
    """(rows, columns): the share of each cell of a grid over `view` that lies in the area of an image of `size`."""
    x0, y0, x1, y1 = (round(edge * area.shape[1] / size[0]) for edge in view)
    seen = Image.fromarray(area.astype(np.float32)).crop((x0, y0, x1, y1))
    return np.asarray(seen.resize(grid[::-1], Image.Resampling.BOX))
