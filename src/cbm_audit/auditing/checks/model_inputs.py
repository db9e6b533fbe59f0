"""Whether the model's results on these rows can be taken at face value."""

import numpy as np

from cbm_audit.auditing.case import SCORES, Case, Check, CheckResult
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.concept_model import ConceptModel

_UNCHECKED = "The model has no record of its training rows, so their overlap with these couldn't be checked."


def _scale_warning(evidence: Evidence, model: ConceptModel) -> str | None:
    features_are_known = model.space and evidence.samples.activations.space
    if not model.scores_are_standardised or features_are_known or len(evidence.samples) < 30:
        return None
    scores = evidence.scores.values
    offset, spread = np.median(np.abs(scores.mean(axis=0))), np.median(scores.std(axis=0))
    if offset <= 0.5 and 0.6 < spread < 1.6:
        return None
    return (
        f"The model's scores don't match the mean and spread that it stored: they are typically {offset:.2g} off, with "
        f"a spread of {spread:.2g} instead of 1. Are these activations from another backbone or dataset?"
        + (f" It was trained on {model.backbone}." if model.backbone else "")
    )


def _run(case: Case) -> CheckResult[None]:
    evidence, model, warnings = case.evidence, case.evidence.model, []
    said = []
    if not (model and model.records_every_fit):
        if not case.samples.has_split:
            warnings.append(
                "No split was given, so the model may have been trained on these rows, and its scores may flatter it."
            )
        if model and case.samples.has_split and not model.predates_records:
            said.append(f"{_UNCHECKED} The split was taken at its word.")
        elif model:
            warnings.append(_UNCHECKED)
    if case.samples.has_split and not case.samples.is_test.any():
        warnings.append("No test row is left that the model wasn't fitted on, so its concepts can't be measured.")
    if model and model.residual:
        warnings.append("This hybrid model's logits also have a path that bypasses the concepts.")
    if model and (warning := _scale_warning(evidence, model)):
        warnings.append(warning)
    return CheckResult(sentences=said, warnings=warnings)


MODEL_INPUTS = Check("model_inputs", (SCORES,), _run)
