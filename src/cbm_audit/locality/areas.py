"""The areas that the hiding test changes, the images that it changes them in, and what it does to them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.data.regions import Regions

POINT_RADIUS = 0.16  # of the image's shorter side
MAX_IMAGES = 300
_WIDEST_RADIUS = 0.35  # a wider disc would take in so much of the background that it excused a shortcut there
_FEW_NEGATIVES = 20
_FEWEST_SWAPPED, _WIDENED, _MOVED = 150, 100, 48  # how many images get each further change

PLAIN, SWAP, WIDE = "plain", "swap", "wide"


@dataclass(frozen=True)
class HidingSettings:
    max_images: int = MAX_IMAGES
    point_radius: float = POINT_RADIUS
    seed: int = 0
    has_grid: bool = True  # without regions; only its corners bear on a verdict

    def __post_init__(self) -> None:
        if not isinstance(self.max_images, int) or self.max_images < 20:
            raise InputError(f"max_images: is {self.max_images!r}. Give a whole number of at least 20.")
        if not 0.01 <= self.point_radius <= 0.5:
            raise InputError(f"point_radius: is {self.point_radius!r}. Give 0.01 to 0.5, a share of the shorter side.")

    @property
    def wide_radius(self) -> float:
        return min(2 * self.point_radius, _WIDEST_RADIUS)


@dataclass(frozen=True)
class Area:
    name: str
    kind: Literal["region", "corner", "cell", "inside", "border", "rest"]
    regions: tuple[str, ...] = ()
    place: tuple[int, int] = (0, 0)  # column and row in a grid of 3 x 3

    @property
    def is_large(self) -> bool:
        return self.kind in ("border", "rest")

    @property
    def is_edge(self) -> bool:
        return self.kind in ("corner", "border")

    @property
    def needs_regions(self) -> bool:
        return self.kind in ("region", "rest")

    def __str__(self) -> str:
        return repr(self.name) if self.regions else self.name


INSIDE = Area("all but the border", "inside")  # where a concept without a region is taken to lie


class Change(NamedTuple):
    """One way to hide one area: under a PLAIN fill, by a SWAP with another image, by a WIDE disc, or after a move."""

    area: int
    way: str = PLAIN


def _grid() -> list[Area]:
    cells = []
    for (row, down), (column, across) in product(enumerate(("top", "", "bottom")), enumerate(("left", "", "right"))):
        if down and across:
            cells.append(Area(f"the {down} {across} corner", "corner", place=(column, row)))
        else:
            name = f"the middle of the {down or across} edge" if down or across else "the centre"
            cells.append(Area(name, "cell", place=(column, row)))
    return cells


def areas_for(regions: Regions | None, own: list[tuple[str, ...]], *, has_grid: bool) -> list[Area]:
    """List each concept's regions, the other regions, the corners, the border and the rest; or else a coarse grid."""
    frame = [*[INSIDE] * (not all(own)), Area("the border", "border")]
    if regions is None:
        return [*(cell for cell in _grid() if has_grid or cell.kind == "corner"), *frame]
    used = {name for names in own for name in names}
    sets = sorted({*filter(None, own), *((name,) for name in regions.names if name not in used)})
    corners = [cell for cell in _grid() if cell.kind == "corner"]
    named = [Area(" + ".join(names), "region", names) for names in sets]
    return [*named, *corners, *frame, Area("the rest of the image", "rest")]


def choose_rows(
    ids: list[str], regions: Regions | None, labels: np.ndarray, settings: HidingSettings
) -> tuple[np.ndarray, np.ndarray]:
    """Pick the labelled images to change, and say in which of those regions are hidden too.

    `labels` is (N, K), with NaN where an image can't judge. Images with regions come first. Where regions mark only
    what is present, images without any are added as negatives. Others fill the sample up, for the corners and border.
    """

    def sample(eligible: np.ndarray, size: int) -> np.ndarray:
        rows = np.flatnonzero(eligible)
        return rows[sample_by_id([ids[row] for row in rows], max(size, 0), "hiding", settings.seed)]

    count, is_labelled = settings.max_images, ~np.isnan(labels).all(axis=1)
    has_regions = np.array([regions is None or name in regions.shapes for name in ids])
    for_regions = sample(has_regions & is_labelled, count)
    for column in labels.T:
        positives, negatives = (int((column[for_regions] == value).sum()) for value in (1, 0))
        if negatives < min(positives, _FEW_NEGATIVES):
            added = sample(~has_regions & (column == 0), min(positives, count // 2) - negatives)
            for_regions = np.union1d(for_regions, added)
    is_left = is_labelled & ~np.isin(np.arange(len(ids)), for_regions)
    rows = np.union1d(for_regions, sample(is_left, count - len(for_regions)))
    return rows, np.isin(rows, for_regions)


@dataclass(frozen=True)
class Geometry:
    """All that the rules need to know of A areas in n images."""

    areas: list[Area]
    settings: HidingSettings
    questioned: int | None  # the area that most concepts have, on which moves are tried
    moves: list[str]  # those that keep that area within the images
    order: np.ndarray  # (n,) the images at random; a change that is made in only some takes the first
    hides_regions: np.ndarray  # (n,)
    is_marked: np.ndarray  # (n, A) the image has this region itself, and didn't borrow it
    is_in_view: np.ndarray  # (n, A) at least half of it survives the model's crop
    sizes: np.ndarray  # (n, A) shares of the image
    donors: np.ndarray  # (n, A) the image that a swap takes the area from
    is_point: np.ndarray  # (A,) its extent is only assumed
    overlaps: np.ndarray  # (n, A, A)

    def as_json(self) -> dict[str, Any]:
        arrays = {name: value.tolist() for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        packed = {"sizes": self.sizes.round(4).tolist(), "overlaps": np.packbits(self.overlaps).tobytes().hex()}
        areas = [[area.name, area.kind, list(area.regions), list(area.place)] for area in self.areas]
        return vars(self) | arrays | packed | {"areas": areas, "settings": asdict(self.settings)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Geometry":
        areas = [Area(name, kind, tuple(regions), tuple(place)) for name, kind, regions, place in saved["areas"]]
        names = ("order", "hides_regions", "is_marked", "is_in_view", "sizes", "donors", "is_point")
        arrays = {name: np.array(saved[name]) for name in names}
        shape = (*arrays["sizes"].shape, len(areas))
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(saved["overlaps"]), np.uint8), count=int(np.prod(shape)))
        settings, overlaps = HidingSettings(**saved["settings"]), bits.reshape(shape).astype(bool)
        return cls(areas, settings, saved["questioned"], saved["moves"], overlaps=overlaps, **arrays)

    def position(self, regions: tuple[str, ...]) -> int:
        return [area.regions for area in self.areas].index(regions)

    def can_widen(self, area: int) -> bool:
        return bool(self.is_point[area]) and self.settings.wide_radius >= 1.25 * self.settings.point_radius

    def changes(self) -> list[Change]:
        """List every change that the rules may ask for."""
        areas = range(len(self.areas))
        moved = [] if self.questioned is None else [Change(self.questioned, move) for move in self.moves]
        widened = [Change(area, WIDE) for area in areas if self.can_widen(area)]
        return [Change(area, fill) for fill in (PLAIN, SWAP) for area in areas] + widened + moved

    def images(self, change: Change) -> np.ndarray:
        """Return the images that get a change. A smaller sample lies within every larger one."""
        eligible = self.order[self.hides_regions[self.order] | (not self.areas[change.area].needs_regions)]
        counts = {PLAIN: len(eligible), SWAP: max(self.settings.max_images // 2, _FEWEST_SWAPPED), WIDE: _WIDENED}
        return eligible[: counts.get(change.way, _MOVED)]

    def pairs(self, changes: Sequence[Change]) -> list[tuple[int, Change]]:
        """Return an image and a change for each forward pass, image by image, so that each is decoded once."""
        return sorted((image, change) for change in changes for image in self.images(change).tolist())

    def by_change(self, changes: Sequence[Change], values: np.ndarray) -> dict[Change, np.ndarray]:
        """Arrange a row of values for each of `pairs` as an (n, U) array for each change, with NaN in other images."""
        found = {change: np.full((len(self.order), values.shape[1]), np.nan) for change in changes}
        for (image, change), row in zip(self.pairs(changes), values, strict=True):
            found[change][image] = row
        return found
