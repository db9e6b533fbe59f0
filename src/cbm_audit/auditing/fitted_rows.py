"""What a repaired model was fitted on can't also judge it: it would pass on pure noise."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.groups import with_their_groups
from cbm_audit.core.parallel import map_rows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import row_marks


def _marks(block: np.ndarray) -> np.ndarray:
    return np.array(row_marks(block), dtype=str)


def _rows_marked(evidence: Evidence, marks: np.ndarray, wanted: frozenset[str]) -> np.ndarray:
    return with_their_groups(evidence.groups, np.isin(marks, list(wanted)))


def _labels_judged(evidence: Evidence) -> np.ndarray:
    """(N,) how many true labels of each row can judge the model."""
    counts = np.zeros(len(evidence), dtype=int)
    counts[evidence.is_judged] = (~np.isnan(evidence.held_out[1])).sum(axis=1)
    for sample in filter(None, evidence.held_out_review):
        counts[sample.rows] += 1
    return counts


def without_fitted_rows(evidence: Evidence) -> Evidence:
    """Those rows and their groups stop being held out. A head that saw test rows is set aside, to be fitted anew."""
    model = evidence.model
    if model is None or not model.fitted_rows:
        return evidence
    marks, notes = map_rows(_marks, evidence.activations.values), list(evidence.notes)
    if model.fitted_by_concept:
        is_fitted = np.zeros(evidence.scores.shape, dtype=bool)
        for concept, wanted in enumerate(model.fitted_by_concept):
            is_fitted[:, concept] = _rows_marked(evidence, marks, wanted)
        unseen, trained_the_head = replace(evidence, is_fitted=is_fitted), model.head_rows
    else:
        unseen = replace(evidence, is_test=evidence.is_test & ~_rows_marked(evidence, marks, model.fitted_rows))
        trained_the_head = model.head_rows | model.fitted_rows
    before, after = _labels_judged(evidence), _labels_judged(unseen)
    if seen := (after < before).sum():
        notes.append(
            f"The model was fitted on the true labels of {seen} of these rows or their groups, so it is judged on "
            f"{np.count_nonzero(after)} rows. For more, start a new review, or label a new sheet: `cbm-audit sheet "
            "--model` leaves these out."
        )
    head_saw_test_rows = (_rows_marked(evidence, marks, trained_the_head) & evidence.is_test).any()
    if model.head and head_saw_test_rows and (evidence.codes >= 0).any():
        notes.append("The model's head was fitted on these rows, so class accuracy is that of a head fitted here.")
        model = replace(model, head=None, class_names=None)
    if evidence.surrogate:
        notes.append("This model was repaired, so the surrogate's faults don't count against it.")
    return replace(unseen, model=model, notes=tuple(notes))
