"""The usual ways in which a file's regions end up in the wrong place, and the move that undoes each."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from cbm_audit.data.regions import Box, Mask, Point, Shape, Size

_SCALES = {f"enlarged {scale:.2g} times": scale for scale in 2 ** (np.arange(1, 10) / 3)}
_OVERHANG = 0.05  # of the image's side
_WITHIN = 0.9  # the share of images in which a move must keep the region


def _maps(size: Size) -> dict[str, list[list[float]]]:
    """Return each move, by the words for it, as the affine map from (x, y, 1) to (x, y) in an image of this size."""
    width, height = size
    maps: dict[str, list[list[float]]] = {
        "read with x and y swapped": [[0, 1, 0], [1, 0, 0]],
        "read with y counted from the bottom": [[1, 0, 0], [0, -1, height]],
        "mirrored from left to right": [[-1, 0, width], [0, 1, 0]],
        "turned upside down": [[-1, 0, width], [0, -1, height]],
        "turned a quarter clockwise": [[0, -1, width], [1, 0, 0]],
        "turned a quarter anticlockwise": [[0, 1, 0], [-1, 0, height]],
        "read as percent": [[width / 100, 0, 0], [0, height / 100, 0]],
    }
    return maps | {name: [[scale, 0, 0], [0, scale, 0]] for name, scale in _SCALES.items()}


def changes_unit(move: str) -> bool:
    return move in _SCALES or move == "read as percent"


def _corners(shape: Shape, size: Size) -> np.ndarray:
    if not isinstance(shape, Mask):
        return np.reshape(shape, (-1, 2))
    pixels = Image.fromarray(shape.read())
    return np.reshape(pixels.getbbox() or (0, 0), (-1, 2)) * np.divide(size, pixels.size)


def _mapped(corners: np.ndarray, move: str, size: Size) -> np.ndarray:
    matrix = np.array(_maps(size)[move])
    return corners @ matrix[:, :2].T + matrix[:, 2]


def moved(shape: Shape, move: str, size: Size) -> Shape:
    if isinstance(shape, Mask):
        inverse = np.linalg.inv(np.vstack([_maps(size)[move], [0, 0, 1]]))[:2].ravel().tolist()
        pixels = Image.fromarray(shape.read()).resize(size).transform(size, Image.Transform.AFFINE, inverse)
        return Mask(shape.origin, lambda: np.asarray(pixels))
    corners = _mapped(_corners(shape, size), move, size)
    return Point(*corners[0]) if isinstance(shape, Point) else Box(*corners.min(axis=0), *corners.max(axis=0))


def possible_moves(marked: Sequence[tuple[list[Shape], Size]]) -> list[str]:
    """Return the moves after which a region still lies in its images. `marked` has its shapes in each, and the size."""
    images = [(np.concatenate([_corners(shape, size) for shape in shapes]), size) for shapes, size in marked]

    def fits(move: str) -> bool:
        shares = (_mapped(corners, move, size) / size for corners, size in images)
        return bool(np.mean([(np.abs(each - 0.5) <= 0.5 + _OVERHANG).all() for each in shares]) >= _WITHIN)

    return [move for move in _maps((1, 1)) if images and fits(move)]
