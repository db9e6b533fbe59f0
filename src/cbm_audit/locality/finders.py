"""Learning where a part is from the features at each position of a feature map."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.seeds import sample_by_id
from cbm_audit.data.regions import Box, Point, Regions, Shape, Size
from cbm_audit.locality import rasters
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.passes import Passes, run_passes
from cbm_audit.models.parts import PartPooling
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.ridge import Ridge
from cbm_audit.vision.reader import NetworkReader

_SPREAD = 0.06  # of the Gaussian around a point, as a share of the image's shorter side
_PENALTY = 0.1
MIN_MARKED, _MAX_MARKED = 10, 200  # training images with regions, from which the parts are learnt
MIN_PER_SIDE = 5
Part = tuple[str, ...]


def part_target(shapes: list[Shape], size: Size, view: Box, grid: tuple[int, int]) -> np.ndarray:
    """(rows, columns): how much each position of a map over `view` lies on the part, from 0 to 1."""
    x = view.x0 + (np.arange(grid[1]) + 0.5) / grid[1] * (view.x1 - view.x0)
    y = view.y0 + (np.arange(grid[0])[:, None] + 0.5) / grid[0] * (view.y1 - view.y0)
    target = np.zeros(grid)
    for point in (shape for shape in shapes if isinstance(shape, Point)):
        squared = (x - point.x) ** 2 + (y - point.y) ** 2
        target = np.maximum(target, np.exp(-squared / (2 * (_SPREAD * min(size)) ** 2)))
    area = rasters.draw([shape for shape in shapes if not isinstance(shape, Point)], size)
    return np.maximum(target, rasters.coverage(area, size, view, grid))


def fit_finders(maps: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(P, d) weights f, so that softmax_x(f . a(x)) lies on each part. `maps` is (n, X, d); `targets` is (n, X, P).

    A ridge regression from a(x) to the targets gives the direction of f. Its length is the one under which the
    targets' positions are likeliest.
    """
    basis = Basis.of(maps.reshape(-1, maps.shape[-1]))
    flat = targets.reshape(-1, targets.shape[-1])
    directions = Ridge.of(basis, flat).layer(_PENALTY).weights
    responses = maps @ directions.T.astype(np.float32)
    lengths = [_likeliest_length(responses[..., part], targets[..., part]) for part in range(len(directions))]
    return directions * np.array(lengths)[:, None]


def _likeliest_length(responses: np.ndarray, targets: np.ndarray) -> float:
    def loss(log_length: float) -> float:
        return -float((targets * log_softmax(np.exp(log_length) * responses, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(0, 8), method="bounded").x))


def learnable_parts(
    folder: ImageSet, places: Regions, is_train: np.ndarray, parts: list[Part], seed: int
) -> tuple[list[int], list[Part]]:
    """Return the training images to learn from, and the parts that enough of them have."""
    if not parts:
        raise InputError(
            f"No concept has both a region ({some(places.names)}) and {MIN_PER_SIDE} training images with and without "
            "it. Match concepts to regions with region_of, or label more images."
        )
    rows = [row for row, name in enumerate(folder.ids) if is_train[row] and name in places.shapes]
    rows = [rows[place] for place in sample_by_id([folder.ids[row] for row in rows], _MAX_MARKED, "parts", seed)]
    counts = {part: sum(not places.shapes[folder.ids[row]].keys().isdisjoint(part) for row in rows) for part in parts}
    if max(counts.values()) < MIN_MARKED:
        raise InputError(
            f"{places.origin}: no concept's region is in more than {max(counts.values())} training images. Give "
            f"regions for at least {MIN_MARKED} of those, and better 50."
        )
    return rows, [part for part in parts if counts[part] >= MIN_MARKED]


def find_parts(positions: NetworkReader, images: ImageSet, places: Regions, parts: list[Part]) -> PartPooling:
    maps = run_passes(positions, Passes.of(images, "parts"))
    count, rows, columns, width = maps.shape
    targets = np.empty((count, rows * columns, len(parts)))
    for image, (name, size) in enumerate(zip(images.ids, images.sizes, strict=True)):
        view = positions.view(size)
        if view is None:
            raise InputError(
                "The preprocessing does more than resize, crop or pad, so regions can't be placed on the feature map. "
                "Leave out flips, random crops and changes of contrast."
            )
        for number, part in enumerate(parts):
            shapes = [shape for region in part for shape in places.shapes[name].get(region, [])]
            targets[image, :, number] = part_target(shapes, size, view, (rows, columns)).ravel()
    return PartPooling(positions.encoder.layer, fit_finders(maps.reshape(count, -1, width), targets))
