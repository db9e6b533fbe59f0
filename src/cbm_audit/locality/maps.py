"""Maps of where each concept's score comes from. They are pictures for people, and decide no verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from cbm_audit.core.digests import digest_of
from cbm_audit.data.given import Activations
from cbm_audit.data.regions import Box
from cbm_audit.locality import fills, rasters
from cbm_audit.locality.folder import ImageSet
from cbm_audit.locality.passes import Passes, run_passes
from cbm_audit.locality.readers import Reader, as_read_by, first_outputs
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear
from cbm_audit.vision.reader import NetworkReader

CELLS, WINDOW = 8, 2  # a grey window of 2 x 2 cells slides over 8 x 8
_RAISES, _LOWERS = (213, 94, 0), (0, 114, 178)


@dataclass(frozen=True)
class Scorer:
    """From images to K concept scores."""

    reader: Reader
    scores: Callable[[np.ndarray], np.ndarray] = np.asarray  # from the reader's outputs
    linear: Linear | None = None  # the same, if it is linear

    @classmethod
    def of(cls, model: ConceptModel, backbone: Reader, images: ImageSet) -> "Scorer":
        """The first image shows whether the two fit each other."""
        reader = as_read_by(model, backbone)
        model.check_fits(Activations(first_outputs(reader, images), space=reader.space, origin=reader.name))
        return cls(reader, model.project, None if model.directions is None else model.layers[0])


@dataclass(frozen=True)
class Maps:
    method: Literal["exact", "occlusion"]
    images: ImageSet
    values: np.ndarray  # (n, rows, columns, K)
    boxes: list[Box]  # what each image's map covers


def concept_maps(scorer: Scorer, images: ImageSet, cache: Path | None = None) -> Maps:
    """Exact for a linear concept on mean-pooled features: the score is the mean over x of w . a(x) + b."""
    views = [scorer.reader.view(size) for size in images.sizes]
    known = [view for view in views if view is not None]
    if scorer.linear and isinstance(scorer.reader, NetworkReader) and len(known) == len(views):
        positions = scorer.reader.before_mean()
        if positions is not None:
            return Maps("exact", images, scorer.linear(run_passes(positions, Passes.of(images, "maps"))), known)
    boxes = [rasters.within(view, size) for view, size in zip(views, images.sizes, strict=True)]
    return Maps("occlusion", images, _occlusion(scorer, images, boxes, cache), boxes)


def _occlusion(scorer: Scorer, images: ImageSet, boxes: list[Box], cache: Path | None) -> np.ndarray:
    """For each cell, the mean fall of the score over the windows that hide it."""
    corners = list(product(range(CELLS - WINDOW + 1), repeat=2))
    original = lru_cache(maxsize=4)(images.load)

    def load(number: int) -> Image.Image:
        image, window = divmod(number, len(corners) + 1)
        if window == len(corners):
            return original(image).copy()
        top, left = corners[window]
        box = rasters.part_of(boxes[image], *(edge / CELLS for edge in (left, top, left + WINDOW, top + WINDOW)))
        return fills.flat(original(image), rasters.draw([box], images.sizes[image]), fills.GREY)

    ids = [f"{name} window {window}" for name in images.ids for window in range(len(corners) + 1)]
    passes = Passes("maps", ids, load, lambda: digest_of([ids, images.digests, boxes, CELLS, WINDOW]))
    scores = scorer.scores(run_passes(scorer.reader, passes, cache)).reshape(len(boxes), len(corners) + 1, -1)
    hides = np.zeros((len(corners), CELLS, CELLS))
    for window, (top, left) in enumerate(corners):
        hides[window, top : top + WINDOW, left : left + WINDOW] = 1
    return np.einsum("nwk,wrc->nrck", scores[:, -1:] - scores[:, :-1], hides / hides.sum(axis=0))


def overlay(image: Image.Image, values: np.ndarray, box: Box, side: int) -> Image.Image:
    """The image in grey, fitted into `side` pixels, under (rows, columns) values from -1, blue, to 1, orange."""
    picture = ImageOps.contain(image, (side, side))
    x0, y0, x1, y1 = (round(edge * picture.width / image.width) for edge in box)
    size = (max(x1 - x0, 1), max(y1 - y0, 1))
    smooth = np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
    layer = np.empty((*smooth.shape, 4), dtype=np.uint8)
    layer[..., :3] = np.where(smooth[..., None] > 0, _RAISES, _LOWERS)
    layer[..., 3] = 200 * np.minimum(np.abs(smooth), 1)
    picture, colours = picture.convert("L").convert("RGB"), Image.fromarray(layer)
    picture.paste(colours, (x0, y0), colours)
    return picture
