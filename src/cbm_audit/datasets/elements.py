"""Elements (Nicolson et al., arXiv:2404.03713): coloured, textured shapes with known concepts."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from cbm_audit.core.seeds import generator
from cbm_audit.core.settings import Seed
from cbm_audit.data.regions import Mask, Regions
from cbm_audit.datasets.annotations import Annotations
from cbm_audit.datasets.dataset import Dataset

SHAPES = ("circle", "square", "triangle", "plus")
COLOURS = ("red", "green", "blue")
TEXTURES = ("solid", "striped", "dotted")
CONCEPTS = SHAPES + COLOURS + TEXTURES
OBJECT = "object"  # the region of a scene that has only one
_GROUPS = (SHAPES, COLOURS, TEXTURES)
# The backbone's 69 targets: every pair and triple of attributes that one object can have.
TARGETS = [set(names) for size in (2, 3) for groups in combinations(_GROUPS, size) for names in product(*groups)]
_OBJECTS = {"backbone": 4, "task": 1, "near_all": 4, "near_some": 4}


class Elements(Dataset):
    kind: Literal["elements"]
    domain: Literal["backbone", "task", "near_all", "near_some", "ood"]
    images: Annotated[int, Field(ge=20, strict=True)]
    size: Annotated[int, Field(ge=32, le=1024, strict=True)] = 256
    seed: Seed = 0

    def annotate(self, unpacked: Path | None) -> Annotations:
        return annotate(self.domain, self.seed, self.images)


@dataclass(frozen=True)
class Element:
    """One object. Lengths are shares of the canvas's side."""

    concepts: tuple[str, ...]
    left: float
    top: float
    side: float
    brightness: float
    feature: float  # width of a stripe, or diameter of a dot
    phase: tuple[float, float]


def _element(rng: np.random.Generator, concepts: tuple[str, ...], side: float, feature: float) -> Element:
    left, top = rng.uniform(0, 1 - side, 2)
    return Element(concepts, left, top, side, rng.uniform(0.6, 1), feature, (rng.random(), rng.random()))


def _overlap(a: Element, b: Element) -> bool:
    return a.left < b.left + b.side and b.left < a.left + a.side and a.top < b.top + b.side and b.top < a.top + a.side


def scene(domain: str, seed: int, index: int) -> list[Element]:
    rng = generator("elements", domain, seed, index)
    if domain == "ood":  # one concept alone: a large grey shape, or a colour or grey pattern that fills the frame
        concept = CONCEPTS[index % len(CONCEPTS)]
        side = rng.uniform(0.6, 0.9) if concept in SHAPES else 1.0
        return [_element(rng, (concept,), side, rng.uniform(48, 80) / 2560)]
    kinds = [tuple(str(rng.choice(group)) for group in _GROUPS) for _ in range(_OBJECTS[domain])]
    if domain == "near_all":
        kinds = [kinds[0]] * len(kinds)
    sides = rng.uniform(48, 80, len(kinds)) / 256
    while True:  # about one layout in ten has no overlap
        elements = [_element(rng, kind, side, side / 10) for kind, side in zip(kinds, sides, strict=True)]
        if not any(_overlap(a, b) for a, b in combinations(elements, 2)):
            return elements


def _outline(concepts: tuple[str, ...], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """x and y run from -0.5 to 0.5 across the object."""
    box = (np.abs(x) <= 0.5) & (np.abs(y) <= 0.5)
    if "circle" in concepts:
        return x**2 + y**2 <= 0.25
    if "triangle" in concepts:
        return box & (np.abs(x) <= (y + 0.5) / 2)
    if "plus" in concepts:
        return box & ((np.abs(x) <= 1 / 6) | (np.abs(y) <= 1 / 6))
    return box


def _white_pattern(element: Element, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    period = 2 * element.feature / element.side
    u, v = x / period + element.phase[0], y / period + element.phase[1]
    if "striped" in element.concepts:
        return (u + v) / np.sqrt(2) % 1 < 0.5
    if "dotted" in element.concepts:
        return (u % 1 - 0.5) ** 2 + (v % 1 - 0.5) ** 2 <= 0.25**2
    return np.zeros_like(u + v, dtype=bool)


def render(elements: list[Element], size: int) -> np.ndarray:
    canvas = np.full((size, size, 3), 255, dtype=np.uint8)
    centres = (np.arange(size) + 0.5) / size
    for element in elements:
        rows, columns = (
            slice(int(at * size), int((at + element.side) * size) + 1) for at in (element.top, element.left)
        )
        x = ((centres[columns] - element.left) / element.side - 0.5)[None, :]
        y = ((centres[rows] - element.top) / element.side - 0.5)[:, None]
        channels = np.array([colour in element.concepts for colour in COLOURS], dtype=float)
        colour = 255 * element.brightness * (channels if channels.any() else np.full(3, 0.6))
        canvas[rows, columns][_outline(element.concepts, x, y) & ~_white_pattern(element, x, y)] = colour.round()
    return canvas


def image_ids(domain: str, count: int) -> list[str]:
    return [f"{domain}-{index:06d}" for index in range(count)]


def annotate(domain: str, seed: int, count: int) -> Annotations:
    scenes = [scene(domain, seed, index) for index in range(count)]
    present = [[any(name in element.concepts for element in elements) for name in CONCEPTS] for elements in scenes]
    classes = [" ".join(elements[0].concepts) for elements in scenes] if domain in ("task", "near_all") else None
    return Annotations.of(image_ids(domain, count), classes, None, pd.DataFrame(present, columns=list(CONCEPTS)))


def backbone_targets(domain: str, seed: int, count: int) -> np.ndarray:
    """(count, 69): whether some object has all the attributes of each target."""
    scenes = ([set(element.concepts) for element in scene(domain, seed, index)] for index in range(count))
    return np.array([[any(target <= kind for kind in kinds) for target in TARGETS] for kinds in scenes], np.float32)


def regions(domain: str, seed: int, count: int, size: int) -> Regions:
    """Exact masks: the region "object" in a scene of one object, and otherwise each concept's objects."""
    found = Regions({}, f"Elements {domain}")
    for index, image in enumerate(image_ids(domain, count)):
        elements = scene(domain, seed, index)
        for element in elements:
            for name in element.concepts if len(elements) > 1 else [OBJECT]:
                found.add(image, name, Mask(image, partial(mask, element, size)))
    return found


def mask(element: Element, size: int) -> np.ndarray:
    """(size, size): the object's outline, with the white of its pattern."""
    plain = replace(element, concepts=tuple(name for name in element.concepts if name in SHAPES))
    return render([plain], size).min(axis=2) < 255


def counterfactual(element: Element, concept: str, rng: np.random.Generator) -> Element:
    """The same object with that concept changed for a random other of its kind. Nothing else differs."""
    others = [name for group in _GROUPS if concept in group for name in group if name != concept]
    other = str(rng.choice(others))
    return replace(element, concepts=tuple(other if name == concept else name for name in element.concepts))
