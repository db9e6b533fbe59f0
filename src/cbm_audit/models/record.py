"""The contents of a concept model, which its file stores and `ConceptModel` computes with."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError
from cbm_audit.data.fitted import FittedRows
from cbm_audit.models.parts import PartPooling
from cbm_audit.solvers.linear import Linear

PENULTIMATE = "penultimate"  # the layer of a CLIP ResNet after its attention pooling, and before its projection


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    concept_names: list[str]
    layers: tuple[Linear, ...]  # with a ReLU between each two
    thresholds: np.ndarray  # (K,) a concept is present above it; NaN where the method defines none
    head: Linear | None = None
    class_names: list[str] | None = None
    residual: Linear | None = None  # a hybrid PCBM's path around the concepts
    space: str | None = None
    scores_are_standardised: bool = False
    evaluation: pd.DataFrame | None = None
    fitted: tuple[FittedRows, ...] = ()  # a record for each fit or repair; none if its training rows are unknown
    has_unrecorded_fit: bool = False  # those records are of repairs to a model that had none
    predates_records: bool = False  # it was saved here, by a release that didn't record them
    repairs: tuple[str, ...] = ()  # the kinds that it has been through
    origin: str = "the model"
    backbone: str | None = None  # as another tool's folder names it, for messages
    parts: PartPooling | None = None  # it also reads features that are pooled at parts
    features: str | None = None  # the name of the features that `build` chose
    extraction: dict[str, str] | None = None  # the settings of the backbone that gives those, if it has a name
    options: pd.DataFrame | None = None  # all the features that it tried
    price: pd.DataFrame | None = None  # class accuracy with and without its bottleneck

    @property
    def records_every_fit(self) -> bool:
        return bool(self.fitted) and not self.has_unrecorded_fit

    def __post_init__(self) -> None:
        count = len(self.concept_names)
        chain = [*self.layers, *([self.head] if self.head else [])]
        parts = [*chain, *([self.residual] if self.residual else [])]
        shapes = ", ".join(f"{part.weights.shape} + {part.bias.shape}" for part in parts)
        fits = all(p.weights.ndim == 2 and p.weights.size and p.bias.shape == p.weights.shape[:1] for p in parts)
        fits = fits and all(a.weights.shape[0] == b.weights.shape[1] for a, b in pairwise(chain))
        fits = fits and self.layers[-1].bias.shape == self.thresholds.shape == (count,)
        if not fits:
            raise InputError(
                f"{self.origin}: its weights and biases ({shapes}) don't fit each other or its {count} concept names. "
                "Check that all its files come from one run."
            )
        if not all(np.isfinite(part.weights).all() and np.isfinite(part.bias).all() for part in parts):
            raise InputError(
                f"{self.origin}: its weights hold NaN or infinity, or it stores a spread of 0. Train it again."
            )
