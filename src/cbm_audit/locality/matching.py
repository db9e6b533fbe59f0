"""Joining regions to the images and to the concepts, and refusing those that can't be right."""

import hashlib
import re
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import name_key
from cbm_audit.data.regions import Box, Mask, Point, Regions, Shape, Size
from cbm_audit.datasets.folder import match_image_ids
from cbm_audit.inputs.regions import as_regions
from cbm_audit.inputs.regions.table import as_region_of
from cbm_audit.locality.folder import ImageSet

_OVERHANG = 0.03  # of the image's side: detectors and annotators overshoot its edge a little
_SIDES = {"left", "right"}
_IN_PIXELS = "Give pixels of the image as a viewer shows it."


def regions_in(images: ImageSet, source: Any, id_column: str | None = None) -> Regions:
    """The regions under the images' own ids, each checked against its image. Empty masks are left out."""
    given = as_regions(source, id_column)
    _refuse_fractions(given)
    size_of, joined = dict(zip(images.ids, images.sizes, strict=True)), Regions({}, given.origin)
    for written, image in zip(given.shapes, _image_ids(given, images.ids), strict=True):
        size = size_of[image]
        if given.stated_sizes.get(written, size) != size:
            raise InputError(
                f"{given.origin}: says that {written!r} is {_by(given.stated_sizes[written])}, but a viewer shows it "
                f"as {_by(size)}. Give regions for the images as they are now, after any EXIF rotation."
            )
        for region, shapes in given.shapes[written].items():
            for shape in shapes:
                if _is_there(shape, size, f"{given.origin}: the region {region!r} of {written!r}"):
                    joined.add(image, region, shape)
    if not joined.shapes:
        raise InputError(f"{given.origin}: every mask is empty. Mark each region in white on black.")
    return joined


def _by(size: Size) -> str:
    return f"{size[0]} x {size[1]}"


def _image_ids(regions: Regions, ids: list[str]) -> list[str]:
    """A mask's file is named as its image, but may have another suffix."""
    stems = Counter(_without_suffix(name) for name in ids)
    by_stem = {stem: name for name in ids if stems[stem := _without_suffix(name)] == 1}
    known, names = set(ids), []
    for name, shapes in regions.shapes.items():
        if name not in known and isinstance(next(iter(shapes.values()))[0], Mask):
            stem = _without_suffix(name)
            name = by_stem.get(stem) or by_stem.get(_without_suffix(stem)) or stem
        names.append(name)
    distinct = list(dict.fromkeys(names))
    matched = dict(zip(distinct, match_image_ids(distinct, ids, regions.origin), strict=True))
    return [matched[name] for name in names]


def _without_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _refuse_fractions(regions: Regions) -> None:
    shapes = (shape for named in regions.shapes.values() for places in named.values() for shape in places)
    largest = max((max(shape) for shape in shapes if not isinstance(shape, Mask)), default=np.inf)
    if largest <= 1 + _OVERHANG:
        raise InputError(
            f"{regions.origin}: its coordinates lie between 0 and 1, like shares of the image's sides. {_IN_PIXELS}"
        )


def _is_there(shape: Shape, size: Size, subject: str) -> bool:
    if isinstance(shape, Mask):
        pixels = shape.read()
        if pixels.shape[::-1] != size:
            raise InputError(
                f"{shape.origin}: is {_by(pixels.shape[::-1])}, but a viewer shows its image as {_by(size)}. Save the "
                "mask at that size."
            )
        return bool(pixels.any())
    numbers = ", ".join(f"{number:g}" for number in shape)
    if isinstance(shape, Box) and not (shape.x0 < shape.x1 and shape.y0 < shape.y1):
        raise InputError(f"{subject} is the empty box ({numbers}). Give its left, top, right and bottom edges.")
    shares = np.reshape(shape, (-1, 2)) / size
    is_beside = isinstance(shape, Box) and ((shares[0] >= 1).any() or (shares[1] <= 0).any())
    if is_beside or not (np.abs(shares - 0.5) <= 0.5 + _OVERHANG).all():
        raise InputError(f"{subject}, at ({numbers}), lies outside the image, which is {_by(size)}. {_IN_PIXELS}")
    return True


def shape_digest(shape: Shape) -> Any:
    if isinstance(shape, Point | Box):
        return [float(number) for number in shape]
    return hashlib.sha256(np.packbits(shape.read()).tobytes()).hexdigest()


def _words(name: str) -> list[str]:
    """In lower case and without a plural's s, so that "hasWings" mentions "wing"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return [word.removesuffix("s") for word in re.findall(r"[^\W_]+", name_key(spaced))]


def _mentioned(concept: str, regions: list[str]) -> tuple[str, ...]:
    """The regions named in the concept, unless only within a longer one's name. "wing" names both wings."""
    words = _words(concept)
    spans = {}
    for region in regions:
        phrase = _words(region)
        if _SIDES.isdisjoint(words):
            phrase = [word for word in phrase if word not in _SIDES]
        starts = [start for start in range(len(words)) if phrase and words[start : start + len(phrase)] == phrase]
        if starts:
            spans[region] = {start + offset for start in starts for offset in range(len(phrase))}
    return tuple(region for region, span in spans.items() if not any(span < other for other in spans.values()))


def own_regions(concepts: list[str], regions: list[str], region_of: Any) -> list[tuple[str, ...]]:
    """Each concept's regions: those that `region_of` gives it, or else those that its name mentions."""
    concept_keys, region_by_key = set(map(name_key, concepts)), {name_key(name): name for name in regions}
    stated = {}
    for concept, names in ({} if region_of is None else as_region_of(region_of)).items():
        if name_key(concept) not in concept_keys:
            raise InputError(f"region_of: there is no concept {concept!r}. {choices(concept, concepts, 5)}")
        unknown = [name for name in names if name_key(name) not in region_by_key]
        if unknown:
            raise InputError(f"region_of: no image has the region {unknown[0]!r}. {choices(unknown[0], regions)}")
        stated[name_key(concept)] = tuple(sorted({region_by_key[name_key(name)] for name in names}))
    return [stated.get(name_key(concept), _mentioned(concept, regions)) for concept in concepts]
