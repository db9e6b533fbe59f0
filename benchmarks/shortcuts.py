"""Images of Elements, cells, birds and skin lesions with planted cues, each of which can follow a concept.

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
_BIRDS = Path("data/birds")
_SKIN = Path("data/PH2Dataset")
_PAINTS = {"red": (1.5, 0.5, 0.5), "blue": (0.5, 0.7, 1.6), "yellow": (1.4, 1.3, 0.4)}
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


def _box_around(mask: np.ndarray) -> Box:
    return Image.fromarray(mask).getbbox()


def bird_subjects(seed: int, count: int) -> Subjects:
    """Photographs of birds, each with a tinted, irregular patch on its breast that may be striped or speckled."""
    rng, points = generator("painted birds", seed), pd.read_csv(_BIRDS / "parts.csv").query("region == 'breast'")
    points = points.iloc[rng.permutation(len(points))[:count]]
    colours, textures = rng.choice(list(_PAINTS), count), rng.choice(["plain", "striped", "speckled"], count)
    (y, x), masks = np.mgrid[:SIDE, :SIDE], []
    for across, down in np.clip(points[["x", "y"]].to_numpy() * SIDE / 227, 28, SIDE - 28):
        angle, (first, second) = np.arctan2(y - down, x - across), rng.uniform(0, 2 * np.pi, 2)
        outline = rng.uniform(14, 20) * (1 + 0.2 * np.sin(2 * angle + first) + 0.15 * np.sin(3 * angle + second))
        masks.append(np.hypot(x - across, y - down) < outline)
    marks = {"plain": x < 0, "striped": (x + y) % 6 < 2, "speckled": (x % 5 < 2) & (y % 5 < 2)}

    def draw(row: int) -> tuple[np.ndarray, np.ndarray]:
        pixels = np.array(load_image(_BIRDS / points["path"].iloc[row]).resize((SIDE, SIDE)))
        shade = (80 + pixels.mean(axis=2) / 2) * np.where(marks[textures[row]], 0.4, 1)
        painted = np.clip(shade[..., None] * _PAINTS[colours[row]], 0, 255).astype(np.uint8)
        return np.where(masks[row][..., None], painted, pixels), masks[row]

    labels = pd.concat([pd.get_dummies(each, dtype=int) for each in (colours, textures)], axis=1).drop(columns="plain")
    return Subjects(labels, colours, [_box_around(mask) for mask in masks], draw)


def skin_subjects(seed: int, count: int) -> Subjects:
    """PH2's 200 dermoscopy images, with a dermatologist's masks and labels of colour and texture.

    The last 100 rows are 100 lesions. The rows before them are the other lesions, each in three orientations.
    """
    table = pd.read_excel(_SKIN / "PH2_dataset.xlsx", header=12).rename(columns=lambda name: name.split("\n")[0])
    features = {name: table[name] == "X" for name in ("Light-Brown", "Dark-Brown", "Blue-Gray", "Black")}
    features |= {name: table[name] == "AT" for name in ("Pigment Network", "Dots/Globules")}
    order = generator("skin", seed).permutation(len(table))
    rows = np.concatenate([np.resize(order[100:], count - 100), order[:100]])
    drawn = []
    for position, name in enumerate(table["Image Name"].iloc[rows]):
        folder = _SKIN / "PH2 Dataset images" / name
        files = folder / f"{name}_Dermoscopic_Image/{name}.bmp", folder / f"{name}_lesion/{name}_lesion.bmp"
        pixels, mask = (np.rot90(np.array(load_image(file).resize((SIDE, SIDE))), position // 100) for file in files)
        drawn.append((np.ascontiguousarray(pixels), mask[..., 0] > 127))
    labels = pd.DataFrame(features).iloc[rows].astype(int).reset_index(drop=True)
    classes = table[["Common Nevus", "Atypical Nevus", "Melanoma"]].eq("X").idxmax(axis=1).to_numpy()[rows]
    return Subjects(labels, classes, [_box_around(mask) for _, mask in drawn], drawn.__getitem__)


def free_places(subject: Box, rng: np.random.Generator) -> list[Box]:
    """Place the companion and the spot clear of the mark and each other, and of the subject if it leaves room."""
    taken, places = np.zeros((SIDE, SIDE)), []
    for (x0, y0, x1, y1), cost in ((subject, 1), (_MARK, SIDE**2)):
        taken[y0:y1, x0:x1] = cost
    for _ in range(2):
        corners = rng.integers(0, SIDE - _SMALL + 1, (200, 2)).tolist()
        x, y = min(corners, key=lambda at: taken[at[1] : at[1] + _SMALL, at[0] : at[0] + _SMALL].sum())
        taken[y : y + _SMALL, x : x + _SMALL] = SIDE**2
        places.append((x, y, x + _SMALL, y + _SMALL))
    return places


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
