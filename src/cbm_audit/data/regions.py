"""Named places in images. Coordinates are pixels of the image as a viewer shows it, from its top left corner."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

Size = tuple[int, int]  # width, height


class Point(NamedTuple):
    x: float
    y: float


class Box(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float


@dataclass(frozen=True)
class Mask:
    """Read when it is needed, since a dataset's masks don't fit in memory."""

    origin: str
    read: Callable[[], np.ndarray]  # (height, width) booleans
    may_be_inverted: bool = False  # nothing says that its bright pixels are the region


Shape = Point | Box | Mask


@dataclass(frozen=True)
class Regions:
    shapes: dict[str, dict[str, list[Shape]]]  # image id -> region -> its places in that image
    origin: str = "regions"
    notes: list[str] = field(default_factory=list)  # what was left out, clipped or scaled, for the report

    @property
    def names(self) -> list[str]:
        return sorted({name for regions in self.shapes.values() for name in regions})

    def add(self, image: str, region: str, shape: Shape) -> None:
        self.shapes.setdefault(image, {}).setdefault(region, []).append(shape)
