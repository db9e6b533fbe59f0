"""Whatever turns images into rows of numbers: a user's plain function, or a network."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from typing import Any, Protocol

import numpy as np
from PIL import Image

from cbm_audit.core.errors import InputError, first_line
from cbm_audit.data.regions import Box, Size
from cbm_audit.locality.folder import ImageSet
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.vision.reader import NetworkReader, network_reader

NAMED_KINDS = ("timm", "transformers", "open_clip")
Load = Callable[[int], Image.Image]


class Reader(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str | None:
        """A digest of all that is known to decide the outputs, or None if nothing is."""

    @property
    def tolerance(self) -> float:
        """The relative difference between two runs' outputs that rounding can explain."""

    @property
    def space(self) -> str | None: ...

    @property
    def columns(self) -> list[str] | None:
        """The names of the outputs, if they have any."""

    def read(self, load: Load, chunks: list[slice]) -> Iterator[np.ndarray]:
        """Yield the outputs for each chunk of rows."""

    def view(self, size: Size) -> Box | None:
        """Return the part of an image of this size that the preprocessing keeps, or None if that is unknown."""


@dataclass
class FunctionReader:
    function: Callable[[list[Image.Image]], Any]
    name: str
    batch_size: int
    width: int | None = None  # known from the first call on, as are the columns
    columns: list[str] | None = None
    identity: None = None  # a function can depend on anything
    tolerance: float = 0.0
    space: None = None

    def view(self, size: Size) -> None:
        return None

    def read(self, load: Load, chunks: list[slice]) -> Iterator[np.ndarray]:
        if self.width is None and chunks:
            self._call([load(chunks[0].start)])  # one image alone, which tells (n, K) from (K, n)
        for chunk in chunks:
            starts = range(chunk.start, chunk.stop, self.batch_size)
            batches = (range(start, min(start + self.batch_size, chunk.stop)) for start in starts)
            yield np.concatenate([self._call([load(row) for row in rows]) for rows in batches])

    def _call(self, images: list[Image.Image]) -> np.ndarray:
        count = len(images)
        result = self.function(images)
        expected = f"It must return one row for each image, with the shape ({count}, {self.width or 'K'})."
        try:
            values = np.array(
                result.detach().cpu().float().numpy() if hasattr(result, "detach") else result, dtype=float
            )
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} returned a {type(result).__name__} that isn't an array ({first_line(error)}). {expected}"
            ) from error
        matrix = values[:, None] if values.shape == (count,) else values
        if matrix.ndim != 2 or matrix.shape != (count, self.width or matrix.shape[1]) or not matrix.size:
            raise InputError(f"{self.name} returned the shape {values.shape} for {count} images. {expected}")
        if not np.isfinite(matrix).all():
            alone = ", also alone in a batch: don't standardise scores within their batch" if count == 1 else ""
            raise InputError(
                f"{self.name} returned NaN or infinity. It must give a finite number for any image{alone}."
            )
        columns = [name for name in getattr(result, "columns", ()) if isinstance(name, str)] or None
        if self.width and columns != self.columns:
            raise InputError(f"{self.name} changed its columns from one call to the next. Return them in one order.")
        self.width = matrix.shape[1]
        self.columns = columns
        return matrix


def first_outputs(reader: Reader, images: ImageSet, count: int = 1) -> np.ndarray:
    return np.concatenate(list(reader.read(images.load, [slice(0, count)])))


def is_module(given: object) -> bool:
    """Whether this is a torch module. Whoever has one has imported torch, so this never does."""
    return "torch" in sys.modules and isinstance(given, sys.modules["torch"].nn.Module)


def as_reader(
    given: Any,
    role: str,
    *,
    preprocess: Any = None,
    layer: str | None = None,
    pooling: str | None = None,
    device: str = "auto",
    batch_size: int = 16,
) -> Reader:
    """Return the reader of a function of images, a torch module with its preprocessing, or a backbone's name."""
    if not isinstance(batch_size, int) or batch_size < 1:
        raise InputError(f"batch_size: is {batch_size!r}. Give a whole number of at least 1.")
    if is_module(given):
        if preprocess is None:
            raise InputError(
                f"{role}: a torch module needs its preprocessing, from a PIL image to a tensor. Give `preprocess`."
            )
        given = (given, preprocess)
    elif preprocess is not None:
        raise InputError(f"preprocess: goes with a torch module, and the {role} is none. Leave it out.")
    is_pair = isinstance(given, tuple | list) and len(given) == 2 and is_module(given[0])
    if not is_pair and not callable(given) and not isinstance(given, str | PathLike | Mapping):
        raise InputError(
            f"{role}: is a {type(given).__name__}. Give a function of a list of images, a torch module with its "
            "preprocessing, or a name."
        )
    layer = None if layer == "output" else layer
    if callable(given):
        if layer or pooling:
            raise InputError(f"{role}: a plain function has no layers. Leave out `layer` and `pooling`.")
        return FunctionReader(given, f"The function {getattr(given, '__name__', type(given).__name__)}", batch_size)
    try:
        import_module("torch")
    except ImportError as error:
        raise InputError(
            f"{role}: {given!r} needs torch. Install cbm-audit with its extra: pip install '.[vision]' in its folder."
        ) from error
    return network_reader(given, layer, pooling, device, batch_size)


def backbone_of(model: ConceptModel | None) -> dict[str, str]:
    """Return the settings of the backbone that a model names. A file never names code to run."""
    if model is None:
        raise InputError("Give a backbone, or a model from `build`, which knows its own.")
    if model.extraction is None or model.extraction.get("kind") not in NAMED_KINDS:
        own = f", whose features are {model.features!r}" if model.features else ""
        raise InputError(
            f"A concept model reads activations, not images. Give the backbone that it was trained on{own}."
        )
    return model.extraction


def with_layers(reader: Reader, purpose: str) -> NetworkReader:
    if not isinstance(reader, NetworkReader):
        raise InputError(f"backbone: {purpose} needs feature maps. Give a backbone's name or a torch module.")
    return reader


def as_read_by(model: ConceptModel, reader: Reader) -> Reader:
    """Return the reader of all that the model reads, which for a part-pooled model includes its parts' features."""
    return with_layers(reader, "a part-pooled model").with_parts(model.parts) if model.parts else reader
