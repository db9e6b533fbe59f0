"""What is hidden in which image. Every image gets every area, so one pass serves all concepts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, Literal

import numpy as np
from PIL import Image

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import derive_seed, sample_by_id
from cbm_audit.data.regions import Box, Mask, Point, Regions, Shape, Size
from cbm_audit.locality import rasters
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.matching import shape_digest
from cbm_audit.locality.passes import Passes

POINT_RADIUS = 0.16  # of the image's shorter side
MAX_IMAGES = 300
_BORDER = 0.1
_OVERLAP = 0.1  # of the smaller of two areas; above it they are neighbours
_FEW_NEGATIVES = 20
_REVISION = 1  # of how areas are drawn; it enters the identity of cached passes


@dataclass(frozen=True)
class HidingSettings:
    max_images: int
    point_radius: float
    seed: int

    def __post_init__(self) -> None:
        if not isinstance(self.max_images, int) or self.max_images < 20:
            raise InputError(f"max_images: is {self.max_images!r}. Give a whole number of at least 20.")
        if not 0.01 <= self.point_radius <= 0.5:
            raise InputError(f"point_radius: is {self.point_radius!r}. Give 0.01 to 0.5, a share of the shorter side.")


@dataclass(frozen=True)
class Area:
    name: str
    kind: Literal["region", "corner", "cell", "border", "rest"]
    regions: tuple[str, ...] = ()
    place: tuple[int, int] = (0, 0)  # column and row in a grid of 3 x 3

    @property
    def is_large(self) -> bool:
        return self.kind in ("border", "rest")


def _grid() -> list[Area]:
    cells = []
    for (row, down), (column, across) in product(enumerate(("top", "", "bottom")), enumerate(("left", "", "right"))):
        if down and across:
            cells.append(Area(f"the {down} {across} corner", "corner", place=(column, row)))
        else:
            name = f"the middle of the {down or across} edge" if down or across else "the centre"
            cells.append(Area(name, "cell", place=(column, row)))
    return cells


def areas_for(regions: Regions | None, own: list[tuple[str, ...]]) -> list[Area]:
    """Without regions, a coarse grid and the border. With them: each concept's, the others, the corners, the rest."""
    if regions is None:
        return [*_grid(), Area("the border", "border")]
    used = {name for names in own for name in names}
    sets = sorted({*filter(None, own), *((name,) for name in regions.names if name not in used)})
    areas = [Area(" + ".join(names), "region", names) for names in sets]
    areas += [cell for cell in _grid() if cell.kind == "corner"]
    shapes = (shape for named in regions.shapes.values() for places in named.values() for shape in places)
    if not all(isinstance(shape, Point) for shape in shapes):  # what lies outside a point may still be the part
        areas.append(Area("the rest of the image", "rest"))
    return areas


def choose_rows(ids: list[str], regions: Regions | None, labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Up to `count` labelled images that have regions. `labels` is (N, K), with NaN where an image can't judge.

    Where regions mark only what is present, images without any are added as negatives.
    """

    def sample(eligible: np.ndarray, size: int) -> np.ndarray:
        rows = np.flatnonzero(eligible)
        return rows[sample_by_id([ids[row] for row in rows], size, "hiding", seed)]

    has_regions = np.array([regions is None or name in regions.shapes for name in ids])
    rows = sample(has_regions & ~np.isnan(labels).all(axis=1), count)
    for column in labels.T:
        positives, negatives = (int((column[rows] == value).sum()) for value in (1, 0))
        if negatives < min(positives, _FEW_NEGATIVES):
            rows = np.union1d(rows, sample(~has_regions & (column == 0), min(positives, count // 2) - negatives))
    return rows


@dataclass(frozen=True)
class Geometry:
    """Of A areas in n images."""

    areas: list[Area]
    is_marked: np.ndarray  # (n, A) the image has this region itself, and didn't borrow it
    is_in_view: np.ndarray  # (n, A) at least half of it survives the preprocessing's crop
    sizes: np.ndarray  # (n, A) shares of the image
    overlaps: np.ndarray  # (n, A, A)
    is_point: np.ndarray  # (A,) its extent is only assumed

    def as_json(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("is_marked", "is_in_view", "is_point")}
        packed = {"sizes": self.sizes.round(4).tolist(), "overlaps": np.packbits(self.overlaps).tobytes().hex()}
        return {"areas": [[a.name, a.kind, list(a.regions), list(a.place)] for a in self.areas], **arrays, **packed}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Geometry":
        areas = [Area(name, kind, tuple(regions), tuple(place)) for name, kind, regions, place in saved["areas"]]
        arrays = {name: np.array(saved[name]) for name in ("is_marked", "is_in_view", "is_point", "sizes")}
        shape = (*arrays["sizes"].shape, len(areas))
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(saved["overlaps"]), np.uint8), count=int(np.prod(shape)))
        return cls(areas, overlaps=bits.reshape(shape).astype(bool), **arrays)

    def position(self, regions: tuple[str, ...]) -> int:
        return [area.regions for area in self.areas].index(regions)


@dataclass(frozen=True, eq=False)
class Patches:
    """The areas in n of the images. An image that lacks a region borrows that of another."""

    images: ImageSet
    rows: np.ndarray  # (n,) positions in `images`
    views: list[Box | None]  # what the preprocessing keeps of each of those
    regions: Regions | None
    areas: list[Area]
    radius: float
    seed: int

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
        """`own` has each concept's regions, and `labels` is (N, K) with NaN where an image can't judge."""
        regions = regions if any(own) else None
        rows = choose_rows(images.ids, regions, labels, settings.max_images, settings.seed)
        views = [view(images.sizes[row]) for row in rows]
        return cls(images, rows, views, regions, areas_for(regions, own), settings.point_radius, settings.seed)

    def _shapes(self, image: int, names: tuple[str, ...] | None = None) -> list[Shape]:
        named = self.regions.shapes.get(self.images.ids[self.rows[image]], {}) if self.regions else {}
        return [shape for name in (named if names is None else names) for shape in named.get(name, [])]

    def _size(self, image: int) -> Size:
        return self.images.sizes[self.rows[image]]

    @cached_property
    def _is_marked(self) -> np.ndarray:
        marked = [[bool(self._shapes(image, area.regions)) for area in self.areas] for image in range(len(self.rows))]
        return np.array(marked, dtype=bool).reshape(len(self.rows), len(self.areas))

    @cached_property
    def _marked_patches(self) -> Callable[[int], dict[int, np.ndarray]]:
        return lru_cache(maxsize=16)(self._draw_marked)

    def _draw_marked(self, image: int) -> dict[int, np.ndarray]:
        """A grey silhouette would still show its shape, so a mask is widened to the box around it.

        Other regions that lie mostly in that box stay visible, such as a nucleus in its cytoplasm.
        """
        size = self._size(image)
        shapes = {
            a: self._shapes(image, self.areas[a].regions) for a in np.flatnonzero(self._is_marked[image]).tolist()
        }
        drawn = {area: rasters.draw(places, size, self.radius) for area, places in shapes.items()}
        patches = dict(drawn)
        for area, places in shapes.items():
            if any(isinstance(shape, Mask) for shape in places):
                widened = rasters.bounding_boxes(drawn[area])
                inside = [other for other in drawn.values() if (other & widened).sum() > other.sum() / 2]
                patches[area] = drawn[area] | (widened & ~np.any(inside, axis=0))
        return patches

    def _lender(self, image: int, lenders: np.ndarray, purpose: str) -> int | None:
        candidates = np.flatnonzero(lenders)
        if lenders[image]:
            return image
        if not len(candidates):
            return None
        return int(candidates[derive_seed(self.images.ids[self.rows[image]], purpose, self.seed) % len(candidates)])

    def _covered(self, image: int, area: int | None) -> np.ndarray:
        """By that region, or with None by any region."""
        size = rasters.raster_size(self._size(image))
        if area is None:
            lender = self._lender(image, np.any(self._is_marked, axis=1), "all regions")
        else:
            lender = self._lender(image, self._is_marked[:, area], self.areas[area].name)
        if lender is None:
            return np.zeros(size[::-1], dtype=bool)
        patches = self._marked_patches(lender)
        return rasters.resized(np.any(list(patches.values()), axis=0) if area is None else patches[area], size)

    @cached_property
    def _corner_side(self) -> float:
        """As a share of the view's sides: that of a typical region, between a sixth and a third."""
        sizes = [patch.mean() for image in range(len(self.rows)) for patch in self._marked_patches(image).values()]
        return float(np.clip(np.sqrt(np.median(sizes)), 1 / 6, 1 / 3)) if sizes else 1 / 3

    def patch(self, image: int, area: int) -> np.ndarray:
        kind, size = self.areas[area].kind, self._size(image)
        if kind == "region":
            return self._covered(image, area)
        if kind == "rest":
            return ~self._covered(image, None)
        view = rasters.within(self.views[image], size)
        if kind == "border":
            return ~rasters.draw([rasters.part_of(view, _BORDER, _BORDER, 1 - _BORDER, 1 - _BORDER)], size)
        side = self._corner_side
        left, top = (place * (1 - side) / 2 for place in self.areas[area].place)
        cell = rasters.draw([rasters.part_of(view, left, top, left + side, top + side)], size)
        return cell & ~self._covered(image, None)

    def marked(self, image: int, regions: tuple[str, ...]) -> np.ndarray | None:
        """What hides those regions, if the image has them."""
        drawn = self._marked_patches(image)
        return next((patch for area, patch in drawn.items() if self.areas[area].regions == regions), None)

    def geometry(self) -> Geometry:
        count, areas = len(self.rows), range(len(self.areas))
        sizes, in_view = np.zeros((count, len(areas))), np.zeros((count, len(areas)), dtype=bool)
        overlaps = np.zeros((count, len(areas), len(areas)), dtype=bool)
        for image in range(count):
            patches = np.array([self.patch(image, area).ravel() for area in areas], dtype=np.float32)
            view = rasters.draw([rasters.within(self.views[image], self._size(image))], self._size(image))
            shared = patches @ patches.T
            pixels = np.diag(shared)
            sizes[image], in_view[image] = pixels / view.size, patches @ view.ravel() >= pixels / 2
            overlaps[image] = shared > _OVERLAP * np.minimum.outer(pixels, pixels)
        is_point = [
            any(isinstance(shape, Point) for image in range(count) for shape in self._shapes(image, area.regions))
            for area in self.areas
        ]
        return Geometry(self.areas, self._is_marked, in_view, sizes, overlaps, np.array(is_point))

    def passes(self) -> Passes:
        """n A passes, image by image, so that each image is decoded once."""
        original = lru_cache(maxsize=4)(lambda image: self.images.load(int(self.rows[image])))

        def load(number: int) -> Image.Image:
            image, area = divmod(number, len(self.areas))
            return rasters.hide(original(image), self.patch(image, area))

        ids = [f"{self.images.ids[row]} without {area.name}" for row in self.rows for area in self.areas]
        largest = self.images.select(self.rows.tolist()).largest() * len(self.areas)
        return Passes("hidden", ids, load, lambda: digest_of([ids, self._digest()]), largest)

    def _digest(self) -> str:
        shapes = [
            [[shape_digest(shape) for shape in self._shapes(image, area.regions)] for area in self.areas]
            for image in range(len(self.rows))
        ]
        views = [rasters.within(view, self._size(image)) for image, view in enumerate(self.views)]
        return digest_of(
            [_REVISION, [self.images.digests[row] for row in self.rows], shapes, views, self.radius, self.seed]
        )
