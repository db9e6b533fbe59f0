"""What is put in the place of a hidden area. An area is an array of booleans, at any resolution."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageStat
from scipy import ndimage

Colour = tuple[int, ...]
GREY = (128, 128, 128)
_SMOOTH_SIDE = 128  # a smooth fill has no finer detail


def _mask(area: np.ndarray, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray(area).resize(size, Image.Resampling.NEAREST)


def usual_colour(areas: Iterable[tuple[Image.Image, np.ndarray]]) -> Colour:
    """Return the median, over the images, of the median colour of each one's area."""
    medians = [ImageStat.Stat(image, _mask(area, image.size)).median for image, area in areas if area.any()]
    return tuple(np.median(medians, axis=0).astype(int).tolist()) if medians else GREY


def flat(image: Image.Image, area: np.ndarray, colour: Colour) -> Image.Image:
    hidden = image.copy()
    hidden.paste(colour, mask=_mask(area, image.size))
    return hidden


def inpainted(image: Image.Image, area: np.ndarray, fallback: Colour) -> Image.Image:
    """Fill the area smoothly from the pixels around it, so that no outline is left.

    This is the pull-push method of Gortler et al. (1996): ever coarser means of the known pixels show through where
    the finer ones have gaps. What the area encloses, such as a nucleus in its cytoplasm, isn't drawn on.
    """
    around = ~ndimage.binary_fill_holes(area)
    if not around.any():
        return flat(image, area, fallback)
    known = _mask(around, image.size)
    level = image.copy()
    level.putalpha(known.convert("L"))
    levels = [level.reduce(max(max(image.size) // _SMOOTH_SIDE, 1))]  # Pillow weighs colours by their alpha
    while min(levels[-1].size) > 3:
        levels.append(levels[-1].reduce(2))
    fill = Image.new("RGB", (1, 1), tuple(map(round, ImageStat.Stat(image, known).mean)))
    for level in reversed(levels):
        fill = fill.resize(level.size, Image.Resampling.BILINEAR)
        fill.paste(level.convert("RGB"), mask=level.getchannel("A"))
    return pasted(image, fill.resize(image.size, Image.Resampling.BILINEAR), area)


def pasted(image: Image.Image, donor: Image.Image, area: np.ndarray, offset: tuple[int, int] = (0, 0)) -> Image.Image:
    """Paste that area of the donor, which has the image's size, moved by `offset` pixels."""
    result = image.copy()
    result.paste(donor, offset, _mask(area, image.size))
    return result


def offset_between(source: np.ndarray, target: np.ndarray, size: tuple[int, int]) -> tuple[int, int]:
    """Return the shift, in pixels of an image of that size, from the centre of one area to that of the other."""
    if not (source.any() and target.any()):
        return 0, 0
    start, end = (np.divide(ndimage.center_of_mass(area), area.shape)[::-1] for area in (source, target))
    across, down = ((end - start) * size).round().astype(int).tolist()
    return across, down
