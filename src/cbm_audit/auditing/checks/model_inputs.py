"""Whether the model's results on these rows can be taken at face value."""

import numpy as np

from cbm_audit.auditing.case import MODEL, Case, Check, Found
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel


def _scale_warning(evidence: Evidence, model: ConceptModel) -> str | None:
    features_are_known = model.space and evidence.activations.space
    if not model.scores_are_standardised or features_are_known or len(evidence) < 30:
        return None
    scores = evidence.model_scores
    offset, spread = np.median(np.abs(scores.mean(axis=0))), np.median(scores.std(axis=0))
    if offset <= 0.5 and 0.6 < spread < 1.6:
        return None
    return (
        f"The model's scores don't match the mean and spread that it stored: they are typically {offset:.2g} off, with "
        f"a spread of {spread:.2g} instead of 1. Are these activations from another backbone or dataset?"
        + (f" It was trained on {model.backbone}." if model.backbone else "")
    )


def _run(case: Case) -> Found[None]:
    evidence, model, warnings = case.evidence, case.evidence.model, []
    knows_its_rows = evidence.cross_validated or (model and model.fitted_rows)
    if not evidence.has_split and not knows_its_rows:
        warnings.append(
            "No split was given, so the model may have been trained on these rows, and its scores may flatter it."
        )
    if evidence.has_split and not evidence.is_test.any():
        warnings.append("The split leaves no test row, so the model's concepts can't be measured.")
    if model and model.residual:
        warnings.append("This hybrid model's logits also have a path that bypasses the concepts.")
    if model and (warning := _scale_warning(evidence, model)):
        warnings.append(warning)
    return Found(warnings=warnings)


MODEL_INPUTS = Check("model_inputs", (MODEL,), _run)
