"""One decision of a model: what each concept contributed, and whether that concept can be trusted."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from cbm_audit.auditing.check_lists import QUICK_CHECKS
from cbm_audit.auditing.prepare import prepare
from cbm_audit.auditing.result import model_digest, subject_of
from cbm_audit.auditing.run import report_on
from cbm_audit.core.errors import InputError, choices
from cbm_audit.core.names import id_key
from cbm_audit.core.parallel import map_rows
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.models.given_head import GivenHead
from cbm_audit.report.explanation_page import Candidate, Contribution, Explanation
from cbm_audit.report.outputs import earlier_audit
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.solvers.linear import Linear

_ROUNDING = 1e-6  # of the logits, below which a change is none
_NO_CLASSES = (
    "Without classes, no concept was tested for reading the class, so these verdicts may be milder than an audit's. "
    "Give --classes, or the folder of your audit as --audit."
)


def _lead(values: np.ndarray, predicted: int) -> np.ndarray:
    """The predicted class's entry along the first axis, less what most classes have: that changes no decision."""
    if len(values) == 1:  # a binary task's single logit
        return values[0] if predicted == 1 else -values[0]
    return values[predicted] - np.median(values, axis=0)


def _state(score: float, threshold: float) -> str | None:
    return None if np.isnan(threshold) else "present" if score > threshold else "absent"


def _candidates(logits: np.ndarray, names: list[str]) -> list[Candidate]:
    """The two likeliest classes by the softmax of (C,) logits. A single logit is that of class 1 against class 0."""
    chances = softmax(logits if len(logits) > 1 else np.array([0, logits[0]]))
    return [
        Candidate(names[code] if code < len(names) else f"class {code}", float(chances[code]))
        for code in np.argsort(-chances, kind="stable")[:2]
    ]


def _saved_audit(folder: Path, evidence: Evidence) -> dict[str, Any]:
    file, content = earlier_audit(folder, "--audit")
    model, own = evidence.model, evidence.scores.names
    names = [row["concept"] for row in content["concepts"][: len(own)]]
    if names != own or (model and content.get("model_digest") not in (None, model_digest(model))):
        raise InputError(f"{file}: is the audit of another model than {subject_of(evidence)}. Give its own audit.")
    if content.get("model_digest") is None:
        content["warnings"].append(f"{file} doesn't record its model's weights, so it was matched by names alone.")
    if "separable" not in content["concepts"][0]:
        content["warnings"].append(f"{file} is from a release in which a pass needed less evidence. Audit again.")
    return content


def _own_audit(evidence: Evidence, seed: int) -> dict[str, Any]:
    content = report_on(prepare(evidence, VerdictRules(), seed), QUICK_CHECKS)._content()
    if not evidence.truth.counts.any():
        content["warnings"] = []
    elif not evidence.samples.class_names:
        content["warnings"].insert(0, _NO_CLASSES)
    return content


def _pulls(head: Linear | GivenHead, scores: np.ndarray, usual: np.ndarray, predicted: int) -> np.ndarray:
    """(K,) how much of the predicted class's lead is lost if each of one row's scores is put back to its mean."""
    put_back = np.where(np.eye(len(scores), dtype=bool), usual, scores).astype(float)
    logits = head(np.vstack([scores, put_back]))
    changes = logits[0] - logits[1:]
    return _lead(np.where(np.abs(changes) > _ROUNDING * np.abs(logits).max(), changes, 0).T, predicted)


def explain_row(evidence: Evidence, image: str, seed: int, audit: Path | None = None) -> Explanation:
    """For a linear head, a concept contributes its weight for the predicted class, times its score less its mean.

    The verdicts are those in the folder `audit`, or without one those that `check` gives on the same evidence.
    """
    model, ids, origin = evidence.model, evidence.samples.ids, evidence.samples.activations.origin
    if (head := evidence.head or (model.head if model else None)) is None:
        fix = "Fit or repair it with classes." if model else "Give it with --head."
        raise InputError(f"{subject_of(evidence)} has no head, so it makes no decision. {fix}")
    if id_key(image) not in ids:
        raise InputError(f"{origin} has no image {image!r}. {choices(image, ids, 3)}")
    if len(evidence.samples) < 20:
        raise InputError(f"{origin} has {len(ids)} rows. Give at least 20, to show what scores are usual.")
    row, scores = ids.index(id_key(image)), evidence.scores.complete
    own = model if evidence.head is None else None
    logits = own.logits(evidence.samples.read(np.array([row]))) if own else head(scores[[row]])
    predicted, usual = int(predict(logits)[0]), scores.mean(axis=0)
    pulls, bypass = _pulls(head, scores[row], usual, predicted), 0.0
    if own and own.residual:
        around = map_rows(own.residual, evidence.samples.activations.values)
        bypass = abs(float(_lead(around[row] - around.mean(axis=0), predicted)))
    total = np.abs(pulls).sum() + bypass

    judged = _saved_audit(audit, evidence) if audit else _own_audit(evidence, seed)
    verdicts, labels, code = judged["concepts"], evidence.truth.table[row], evidence.samples.codes[row]
    contributions = [
        Contribution(
            concept=evidence.concepts[k],
            state=_state(scores[row, k], evidence.scores.thresholds[k]),
            is_raised=bool(scores[row, k] > usual[k]),
            share=float(abs(pulls[k]) / total),
            supports=bool(pulls[k] > 0),
            verdict=verdicts[k]["verdict"],
            reason=verdicts[k]["reason"],
            label={1: "present", 0: "absent"}.get(labels[k]),
            mirrors_class=verdicts[k].get("mirrors_class"),
        )
        for k in np.argsort(-np.abs(pulls), kind="stable")[: np.count_nonzero(pulls)].tolist()
    ]
    named = evidence.head or model
    first, second = _candidates(logits[0], (named and named.class_names) or [])
    return Explanation(
        image=ids[row],
        model=subject_of(evidence),
        decision=first,
        runner_up=second,
        true_class=evidence.samples.class_names[code] if code >= 0 else None,
        contributions=contributions,
        bypass=float(bypass / total) if bypass else 0.0,
        audit=str(audit) if audit else None,
        warnings=judged["warnings"],
    )
