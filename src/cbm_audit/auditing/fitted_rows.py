"""What a repaired model was fitted on can't also judge it: it would pass on pure noise."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.groups import with_their_groups
from cbm_audit.core.parallel import map_rows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.methods.concept_model import row_marks


def _marks(block: np.ndarray) -> np.ndarray:
    return np.array(row_marks(block), dtype=str)


def without_fitted_rows(evidence: Evidence) -> Evidence:
    """Those rows and their groups stop being test rows. A head that saw test rows is set aside, to be fitted anew."""
    model = evidence.model
    if model is None or not model.fitted_rows:
        return evidence
    marks, notes = map_rows(_marks, evidence.activations.values), list(evidence.notes)
    is_fitted = with_their_groups(evidence.groups, np.isin(marks, list(model.fitted_rows)))
    if seen := (evidence.is_judged & is_fitted).sum():
        notes.append(
            f"The model was fitted on the true labels of {seen} of these rows or their groups, so it is judged on the "
            f"other {evidence.is_judged.sum() - seen}. For more, label a new sheet: `cbm-audit sheet --model` leaves "
            "these out."
        )
    trained_the_head = is_fitted | with_their_groups(evidence.groups, np.isin(marks, list(model.head_rows)))
    if model.head and (trained_the_head & evidence.is_test).any() and (evidence.codes >= 0).any():
        notes.append("The model's head was fitted on these rows, so class accuracy is that of a head fitted here.")
        model = replace(model, head=None, class_names=None)
    if evidence.surrogate:
        notes.append("This model was repaired, so the surrogate's faults don't count against it.")
    return replace(evidence, model=model, is_test=evidence.is_test & ~is_fitted, notes=tuple(notes))
