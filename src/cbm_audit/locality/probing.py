"""What a model does to images before it scores them, found by trying: a crop, or a dependence on the batch."""

from collections.abc import Callable
from itertools import product

import numpy as np
from PIL import Image

from cbm_audit.data.regions import Box, Size
from cbm_audit.locality import fills, rasters
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.maps import Scorer
from cbm_audit.locality.readers import FunctionReader, Reader

_STEPS = 20  # a crop is found to within one part in so many of a side
_CELLS = 5  # along each side of a crop
_SMALLEST_CROP = 0.25  # of the image's area
_BATCH = 4
_BATCH_EFFECT = 0.1  # of a score's spread; half precision explains far less


def _outputs(reader: Reader, pictures: list[Image.Image]) -> np.ndarray:
    return np.concatenate(list(reader.read(lambda number: pictures[number].copy(), [slice(0, len(pictures))])))


def _crop(reader: Reader, picture: Image.Image) -> Box | None:
    """Return the box that a function reads, in shares of the sides, or None if it doesn't seem to crop.

    Nothing outside a crop changes the output at all, and every part of it does. So a function that only reads a corner
    or two isn't taken to crop.
    """
    whole, before = Box(0, 0, *picture.size), _outputs(reader, [picture])
    colours = np.random.default_rng(0).choice([0, 128, 255], (2 * _STEPS, 2 * _STEPS, 3)).astype(np.uint8)
    noise = Image.fromarray(colours).resize(picture.size, Image.Resampling.NEAREST)

    def matters(*shares: float) -> bool:
        area = rasters.draw([rasters.part_of(whole, *shares)], picture.size)
        return not np.allclose(_outputs(reader, [fills.pasted(picture, noise, area)]), before, rtol=1e-6, atol=0)

    def margin(strip: Callable[[float], tuple[float, ...]]) -> float:
        return next((step - 1 for step in range(1, _STEPS) if matters(*strip(step / _STEPS))), _STEPS) / _STEPS

    left, top = margin(lambda depth: (0, 0, depth, 1)), margin(lambda depth: (0, 0, 1, depth))
    right, bottom = margin(lambda depth: (1 - depth, 0, 1, 1)), margin(lambda depth: (0, 1 - depth, 1, 1))
    crop = Box(left, top, 1 - right, 1 - bottom)
    if not _SMALLEST_CROP <= max(crop.x1 - crop.x0, 0) * (crop.y1 - crop.y0) < 1:
        return None
    places = product(range(_CELLS), repeat=2)
    cells = (rasters.part_of(crop, *np.divide((x, y, x + 1, y + 1), _CELLS)) for x, y in places)
    return crop if all(matters(*cell) for cell in cells) else None


def view_finder(reader: Reader, images: ImageSet) -> Callable[[Size], Box | None]:
    """Return the function from an image's size to the part that the model sees. Each shape of image is tried once."""
    if not isinstance(reader, FunctionReader):
        return reader.view
    crops: dict[float, Box | None] = {}

    def view(size: Size) -> Box | None:
        shape = round(float(np.log(size[0] / size[1])), 1)
        if shape not in crops:
            crops[shape] = _crop(reader, images.load(images.sizes.index(size)))
        crop = crops[shape]
        return crop and rasters.part_of(Box(0, 0, *size), *crop)

    return view


def depends_on_batch(scorer: Scorer, images: ImageSet, spread: np.ndarray) -> np.ndarray:
    """Return (U,): whether a score changes with the other images of its batch, by more than from one call to the next.

    `spread` is each score's standard deviation over all images.
    """
    rows = np.unique(np.linspace(0, len(images.ids) - 1, _BATCH).astype(int)).tolist()
    pictures = [images.load(row) for row in rows]

    def scores(batch: list[Image.Image]) -> np.ndarray:
        return scorer.scores(_outputs(scorer.reader, batch))

    together = scores(pictures)
    repeated = np.abs(scores(pictures) - together).max(axis=0)
    in_other_company = np.array(
        [scores([picture, picture, pictures[at - 1]])[0] for at, picture in enumerate(pictures)]
    )
    return np.abs(in_other_company - together).max(axis=0) > np.maximum(_BATCH_EFFECT * spread, 10 * repeated)
