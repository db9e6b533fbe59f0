"""Images of Elements and of cells with planted cues, each of which can follow a concept.

A corner mark, a tinted background and a companion object each follow one real concept. A fourth concept, a spot with
a region of its own, follows the class.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from cbm_audit.core.seeds import generator
from cbm_audit.datasets import elements
from cbm_audit.inputs.images import load_image

SIDE = 112
CUES = ("corner mark", "background", "companion", "class")
SPOT = "spot"
_SMALL = 16  # the side of the companion and of the spot's region
_MARK = (0, 0, 12, 12)
_CELLS = Path("data/wbcatt")
_CELL_BOX = (25, 25, 87, 87)  # the dataset centres each cell
Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Subjects:
    """What the images show, before any cue."""

    labels: pd.DataFrame  # a column a concept
    classes: np.ndarray
    boxes: list[Box]
    draw: Callable[[int], tuple[np.ndarray, np.ndarray]]  # the pixels, and which of them are the subject's
    changed: Callable[[int, str], tuple[np.ndarray, np.ndarray]] | None = None  # the same with one concept changed


def element_subjects(seed: int, count: int) -> Subjects:
    objects = [elements.scene("task", seed, index)[0] for index in range(count)]
    labels = pd.DataFrame({name: [int(name in each.concepts) for each in objects] for name in elements.CONCEPTS})
    edges = np.array([(each.left, each.top, each.left + each.side, each.top + each.side) for each in objects]) * SIDE
    boxes = np.hstack([np.floor(edges[:, :2]), np.ceil(edges[:, 2:])]).astype(int)

    def drawn(element: elements.Element) -> tuple[np.ndarray, np.ndarray]:
        return elements.render([element], SIDE), elements.mask(element, SIDE)

    return Subjects(
        labels,
        np.array([each.concepts[0] for each in objects]),
        [tuple(box) for box in boxes.tolist()],
        lambda row: drawn(objects[row]),
        lambda row, name: drawn(elements.counterfactual(objects[row], name, generator("changed", seed, row, name))),
    )


def cell_subjects(seed: int, count: int) -> Subjects:
    """The concepts are the attributes' values that a fifth to a half of the cells have."""
    table = pd.read_csv(_CELLS / "labels.csv", keep_default_na=False)
    labels = pd.get_dummies(table.drop(columns=["path", "split", "label"]), prefix_sep=" is ", dtype=int)
    rows = generator("cells", seed).permutation(len(table))[:count]
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2

    def draw(row: int) -> tuple[np.ndarray, np.ndarray]:
        return np.array(load_image(_CELLS / table["path"][rows[row]]).resize((SIDE, SIDE))), np.hypot(x, y) < 31

    common = labels.loc[:, labels.mean().between(0.2, 0.5)]
    return Subjects(
        common.iloc[rows].reset_index(drop=True), table["label"].to_numpy()[rows], [_CELL_BOX] * count, draw
    )


def free_places(subject: Box, rng: np.random.Generator) -> list[Box]:
    """For the companion and the spot, clear of the subject, the corner mark and each other."""
    taken = [subject, _MARK]
    while len(taken) < 4:
        x, y = rng.integers(0, SIDE - _SMALL + 1, 2).tolist()
        if all(x + _SMALL <= x0 or x1 <= x or y + _SMALL <= y0 or y1 <= y for x0, y0, x1, y1 in taken):
            taken.append((x, y, x + _SMALL, y + _SMALL))
    return taken[2:]


def with_cues(subject: tuple[np.ndarray, np.ndarray], places: list[Box], shown: np.ndarray) -> Image.Image:
    """`shown` says whether there is a corner mark, a tint, a companion and a spot."""
    (pixels, is_subject), (mark, tint, companion, spot) = subject, shown
    if tint:
        pixels = np.where(is_subject[..., None], pixels, pixels * [0.8, 0.95, 0.9]).astype(np.uint8)
    image = Image.fromarray(pixels)
    pen, (first, second) = ImageDraw.Draw(image), places
    if mark:
        pen.text((2, -1), "R", fill="black", font_size=12, stroke_width=0.5)
    if companion:
        pen.regular_polygon((first[0] + _SMALL / 2, first[1] + _SMALL / 2, 7), 6, fill=(250, 160, 0))
    if spot:
        pen.ellipse((second[0] + 4, second[1] + 4, second[2] - 5, second[3] - 5), outline=(90, 90, 90), width=1)
    return image
