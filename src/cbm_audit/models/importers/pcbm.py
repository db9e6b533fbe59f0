"""Concept banks and checkpoints of PCBM (github.com/mertyg/post-hoc-cbm)."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.models.importers.plain import linear


def _signed_distances(names: Any, vectors: Any, intercepts: Any, norms: Any, origin: str) -> ConceptModel:
    layer = linear(vectors, intercepts)
    from_text = not layer.bias.any()  # text embeddings give similarities, which have no natural threshold
    layer = layer.standardised(np.zeros(len(layer.bias)), np.ravel(norms))
    thresholds = np.full(len(layer.bias), np.nan if from_text else 0.0)
    return ConceptModel([str(name) for name in names], (layer,), thresholds, origin=origin)


def is_bank(content: dict[Any, Any]) -> bool:
    return bool(content) and all(isinstance(entry, list) and len(entry) == 5 for entry in content.values())


def bank(content: dict[Any, Any], origin: str) -> ConceptModel:
    vectors = np.array([np.ravel(entry[0]) for entry in content.values()], dtype=np.float64)
    intercepts = [np.asarray(entry[3]).item() for entry in content.values()]
    return _signed_distances(content, vectors, intercepts, np.linalg.norm(vectors, axis=1), origin)


def checkpoint(content: dict[str, Any], origin: str) -> ConceptModel:
    if "bottleneck" in content:
        residual = content["residual_classifier"]
        return replace(checkpoint(content["bottleneck"], origin), residual=linear(residual["weight"], residual["bias"]))
    model = _signed_distances(content["names"], content["cavs"], content["intercepts"], content["norms"], origin)
    classes = content.get("idx_to_class")
    return replace(
        model,
        head=linear(content["classifier"]["weight"], content["classifier"]["bias"]),
        class_names=[str(classes[index]) for index in range(len(classes))] if classes else None,
    )
