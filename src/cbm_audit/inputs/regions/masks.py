"""A folder of mask files, as <region>/<the image's id>. A mask may have another suffix than its image."""

from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cbm_audit.core.errors import InputError, reading
from cbm_audit.core.names import id_key
from cbm_audit.data.regions import Mask, Regions
from cbm_audit.inputs.images import MAX_PIXELS, list_images

_SOFT_EDGE = 0.2  # at most this share of a smoothed or JPEG mask's marked pixels have another colour


def read_regions(folder: Path) -> Regions:
    regions = Regions({}, str(folder))
    for name in list_images(folder):
        region, _, image = name.partition("/")
        if not image:
            raise InputError(
                f"{folder / name}: is in no region's folder. Put each mask at {folder}/REGION/ and its image's id."
            )
        regions.add(id_key(image), region, Mask(str(folder / name), partial(read_mask, folder / name)))
    return regions


def read_mask(path: Path) -> np.ndarray:
    """(height, width): the pixels that aren't black, or in a partly transparent file those that are opaque."""
    with reading(path, "a mask", "Replace or remove it."), path.open("rb") as file, Image.open(file) as opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise InputError(f"{path}: {opened.width} x {opened.height} is over {MAX_PIXELS:,} pixels. Scale it down.")
        image = ImageOps.exif_transpose(opened)
        if image.has_transparency_data and np.ptp(alpha := np.asarray(image.convert("RGBA"))[..., 3]):
            return alpha > alpha.max() / 2
        values = np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB"))
    if image.mode == "P" and values.max() > 1:  # indices above 1 mean nothing without their colours
        values = np.asarray(image.convert("RGB"))
    colours = values.reshape(*values.shape[:2], -1)
    levels = colours.max(axis=2)
    brightest = colours[np.unravel_index(levels.argmax(), levels.shape)].astype(float)
    may_be_smoothed = levels.max() >= 255 and image.mode != "P"
    slack = levels.max() / 4 if may_be_smoothed else 0
    differs = np.abs(colours[levels > slack] - brightest).max(axis=1) > slack
    if differs.sum() > (_SOFT_EDGE * len(differs) if may_be_smoothed else 0):
        raise InputError(
            f"{path}: has several colours beside black, so it may mark several regions. Save a black and white mask "
            "for each region."
        )
    return levels > levels.max() / 2
