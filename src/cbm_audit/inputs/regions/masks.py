"""A folder of mask files: one for each region and image, or one label map for each image."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from cbm_audit.core.errors import InputError, reading, some
from cbm_audit.core.names import id_key
from cbm_audit.data.regions import Mask
from cbm_audit.inputs.images import list_images
from cbm_audit.inputs.regions.marks import Marks, check_pixels

_SOFT_EDGE = 0.2  # at most this share of a smoothed or JPEG mask's marked pixels have another colour
_BEFORE_SUFFIX = re.compile(r"[-_. ](?=[^\W\d_])")
_FILLER = re.compile(r"^attribute_|(^|[-_. ])(mask|seg|segmentation)(_\d+)?$", re.IGNORECASE)


def read_regions(folder: Path, ids: list[str], values: dict[str, list[str]]) -> Marks:
    """Read masks as REGION/ID or ID_REGION. Where `values` names none of those regions, they are label maps."""
    marks = Marks(str(folder), is_named_by_files=True)
    files = list_images(folder)
    named = _images_and_regions(files, {PurePosixPath(name).stem for name in ids})
    if len(named) < len(files):
        marks.left_out["masks of other images"] = len(files) - len(named)
    are_label_maps = bool(values) and values.keys().isdisjoint(region for _, region in named.values())
    for file, (image, region) in named.items():
        path = folder / file
        if not region and not are_label_maps:
            raise InputError(
                f"{path}: is in no region's folder. Put each mask at {folder}/REGION/ and its image's id, or say which "
                "values mark a region, as in --mask-value lesion=255. If it is no mask, give the file of regions."
            )
        for name in values if are_label_maps else [region]:
            if name in values:
                mask = Mask(str(path), partial(read_labelled, path, values[name]))
            else:
                mask = Mask(str(path), partial(read_mask, path), may_be_inverted=True)
            marks.add(file if are_label_maps and file.endswith(image) else image, name, mask)  # with its first folder
    return marks


def _images_and_regions(files: list[str], stems: set[str]) -> dict[str, tuple[str, str]]:
    """Return each file's image and region. Its folder names the region, unless no file is named as an image."""
    paths = {file: PurePosixPath(id_key(file)) for file in files}
    in_folders = {file: (file.split("/", 1)[-1], file.partition("/")[0] if "/" in file else "") for file in files}
    if any(path.stem in stems or PurePosixPath(path.stem).stem in stems for path in paths.values()):
        return in_folders
    by_suffix = {}
    for file, path in paths.items():
        cuts = [cut.start() for cut in _BEFORE_SUFFIX.finditer(path.stem) if path.stem[: cut.start()] in stems]
        if cuts:
            stem, suffix = path.stem[: cuts[-1]], path.stem[cuts[-1] + 1 :]
            image, region = str(path.with_stem(stem)), _FILLER.sub("", suffix)
            if not region and "/" in image:
                region, _, image = image.partition("/")
            by_suffix[file] = (image, region or suffix)
    return by_suffix or in_folders


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Image.Image, bool]]:
    """Yield a mask as a viewer shows it, and whether it is a JPEG."""
    with reading(path, "a mask", "Replace or remove it."), path.open("rb") as file, Image.open(file) as opened:
        check_pixels(opened.size, path)
        yield ImageOps.exif_transpose(opened), opened.format == "JPEG"


def read_labelled(path: Path, values: list[str]) -> np.ndarray:
    """Return the (height, width) pixels with any of these values: grey levels, a palette's indices, or colours."""
    with _opened(path) as (image, is_jpeg):
        if is_jpeg:
            raise InputError(f"{path}: is a JPEG, whose values aren't exact. Save the masks as PNG.")
        colours = np.asarray(image.convert("RGB")).astype(np.int32) @ np.array([65536, 256, 1], dtype=np.int32)
        is_single = image.mode != "1" and len(image.getbands()) == 1
        levels = np.asarray(image) if is_single else colours % 256
    numbers = [int(value) for value in values if value.isdecimal()]
    if numbers and not is_single and (colours != levels * 0x010101).any():
        raise InputError(f"{path}: is in colour. Give each region's colour, as in --mask-value 'wing=#ff0000'.")
    return np.isin(levels, numbers) | np.isin(colours, [int(value[1:], 16) for value in values if value[0] == "#"])


def read_mask(path: Path) -> np.ndarray:
    """Return the (height, width) pixels that aren't black, or in a partly transparent file those that are opaque."""
    with _opened(path) as (image, is_jpeg):
        if image.has_transparency_data and np.ptp(alpha := np.asarray(image.convert("RGBA"))[..., 3]):
            return alpha > alpha.max() / 2
        values = np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB"))
    if image.mode == "P" and values.max() > 1:  # indices above 1 mean nothing without their colours
        values = np.asarray(image.convert("RGB"))
    colours = values.reshape(*values.shape[:2], -1)
    levels = colours.max(axis=2)
    brightest = colours[np.unravel_index(levels.argmax(), levels.shape)].astype(float)
    may_be_smoothed = levels.max() >= 255 and image.mode != "P" and (is_jpeg or not _has_plateaus(levels))
    slack = levels.max() / 4 if may_be_smoothed else 0
    differs = np.abs(colours[levels > slack] - brightest).max(axis=1) > slack
    if differs.sum() > (_SOFT_EDGE * len(differs) if may_be_smoothed else 0):
        raise InputError(
            f"{path}: has several values beside black ({some(_values_in(image))}), so it may mark several regions, or "
            "have another background. Say which values are a region, as in --mask-value disc=0,128."
        )
    return levels > levels.max() / 2


def _has_plateaus(levels: np.ndarray) -> bool:
    """Return whether the levels between black and the brightest fill areas, as labels do and soft edges don't."""
    between = (levels > 0) & (levels < levels.max())
    if not between.any():
        return False
    is_flat = ndimage.minimum_filter(levels, 3) == ndimage.maximum_filter(levels, 3)
    return bool(is_flat[between].mean() > 1 / 3)


def _values_in(image: Image.Image) -> list[str]:
    if len(image.getbands()) == 1:
        return [str(level) for level in np.unique(np.asarray(image))]
    colours = np.unique(np.asarray(image.convert("RGB")).reshape(-1, 3), axis=0)
    return [f"#{bytes(colour).hex()}" for colour in colours]
