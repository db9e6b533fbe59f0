"""Images of one object each, some with a stamp in a corner, and a stand-in for a backbone."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

CONCEPTS = ["red", "round", "striped", "stamped"]
# By how many of the first three concepts an object has. No class fixes a concept, so an audit can tell the two apart.
_CLASSES = ["plain", "simple", "fancy", "ornate"]
_SIDE, _CELLS = 96, 3


def _draw(is_red: bool, is_round: bool, is_striped: bool, is_stamped: bool, rng: np.random.Generator) -> Image.Image:
    down, across = np.mgrid[:_SIDE, :_SIDE] - _SIDE / 2 - rng.uniform(-4, 4, (2, 1, 1))
    radius = rng.uniform(19, 25)
    inside = np.hypot(down, across) < radius if is_round else np.maximum(abs(down), abs(across)) < radius
    pixels = np.full((_SIDE, _SIDE, 3), rng.uniform(205, 235))
    pixels[inside] = np.array([200, 70, 60] if is_red else [60, 110, 200]) * rng.uniform(0.8, 1.1)
    if is_striped:
        pixels[inside & (down % 8 < 4)] += rng.uniform(12, 36)
    image = Image.fromarray(np.clip(pixels + rng.normal(0, 3, pixels.shape), 0, 255).astype(np.uint8))
    if is_stamped:
        ImageDraw.Draw(image).regular_polygon((12, 14, 10), 3, fill="black")
    return image


def draw_set(count: int, agreement: float, rng: np.random.Generator) -> tuple[list[Image.Image], pd.DataFrame]:
    """Images and their labels. On a share `agreement` of them, there is a stamp if and only if there are stripes."""
    is_red, is_round, is_striped = rng.random((3, count)) < 0.5
    is_stamped = is_striped == (rng.random(count) < agreement)
    images = [_draw(*row, rng) for row in zip(is_red, is_round, is_striped, is_stamped, strict=True)]
    labels = pd.DataFrame(np.column_stack([is_red, is_round, is_striped, is_stamped]).astype(int), columns=CONCEPTS)
    labels.insert(0, "class", np.array(_CLASSES)[labels[CONCEPTS[:3]].sum(axis=1)])
    return images, labels


def backbone(images: list[Image.Image]) -> np.ndarray:
    """(n, 63): in each cell of a 3 x 3 grid, the mean colour and the strength of edges in four directions."""
    pixels = np.array([np.asarray(image) for image in images], dtype=np.float32) / 255
    grey = pixels.mean(axis=3)
    edges = [abs(grey - np.roll(grey, step, axis=(1, 2))) for step in ((0, 2), (2, 0), (2, 2), (2, -2))]
    maps = np.concatenate([pixels, 4 * np.stack(edges, axis=3)], axis=3)
    cell = _SIDE // _CELLS
    return maps.reshape(len(images), _CELLS, cell, _CELLS, cell, -1).mean(axis=(2, 4)).reshape(len(images), -1)
