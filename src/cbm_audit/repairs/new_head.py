"""The head of a repaired model."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.errors import InputError
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel, row_marks
from cbm_audit.solvers.elastic_net import fit_elastic_net, predict

_MARKED_ROWS = 5000


def with_new_head(mended: ConceptModel, evidence: Evidence, seed: int) -> ConceptModel:
    """Fitted on the training rows' classes. Without classes it imitates the old model's head, if that has one."""
    codes, names, old = evidence.codes, evidence.class_names, evidence.model
    if not names and old and old.head:
        codes = predict(old.logits(evidence.activations))
        names = old.class_names or [str(output) for output in range(max(len(old.head.bias), 2))]
    rows = np.flatnonzero(evidence.is_train & (codes >= 0))
    if len(set(codes[rows])) < 2:
        if evidence.class_names:
            raise InputError("classes: the training rows hold fewer than two classes. Give more, or leave classes out.")
        return mended
    head = fit_elastic_net(mended.concept_scores(evidence.activations)[rows], codes[rows], len(names))
    marked = evidence.rows(at_most(rows, _MARKED_ROWS, generator("head rows", seed)))
    return replace(mended.with_head(head, names), head_rows=frozenset(row_marks(marked)))
