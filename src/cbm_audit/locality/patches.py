"""Where each area lies in each image, and the image with that area hidden. One pass serves every concept."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache

import numpy as np
from PIL import Image

from cbm_audit.core.digests import digest_of
from cbm_audit.core.seeds import derive_seed
from cbm_audit.data.regions import Box, Mask, Point, Regions, Shape, Size
from cbm_audit.locality import fills, moves, rasters
from cbm_audit.locality.areas import PLAIN, SWAP, WIDE, Area, Change, Geometry, HidingSettings, areas_for, choose_rows
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.matching import shape_digest
from cbm_audit.locality.passes import Passes

_BORDER = 0.1
_OVERLAP = 0.1  # of the smaller of two areas; above it they are neighbours
_SAMPLED = 40  # images that show the usual colour, and which moves are possible
_REVISION = 2  # of how areas are drawn and filled; it enters the identity of cached passes


@dataclass(frozen=True, eq=False)
class Patches:
    """The areas in n of the images. An image that lacks a region borrows that of another."""

    images: ImageSet
    rows: np.ndarray  # (n,) positions in `images`
    hides_regions: np.ndarray  # (n,)
    views: list[Box | None]  # what the model's crop keeps of each of those
    regions: Regions | None
    own: list[tuple[str, ...]]  # each concept's regions
    settings: HidingSettings

    @classmethod
    def of(
        cls,
        images: ImageSet,
        regions: Regions | None,
        own: list[tuple[str, ...]],
        labels: np.ndarray,
        view: Callable[[Size], Box | None],
        settings: HidingSettings,
    ) -> "Patches":
        """Choose the images. `labels` is (N, K), with NaN where an image can't judge."""
        regions = regions if any(own) else None
        rows, hides_regions = choose_rows(images.ids, regions, labels, settings)
        return cls(images, rows, hides_regions, [view(images.sizes[row]) for row in rows], regions, own, settings)

    @cached_property
    def areas(self) -> list[Area]:
        return areas_for(self.regions, self.own, has_grid=self.settings.has_grid)

    def _shapes(self, image: int, area: int) -> list[Shape]:
        named = self.regions.shapes.get(self._id(image), {}) if self.regions else {}
        return [shape for name in self.areas[area].regions for shape in named.get(name, [])]

    def _id(self, image: int) -> str:
        return self.images.ids[self.rows[image]]

    def _size(self, image: int) -> Size:
        return self.images.sizes[self.rows[image]]

    @cached_property
    def original(self) -> Callable[[int], Image.Image]:
        return lru_cache(maxsize=4)(lambda image: self.images.load(int(self.rows[image])))

    def _has(self, kind: type) -> np.ndarray:
        """Return (n, A): whether the image has that area as a shape of this kind."""
        found = [
            [any(isinstance(shape, kind) for shape in self._shapes(image, area)) for area in range(len(self.areas))]
            for image in range(len(self.rows))
        ]
        return np.array(found, dtype=bool).reshape(len(self.rows), len(self.areas))

    @cached_property
    def _is_marked(self) -> np.ndarray:
        return self._has(object)

    @cached_property
    def _is_mask(self) -> np.ndarray:
        return self._has(Mask).max(axis=0)

    @cached_property
    def _marked_patches(self) -> Callable[[int], dict[int, np.ndarray]]:
        return lru_cache(maxsize=16)(self._draw_marked)

    def _draw_marked(self, image: int) -> dict[int, np.ndarray]:
        """Draw the image's own regions. A mask gets a thin margin, without which its soft edge would outline it."""
        size, radius = self._size(image), self.settings.point_radius
        areas = np.flatnonzero(self._is_marked[image]).tolist()
        drawn = {area: rasters.draw(self._shapes(image, area), size, radius) for area in areas}
        is_free = ~np.any(list(drawn.values()), axis=0)
        return {
            area: patch | (rasters.with_margin(patch) & is_free) if self._is_mask[area] else patch
            for area, patch in drawn.items()
        }

    def _pick(self, image: int, candidates: np.ndarray, *purpose: str) -> int:
        """Return one of the images in an (n,) mask at random, but this one only if there is no other."""
        others = np.flatnonzero(candidates & (np.arange(len(candidates)) != image))
        number = derive_seed(self._id(image), *purpose, self.settings.seed)
        return int(others[number % len(others)]) if len(others) else image

    def _lender(self, image: int, area: int) -> int:
        """Return the image whose regions place this area in the given one."""
        is_region = self.areas[area].kind == "region"
        has_it = self._is_marked[:, area] if is_region else self._is_marked.max(axis=1)
        return image if has_it[image] else self._pick(image, has_it, self.areas[area].name if is_region else "regions")

    def _covered(self, image: int, area: int) -> np.ndarray:
        """Return the patch of a region, or for any other area that of all regions together."""
        size, patches = rasters.raster_size(self._size(image)), self._marked_patches(self._lender(image, area))
        chosen = [patch for each, patch in patches.items() if each == area or self.areas[area].kind != "region"]
        return rasters.resized(np.any(chosen, axis=0), size) if chosen else np.zeros(size[::-1], dtype=bool)

    @cached_property
    def _corner_side(self) -> float:
        """A corner's share of the view's sides: that of a typical region, between a sixth and a third."""
        sizes = [patch.mean() for image in range(len(self.rows)) for patch in self._marked_patches(image).values()]
        return float(np.clip(np.sqrt(np.median(sizes)), 1 / 6, 1 / 3)) if sizes else 1 / 4

    def patch(self, image: int, area: int) -> np.ndarray:
        kind, size, covered = self.areas[area].kind, self._size(image), self._covered(image, area)
        if kind in ("region", "rest"):
            return covered if kind == "region" else ~covered
        view = rasters.within(self.views[image], size)
        if kind in ("inside", "border"):
            inside = rasters.draw([rasters.part_of(view, _BORDER, _BORDER, 1 - _BORDER, 1 - _BORDER)], size)
            return inside if kind == "inside" else ~inside & ~covered
        side = self._corner_side if kind == "corner" else 1 / 3
        left, top = (place * (1 - side) / 2 for place in self.areas[area].place)
        return rasters.draw([rasters.part_of(view, left, top, left + side, top + side)], size) & ~covered

    def _altered_patch(self, image: int, change: Change) -> np.ndarray:
        """Return a region's patch with wider discs, or after a move."""
        lender = self._lender(image, change.area)
        shapes, size = self._shapes(lender, change.area), self._size(lender)
        if change.way == WIDE:
            patch = rasters.draw(shapes, size, self.settings.wide_radius)
        else:
            shapes = [moves.moved(shape, change.way, size) for shape in shapes]
            patch = rasters.draw(shapes, size, self.settings.point_radius)
        patch = rasters.with_margin(patch) if self._is_mask[change.area] else patch
        return rasters.resized(patch, rasters.raster_size(self._size(image)))

    @cached_property
    def _colour(self) -> fills.Colour:
        """The usual colour of the last area, which is the rest of the image or else the border."""
        sample = self.geometry.order[:_SAMPLED].tolist()
        return fills.usual_colour((self.original(image), self.patch(image, len(self.areas) - 1)) for image in sample)

    def changed(self, image: int, change: Change) -> Image.Image:
        """Return the image after a change. No fill depends on a label."""
        if change.way == SWAP:
            return self._swapped(image, change.area)
        patch = self.patch(image, change.area) if change.way == PLAIN else self._altered_patch(image, change)
        if self._is_mask[change.area]:  # a flat silhouette would show its shape
            return self._erased(image, patch)
        return fills.flat(self.original(image), patch, self._colour)

    def _erased(self, image: int, patch: np.ndarray) -> Image.Image:
        """Inpaint a region, unless it fills most of the image. What is left of that is often a frame or a vignette."""
        fill = fills.inpainted if patch.mean() < 0.5 else fills.flat
        return fill(self.original(image), patch, self._colour)

    def _swapped(self, image: int, area: int) -> Image.Image:
        """Give the image its donor's area. A box or mask comes in the donor's shape, so the image's own is gone."""
        donor, picture = int(self.geometry.donors[image, area]), self.original(image)
        ours, other = self.patch(image, area), self.original(donor).resize(picture.size)
        theirs = self._covered(donor, area)
        if self.areas[area].kind != "region":
            return fills.pasted(picture, fills.inpainted(other, theirs, self._colour) if theirs.any() else other, ours)
        erased, offset = self._erased(image, ours), fills.offset_between(theirs, ours, picture.size)
        swapped = fills.pasted(erased, other, theirs, offset)
        return fills.pasted(picture, swapped, ours) if self.geometry.is_point[area] else swapped

    def marked(self, image: int, regions: tuple[str, ...]) -> np.ndarray | None:
        """Return the patch of those regions, if the image has them."""
        drawn = self._marked_patches(image)
        return next((patch for area, patch in drawn.items() if self.areas[area].regions == regions), None)

    def _questioned(self, order: np.ndarray) -> tuple[int | None, list[str]]:
        """Return the area that most concepts have, and the moves to try on it."""
        if self.regions is None:
            return None, []
        area = [each.regions for each in self.areas].index(Counter(filter(None, self.own)).most_common(1)[0][0])
        sample = order[self._is_marked[order, area]][:_SAMPLED].tolist()
        return area, moves.possible_moves([(self._shapes(image, area), self._size(image)) for image in sample])

    @cached_property
    def geometry(self) -> Geometry:
        count, areas = len(self.rows), range(len(self.areas))
        sizes, in_view = np.zeros((count, len(areas))), np.zeros((count, len(areas)), dtype=bool)
        overlaps = np.zeros((count, len(areas), len(areas)), dtype=bool)
        for image in range(count):
            patches = np.array([self.patch(image, area).ravel() for area in areas], dtype=np.float32)
            view = rasters.draw([rasters.within(self.views[image], self._size(image))], self._size(image))
            shared = patches @ patches.T
            pixels = np.diag(shared)
            sizes[image] = pixels / view.size
            in_view[image] = patches @ view.ravel() >= pixels / 2
            overlaps[image] = shared > _OVERLAP * np.minimum.outer(pixels, pixels)
        can_give = [
            self._is_marked[:, number] if area.kind == "region" else self.hides_regions | (not area.needs_regions)
            for number, area in enumerate(self.areas)
        ]
        donors = [[self._pick(i, can_give[a], "donor", self.areas[a].name) for a in areas] for i in range(count)]
        order = np.argsort([derive_seed(self._id(image), "order", self.settings.seed) for image in range(count)])
        return Geometry(
            self.areas,
            self.settings,
            *self._questioned(order),
            order=order,
            hides_regions=self.hides_regions,
            is_marked=self._is_marked,
            is_in_view=in_view,
            sizes=sizes,
            donors=np.array(donors),
            is_point=self._has(Point).max(axis=0),
            overlaps=overlaps,
        )

    def passes(self, changes: Sequence[Change]) -> Passes:
        pairs = self.geometry.pairs(changes)
        ids = [f"{self._id(image)} without {self.areas[change.area].name}, {change.way}" for image, change in pairs]
        largest = self.images.select([int(self.rows[image]) for image, _ in pairs]).largest()
        return Passes(
            "hidden", ids, lambda number: self.changed(*pairs[number]), lambda: digest_of([ids, self._digest]), largest
        )

    @cached_property
    def _digest(self) -> str:
        images, areas = range(len(self.rows)), range(len(self.areas))
        shapes = [[list(map(shape_digest, self._shapes(image, area))) for area in areas] for image in images]
        views = [rasters.within(view, self._size(image)) for image, view in enumerate(self.views)]
        contents = [[self._id(image), self.images.digests[self.rows[image]]] for image in images]
        return digest_of([_REVISION, contents, self.hides_regions.tolist(), shapes, views, astuple(self.settings)])
