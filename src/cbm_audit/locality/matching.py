"""Joining regions to the images and to the concepts."""

import hashlib
import re
from collections import Counter, defaultdict
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, choices, some
from cbm_audit.core.names import id_key, name_key
from cbm_audit.data.regions import Box, Point, Regions, Shape
from cbm_audit.datasets.folder import fitting_images
from cbm_audit.inputs.regions import as_marks
from cbm_audit.inputs.regions.marks import Marks, RegionOptions
from cbm_audit.inputs.regions.table import as_region_of
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.placing import place

_SIDES = {"left", "right"}


def regions_in(
    images: ImageSet, source: Any, id_column: str | None = None, options: RegionOptions | None = None
) -> Regions:
    """Return the regions of these images, under their ids and in their pixels. Other images' regions are counted."""
    options = options or RegionOptions()
    marks = as_marks(source, images.ids, options, id_column)
    size_of = dict(zip(images.ids, images.sizes, strict=True))
    matched = image_ids(marks, images.ids)
    regions = place(marks, {written: (image, size_of[image]) for written, image in matched.items()}, options)
    if others := [written for written in marks.shapes if written not in matched]:
        regions.notes.append(
            f"{marks.origin}: the regions of images that aren't in {images.origin} were left out ({len(others)} of "
            f"{len(marks.shapes)} images, such as {others[0]!r})."
        )
    return regions


def image_ids(marks: Marks, ids: list[str]) -> dict[str, str]:
    """Return the id of each image that `marks` names, if it is among `ids`."""
    names = list(marks.shapes)
    fits = _fitting_stems(names, ids) if marks.is_named_by_files else fitting_images(names, ids)
    matched = {}
    for name, found in zip(names, fits, strict=True):
        if len(found) > 1:
            raise InputError(
                f"{marks.origin}: {name!r} fits several images ({some(sorted(found), 3)}). Name it by its path within "
                "the image folder."
            )
        if found:
            matched[name] = min(found)
    if not matched:
        raise InputError(
            f"{marks.origin}: {names[0]!r} is not among the images, and nor is any other that it names. Name each by "
            f"its path within the image folder, like {ids[0]!r}."
        )
    # One image's masks may differ in their suffix, but two folders mean two images.
    spellings = {
        (image, PurePosixPath(name).parent if marks.is_named_by_files else name) for name, image in matched.items()
    }
    image, count = Counter(image for image, _ in spellings).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{marks.origin}: {some([name for name in matched if matched[name] == image], 3)} all fit the image "
            f"{image!r}. Keep the regions of one, or give the folder of images from a level higher."
        )
    return matched


def _fitting_stems(files: list[str], ids: list[str]) -> list[set[str]]:
    """Return the images that each file is named after, with a suffix in the place of the image's or after it."""
    by_stem = defaultdict(set)
    for name in map(id_key, ids):
        by_stem[_any_suffix(name)].add(name)
    known = set(map(id_key, ids))
    swapped = fitting_images([_any_suffix(file) for file in files], list(by_stem))
    appended = fitting_images([_any_suffix(file).removesuffix(".*") for file in files], ids)
    return [
        {file} if file in known else {name for stem in stems for name in by_stem[stem]} or others
        for file, stems, others in zip(files, swapped, appended, strict=True)
    ]


def _any_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix) + ".*"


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
