"""Concept activation vectors as TCAV (github.com/tensorflow/tcav) and Captum save them, a file for each classifier."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.importers.plain import from_arrays
from cbm_audit.solvers.concept_vectors import unit_rows


@dataclass(frozen=True)
class Cav:
    name: str
    layer: str
    direction: np.ndarray  # (d,)


def holds_cavs(content: Any) -> bool:
    keys = content.keys() if isinstance(content, dict) else set()
    return keys >= {"concepts", "bottleneck", "cavs"} or keys >= {"concept_ids", "concept_names", "stats"}


def cavs_in(content: dict[str, Any]) -> list[Cav]:
    """Return a vector for each concept but the random sets. Of two, the second is only the first's negative."""
    if "stats" in content:
        # Captum's rows follow `classes`, which are the concepts' ids in the classifier's own order.
        row_of = {int(number): row for row, number in enumerate(content["stats"]["classes"])}
        directions = [content["stats"]["weights"][row_of[int(number)]] for number in content["concept_ids"]]
        names, layer = content["concept_names"], content["layer"]
    else:
        names, layer, directions = content["concepts"], content["bottleneck"], content["cavs"]
    found = [
        Cav(str(name), str(layer), np.ravel(direction))
        for name, direction in zip(names, directions, strict=True)
        if not str(name).lower().startswith("random")
    ]
    return found[:1] if len(names) == 2 else found


def model_of(cavs: list[Cav], origin: str) -> ConceptModel:
    """Build a model from the vectors. Neither tool saves the intercept, so it has no thresholds."""
    if not cavs:
        raise InputError(f"{origin}: holds only the vectors of random sets. Give a concept's file.")
    if len(layers := sorted({cav.layer for cav in cavs})) > 1:
        raise InputError(f"{origin}: holds vectors of the layers {some(layers)}. Give a folder with one layer's files.")
    by_name = defaultdict(list)
    for cav in cavs:
        by_name[cav.name].append(cav.direction)
    if len(by_name) < len(cavs):
        warnings.warn(
            f"{origin}: has {len(cavs)} vectors of {len(by_name)} concepts, one for each random set. Each concept's "
            "were averaged. To judge one of them, give its file.",
            stacklevel=2,
        )
    weights = [own[0] if len(own) == 1 else unit_rows(np.stack(own)).weights.mean(axis=0) for own in by_name.values()]
    return from_arrays({"weights": np.stack(weights), "names": list(by_name)}, origin)
