"""Joining regions to the images and to the concepts."""

import difflib
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable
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
from cbm_audit.locality.part_words import related_words, usual_words, words
from cbm_audit.locality.placing import place

_SIDES = {"left", "right"}
_SIMILAR = 0.9  # difflib's ratio for two spellings of one word; "black" and "back" have 0.89
_MAX_SUGGESTED = 20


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


def _mentioned(concept: str, regions: list[str], split: Callable[[str], list[str]]) -> tuple[str, ...]:
    """Return the regions named in a concept, unless only within a longer one's name. "wing" names both wings."""
    said = split(concept)
    spans = {}
    for region in regions:
        phrase = split(region)
        if _SIDES.isdisjoint(said):
            phrase = [word for word in phrase if word not in _SIDES]
        starts = [start for start in range(len(said)) if phrase and said[start : start + len(phrase)] == phrase]
        if starts:
            spans[region] = {start + offset for start in starts for offset in range(len(phrase))}
    return tuple(region for region, span in spans.items() if not any(span < other for other in spans.values()))


def own_regions(concepts: list[str], regions: list[str], region_of: Any) -> list[tuple[str, ...]]:
    """Return each concept's regions: from `region_of`, or those that its name mentions, or mentions by a synonym."""

    def named(concept: str) -> tuple[str, ...]:
        return _mentioned(concept, regions, words) or _mentioned(concept, regions, usual_words)

    concept_keys, region_by_key = set(map(name_key, concepts)), {name_key(name): name for name in regions}
    stated = {}
    for concept, names in ({} if region_of is None else as_region_of(region_of)).items():
        if name_key(concept) not in concept_keys:
            raise InputError(f"region_of: there is no concept {concept!r}. {choices(concept, concepts, 5)}")
        unknown = [name for name in names if name_key(name) not in region_by_key]
        if unknown:
            raise InputError(f"region_of: no image has the region {unknown[0]!r}. {choices(unknown[0], regions)}")
        stated[name_key(concept)] = tuple(sorted({region_by_key[name_key(name)] for name in names}))
    return [stated.get(name_key(concept), named(concept)) for concept in concepts]


def _likely(concept: str, regions: list[str]) -> list[str]:
    """Return the regions that share a word with a concept, or nearly, or that are parts related to its words."""
    said = related_words(concept) - _SIDES
    return [
        region
        for region in regions
        if any(difflib.get_close_matches(word, said, cutoff=_SIMILAR) for word in usual_words(region) if len(word) > 2)
    ]


def suggestions(concepts: list[str], regions: list[str], own: list[tuple[str, ...]], region_of: Any) -> list[str]:
    """Return a note with a `region_of` file to edit, if a concept lacks a likely region or none has any."""
    stated = {} if region_of is None else as_region_of(region_of)
    settled = set(map(name_key, stated))
    lacking = [name for name, found in zip(concepts, own, strict=True) if not found and name_key(name) not in settled]
    likely = {name: found for name in lacking if (found := _likely(name, regions))}
    if not any(own) and not likely:
        likely = {name: regions if len(regions) == 1 else [] for name in lacking}
    if not likely:
        return []
    shown = dict(list(likely.items())[:_MAX_SUGGESTED])
    return [
        f"No region is named by {len(lacking)} of the {len(concepts)} concepts. The regions are {some(regions, 20)}. "
        f"Check these guesses for {len(shown)}, save them as region_of.json, and give that to --region-of: "
        + json.dumps(stated | shown, ensure_ascii=False)
    ]
