"""One decision of a model: what each concept contributed, and whether that concept can be trusted."""

import numpy as np

from cbm_audit.auditing.check_lists import FOR_A_REVIEW
from cbm_audit.auditing.run import audit_evidence
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import id_key
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.report.explanation_page import Contribution, Explanation
from cbm_audit.solvers.elastic_net import predict


def _lead(values: np.ndarray, predicted: int) -> np.ndarray:
    """The predicted class's entry along the first axis, less what most classes have: that changes no decision."""
    if len(values) == 1:  # a binary task's single logit
        return values[0] if predicted == 1 else -values[0]
    return values[predicted] - np.median(values, axis=0)


def _state(score: float, usual: float, threshold: float) -> str:
    if np.isnan(threshold):
        return "stronger than usual" if score > usual else "weaker than usual"
    return "present" if score > threshold else "absent"


def explain_row(evidence: Evidence, image: str, seed: int) -> Explanation:
    """A concept contributes its weight for the predicted class, times its score's distance from its mean."""
    model, ids, origin = evidence.model, evidence.samples.ids, evidence.samples.activations.origin
    if model is None:
        raise InputError("An explanation needs a model. Give one.")
    if model.head is None:
        raise InputError(f"{model.origin} has no head, so it makes no decision. Fit or repair it with classes.")
    if id_key(image) not in ids:
        raise InputError(f"{origin} has no image {image!r}. {choices(image, ids, 3)}")
    if len(evidence.samples) < 20:
        raise InputError(f"{origin} has {len(ids)} rows. Give at least 20, to show what scores are usual.")
    row, scores = ids.index(id_key(image)), evidence.scores.values
    predicted = int(predict(model.logits(evidence.samples.read(np.array([row]))))[0])
    usual = scores.mean(axis=0)
    pulls, bypass = _lead(model.head.weights, predicted) * (scores[row] - usual), 0.0
    if model.residual:
        around = map_rows(model.residual, evidence.samples.activations.values)
        bypass = abs(float(_lead(around[row] - around.mean(axis=0), predicted)))
    total = np.abs(pulls).sum() + bypass

    report = audit_evidence(evidence, VerdictRules(), seed, FOR_A_REVIEW)
    verdicts = report.concepts
    contributions = [
        Contribution(
            concept=evidence.concepts[k],
            state=_state(scores[row, k], usual[k], evidence.scores.thresholds[k]),
            share=float(abs(pulls[k]) / total),
            supports=bool(pulls[k] > 0),
            verdict=verdicts["verdict"][k],
            reason=verdicts["reason"][k],
        )
        for k in np.argsort(-np.abs(pulls), kind="stable")[: np.count_nonzero(pulls)].tolist()
    ]
    names = model.class_names or []
    return Explanation(
        image=ids[row],
        predicted=names[predicted] if predicted < len(names) else f"class {predicted}",
        true_class=evidence.samples.class_names[evidence.samples.codes[row]]
        if evidence.samples.codes[row] >= 0
        else None,
        contributions=contributions,
        bypass=float(bypass / total) if bypass else 0.0,
        warnings=report.warnings if evidence.truth.counts.any() else [],
    )
