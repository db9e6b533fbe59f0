"""Learning where a part is from the features at each position of a feature map."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from cbm_audit.data.regions import Box, Point, Shape, Size
from cbm_audit.locality import rasters
from cbm_audit.solvers.basis import Basis
from cbm_audit.solvers.ridge import Ridge

_SPREAD = 0.06  # of the Gaussian around a point, as a share of the image's shorter side
_PENALTY = 0.1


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
