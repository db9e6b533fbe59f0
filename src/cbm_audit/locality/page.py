"""The part of a page that shows maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from cbm_audit.locality import rasters
from cbm_audit.locality.maps import Maps, overlay
from cbm_audit.report import pages
from cbm_audit.report.section import Section

_SIDE = 168


@dataclass(frozen=True)
class MapPicture:
    image: str
    original: str  # data URIs
    mapped: str


def _outlined(image: Image.Image, area: np.ndarray | None) -> Image.Image:
    picture = ImageOps.contain(image, (_SIDE, _SIDE))
    if area is not None:
        inside = rasters.resized(area, picture.size)
        for colour, depth in (("black", 2), ("white", 1)):
            picture.paste(colour, mask=Image.fromarray(inside & ~ndimage.binary_erosion(inside, iterations=depth)))
    return picture


def map_pictures(
    maps: Maps, concept: int, usual: float, shown: Sequence[int], areas: Sequence[np.ndarray | None]
) -> list[MapPicture]:
    """For some of the mapped images, each with an area to outline. An exact map is measured from the `usual` score."""
    values = maps.values[list(shown), :, :, concept] - (usual if maps.method == "exact" else 0)
    values = values / (np.abs(values).max() or 1)
    pictures = []
    for position, heat, area in zip(shown, values, areas, strict=True):
        image = maps.images.load(position)
        pair = _outlined(image, area), overlay(image, heat, maps.boxes[position], _SIDE)
        pictures.append(MapPicture(maps.images.ids[position], *map(pages.jpeg_uri, pair)))
    return pictures


def maps_section(method: str, pictures: list[tuple[str, list[MapPicture]]]) -> Section:
    return Section("Maps", pages.render("maps.html", method=method, pictures=pictures))
