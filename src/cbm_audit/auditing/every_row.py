"""What an audit learns from every row, also where it holds only some: each score's range, and the head's answers."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.core.parallel import map_blocks
from cbm_audit.data.given import Activations
from cbm_audit.evidence.evidence import Evidence, Whole
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.solvers.linear import Linear


@dataclass(frozen=True)
class Sweep:
    lowest: np.ndarray  # (K,) of the model's concepts
    highest: np.ndarray
    outputs: np.ndarray | None = None  # the own head's answer for each test row


def _range_of(scores: np.ndarray) -> Sweep:
    return Sweep(np.fmin.reduce(scores, axis=0), np.fmax.reduce(scores, axis=0))


def _of_activations(model: ConceptModel, block: np.ndarray, is_test: np.ndarray) -> Sweep:
    scores = model.concept_scores(Activations(block))
    if model.head is None:
        return _range_of(scores)
    logits = model.head(scores[is_test]) + (model.residual(block[is_test]) if model.residual else 0)
    return replace(_range_of(scores), outputs=predict(logits))


def _in_float32(model: ConceptModel) -> ConceptModel:
    """Which halves the time of the pass."""

    def rounded(layer: Linear) -> Linear:
        return Linear(layer.weights.astype(np.float32), layer.bias.astype(np.float32))

    head, residual = (layer and rounded(layer) for layer in (model.head, model.residual))
    return replace(model, layers=tuple(map(rounded, model.layers)), head=head, residual=residual)


def _streamed(evidence: Evidence, whole: Whole) -> Sweep:
    if evidence.model:
        of_block = partial(_of_activations, _in_float32(evidence.model))
        parts = map_blocks(of_block, whole.evidence.activations.values, whole.evidence.is_test)
    else:
        parts = map_blocks(_range_of, whole.scores)
    outputs = [part.outputs for part in parts if part.outputs is not None]
    count = evidence.model_scores.shape[1]
    return Sweep(
        np.fmin.reduce([part.lowest for part in parts])[:count],
        np.fmax.reduce([part.highest for part in parts])[:count],
        np.concatenate(outputs) if outputs else None,
    )


def sweep(case: Case) -> Sweep:
    evidence = case.evidence
    return _streamed(evidence, evidence.whole) if evidence.whole else _range_of(evidence.complete_scores)
