"""Placing a file's regions in the images: in pixels, within the edges, and refused where they can't be right."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.regions import Box, Mask, Point, Regions, Shape, Size
from cbm_audit.inputs.regions.marks import WHOLE_SIDE, Mark, Marks, Polygon, RegionOptions

_OVERHANG = 0.03  # of the image's side: detectors and annotators overshoot its edge a little
_FEW = 0.05  # of the shapes; where more are faulty, the file is taken to follow another convention
_FILLED_BORDER = 0.75
_EMPTY = "shapes without an area"
_REVERSED = "boxes whose edges are reversed"
_OUTSIDE = "shapes outside their image"
_CLIPPED = "shapes that overhang their image"
_CONVENTION = (
    "Give the unit with --region-units (fractions, percent, or the size of the images that were marked, such as "
    "1024x1024), or the meaning of a box's numbers with --box-format (xyxy, xywh or cxcywh)."
)


def place(marks: Marks, images: dict[str, tuple[str, Size]], options: RegionOptions) -> Regions:
    """Return the regions in the images' pixels. `images` has the id and size of each image, by its name in `marks`."""
    placer = _Placer(marks, options)
    placer.check_units(images)
    by_region: dict[str, list[tuple[str, Mark]]] = defaultdict(list)
    for written, (_, size) in images.items():
        for region, found in marks.shapes[written].items():
            by_region[region] += [(written, placer.in_pixels(mark, written, size)) for mark in found]
    regions = Regions({image: {} for image, _ in images.values()}, marks.origin)
    for region, listed in by_region.items():
        are_points = 2 * sum(_is_tiny(mark, images[written][1]) for written, mark in listed) > len(listed)
        if are_points:
            regions.notes.append(f"{marks.origin}: the tiny boxes of {region!r} were read as points.")
        for written, mark in listed:
            image, size = images[written]
            if are_points and isinstance(mark, Box) and _is_tiny(mark, size):
                mark = Point((mark.x0 + mark.x1) / 2, (mark.y0 + mark.y1) / 2)
            if shape := placer.fitted(mark, size, region, written):
                regions.add(image, region, shape)
    placer.refuse_many_faults(sum(map(len, by_region.values())))
    shapes = {image: named for image, named in regions.shapes.items() if named}
    if not shapes:
        raise InputError(
            f"{marks.origin}: every region is empty. Give boxes with an area, or masks in white on black, or the "
            "values that the masks have with --mask-value."
        )
    return Regions(shapes, marks.origin, [*regions.notes, *placer.notes()])


def _by(size: Size) -> str:
    return f"{size[0]} x {size[1]}"


def _corners(mark: Point | Box | Polygon) -> np.ndarray:
    return mark.corners if isinstance(mark, Polygon) else np.reshape(mark, (-1, 2)).astype(float)


def _is_tiny(mark: Mark, size: Size) -> bool:
    """Return whether a mark is a box that stands for a point. One at the origin stands for a missing part."""
    if not isinstance(mark, Box) or max(mark) <= 0:
        return False
    longest = min(max(0.02 * min(size), 1), 4) + 1e-3
    return 0 <= mark.x1 - mark.x0 <= longest and 0 <= mark.y1 - mark.y0 <= longest


@dataclass
class _Placer:
    """Converts and checks one file's marks, and keeps count of what it does to them."""

    marks: Marks
    options: RegionOptions
    faults: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # kind -> each one, in words
    scaled: set[str] = field(default_factory=set)  # images
    masks: Counter[str] = field(default_factory=Counter)  # by region, of those that may be inverted
    on_white: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # region -> files

    @property
    def units(self) -> str | None:
        return self.options.region_units or self.marks.units

    def check_units(self, images: dict[str, tuple[str, Size]]) -> None:
        """Refuse coordinates that are all so small that they may be in another unit."""
        marks = (mark for written in images for found in self.marks.shapes[written].values() for mark in found)
        corners = [_corners(mark) for mark in marks if not isinstance(mark, Mask)]
        if not corners or self.units == "fractions" or self.options.region_units == "pixels":
            return
        numbers = np.concatenate(corners)
        if 0 < numbers.max() <= 1 + _OVERHANG:
            raise InputError(
                f"{self.marks.origin}: its coordinates lie between 0 and 1, like fractions of the image's sides. If "
                "they are, give --region-units fractions."
            )
        side = np.median([max(self.marks.sizes.get(written, size)) for written, (_, size) in images.items()])
        limit = 100 * (1 + _OVERHANG)
        # Whole numbers are seldom percentages, and a centred object in a small image stays below 100 pixels.
        is_larger = side > (limit if (numbers != numbers.round()).any() else 150)
        if self.units is None and numbers.max() <= limit and is_larger:
            raise InputError(
                f"{self.marks.origin}: no coordinate is above {numbers.max():g} in images of {side:g} pixels, so they "
                "may be in percent. Give --region-units percent, or --region-units pixels."
            )

    def in_pixels(self, mark: Mark, written: str, size: Size) -> Mark:
        if isinstance(mark, Mask):
            return mark
        if self.units in WHOLE_SIDE:
            scale = np.divide(size, WHOLE_SIDE[self.units])
        else:
            marked = self.options.size or self.marks.sizes.get(written, size)
            self._check_size(marked, size, written, f"{self.marks.origin}: says that {written!r} is")
            scale = np.divide(size, marked)
        corners = _corners(mark) * scale
        return Polygon(corners) if isinstance(mark, Polygon) else type(mark)(*corners.ravel().tolist())

    def _check_size(self, marked: Size, size: Size, written: str, subject: str) -> None:
        """Accept an image that was marked at another size, if it kept its proportions to within a pixel."""
        if marked == size:
            return
        self.scaled.add(written)
        is_similar = abs(marked[0] * size[1] - marked[1] * size[0]) <= max(*marked, *size)
        if not (is_similar or self.units == "stretched" or self.options.size):
            raise InputError(
                f"{subject} {_by(marked)}, but a viewer shows the image as {_by(size)}. If it was resized, and neither "
                "cropped nor turned, give --region-units stretched. Otherwise mark the images as they are now."
            )

    def fitted(self, mark: Mark, size: Size, region: str, written: str) -> Shape | None:
        """Return the part of a mark that lies in its image, or None if there is none."""
        if isinstance(mark, Mask):
            return mark if self._has_pixels(mark, size, region, written) else None
        corners = _corners(mark)
        fault = _fault(mark, corners / size)
        if fault:
            numbers = ", ".join(f"{number:g}" for number in corners.ravel()[:8])
            self.faults[fault].append(f"{region!r} of {written!r}, at ({numbers}) in an image of {_by(size)}")
        if fault not in (None, _CLIPPED):
            return None
        if isinstance(mark, Polygon):
            near = Polygon(corners.clip(-10 * max(size), 10 * max(size)))  # drawing walks along every edge
            return Mask(self.marks.origin, partial(near.draw, size))
        return Box(*corners.clip(0, size).ravel().tolist()) if fault else mark

    def _has_pixels(self, mask: Mask, size: Size, region: str, written: str) -> bool:
        pixels = mask.read()
        self._check_size((pixels.shape[1], pixels.shape[0]), size, written, f"{mask.origin}: is")
        if mask.may_be_inverted and pixels.any() and name_key(region) != "background":
            self.masks[region] += 1
            if np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]).mean() > _FILLED_BORDER:
                self.on_white[region].append(mask.origin)
        return bool(pixels.any())

    def refuse_many_faults(self, total: int) -> None:
        for region, files in self.on_white.items():
            if 2 * len(files) > self.masks[region]:
                raise InputError(
                    f"{files[0]}: is white along its border, as {len(files)} of the {self.masks[region]} masks of "
                    f"{region!r} are, so white may be the background. Give --mask-value '{region}=0' if the region is "
                    f"black, or '{region}=255' if it is white."
                )
        is_confirmed = self.options.region_units in ("pixels", *WHOLE_SIDE)
        kinds = [_REVERSED, _OUTSIDE] if is_confirmed else [_REVERSED, _OUTSIDE, _CLIPPED]
        count = sum(len(self.faults[kind]) for kind in kinds)
        if count > max(_FEW * total, min(2, total // 4)):
            kind = max(kinds, key=lambda kind: len(self.faults[kind]))
            clip = " To have them clipped, confirm the unit: pixels, fractions or percent." if kind == _CLIPPED else ""
            raise InputError(
                f"{self.marks.origin}: has {kind} ({len(self.faults[kind])} of {total}), such as "
                f"{self.faults[kind][0]}. {_CONVENTION}{clip}"
            )

    def notes(self) -> list[str]:
        notes = [f"{kind} were left out ({count})" for kind, count in self.marks.left_out.items()]
        for kind, found in self.faults.items():
            if found:
                outcome = "clipped" if kind == _CLIPPED else "left out"
                notes.append(f"{kind} were {outcome} ({len(found)}), such as {found[0]}")
        if self.scaled:
            notes.append(f"regions were scaled in images that were marked at another size ({len(self.scaled)})")
        if files := [file for files in self.on_white.values() for file in files]:
            notes.append(f"masks that are white along their border were read as white on black: {some(files, 3)}")
        return [f"{self.marks.origin}: {note}." for note in notes]


def _fault(mark: Point | Box | Polygon, shares: np.ndarray) -> str | None:
    """Return what is wrong with a mark, whose corners are given as shares of its image's sides."""
    if not np.isfinite(shares).all():
        return _OUTSIDE
    is_within = (np.abs(shares - 0.5) <= 0.5 + _OVERHANG).all()
    if isinstance(mark, Point):
        return None if is_within else _OUTSIDE
    if isinstance(mark, Box) and (shares[0] > shares[1]).any():
        return _REVERSED
    low, high = shares.min(axis=0), shares.max(axis=0)
    if (low == high).any() or (isinstance(mark, Polygon) and np.linalg.matrix_rank(shares - shares[0], 1e-9) < 2):
        return _EMPTY
    if (low >= 1).any() or (high <= 0).any():
        return _OUTSIDE
    return None if is_within else _CLIPPED
