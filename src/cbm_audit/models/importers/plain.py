"""Plain arrays: `weights` (K, d), and optionally `bias`, `names`, `head_weights` (C, K) and `head_bias`."""

import re
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, choices
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.linear import Linear

_KEYS = ("weights", "bias", "names", "head_weights", "head_bias", "classes")
_ALIASES = {"": "weights", "weight": "weights", "concept_names": "names", "concepts": "names", "class_names": "classes"}
_ENCODER = re.compile(r"[wb]_enc$|encoder\.", re.IGNORECASE)


def linear(weights: Any, bias: Any = None) -> Linear:
    matrix = np.asarray(weights, dtype=np.float64)
    return Linear(matrix, np.zeros(len(matrix)) if bias is None else np.asarray(bias, dtype=np.float64).ravel())


def from_arrays(arrays: dict[str, Any], origin: str) -> ConceptModel:
    found = {_ALIASES.get(name, name): array for name, array in arrays.items()}
    if any(_ENCODER.match(str(name)) for name in found):
        raise InputError(
            f"{origin}: is a sparse autoencoder of a kind that isn't read, since its file doesn't say how it computes "
            "its codes. Compute them with its own library, and give them to --scores."
        )
    for name in found.keys() - set(_KEYS):  # a misspelt bias would otherwise be a silent zero
        raise InputError(f"{origin}: holds {name!r}, which is no part of a model. {choices(name, _KEYS)}")
    if np.ndim(found.get("weights", 0)) != 2:
        raise InputError(f"{origin}: needs an array 'weights' of shape (concepts, features).")
    layer = linear(found["weights"], found.get("bias"))
    count = len(layer.weights)
    return ConceptModel(
        [str(name) for name in found.get("names", [f"concept_{index}" for index in range(count)])],
        (layer,),
        np.full(count, 0.0 if "bias" in found else np.nan),  # bare directions have no natural threshold
        linear(found["head_weights"], found.get("head_bias")) if "head_weights" in found else None,
        [str(name) for name in found["classes"]] if "classes" in found else None,
        origin=origin,
    )
