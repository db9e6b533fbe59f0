"""Surrogate labels against the truth."""

import numpy as np

from cbm_audit.auditing.checks import Findings
from cbm_audit.auditing.thresholds import Cuts
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import is_binary
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.evidence.gather import Evidence
from cbm_audit.metrics.agreement import auroc_with_interval, rates, sides, with_interval
from cbm_audit.metrics.confusions import class_dependence, find_confusions
from cbm_audit.metrics.surrogate import measure_errors


def labels_as_used(evidence: Evidence, cuts: Cuts | None, findings: Findings) -> np.ndarray | None:
    """The surrogate, thresholded if a rule was given. Binary columns stay as they are."""
    scores = evidence.surrogate
    if scores is None or (binary := is_binary(scores)).all():
        return scores
    if cuts is None:
        findings.skipped["label_rates"] = "needs thresholds, since the surrogate holds scores; they are judged by AUROC"
        return scores
    findings.summary["label_threshold_rule"] = str(cuts)
    thresholds = np.where(binary, 0.5, cuts.thresholds(scores, evidence))
    return np.where(np.isnan(thresholds), scores, presence(scores, thresholds))


def check_labels(
    evidence: Evidence, labels: np.ndarray | None, rules: VerdictRules, seed: int, findings: Findings
) -> None:
    truth = evidence.truth
    if not findings.lacks("follows_class", surrogate=labels, classes=evidence.codes):
        assert labels is not None and evidence.codes is not None
        findings.add(class_dependence(labels, np.full_like(labels, np.nan) if truth is None else truth, evidence.codes))
    if findings.lacks("surrogate_errors", surrogate=labels, truth=truth):
        return
    assert labels is not None and truth is not None and evidence.surrogate is not None
    binary, (present, absent) = is_binary(labels), sides(labels, truth)
    errors = measure_errors(evidence.activations.values, labels, truth, evidence.concepts, seed, rules.alpha).table
    table = rates(np.where(binary, labels, np.nan), truth)
    balanced = [table.pop(f"balanced_accuracy{end}") for end in ("", "_low", "_high")]
    ranked = auroc_with_interval(labels, truth)
    judged = np.where(present | absent, labels, np.nan)
    findings.add(
        {
            "n_label_truth": errors["n_truth"],
            "n_label_positives": present.sum(axis=0),
            **with_interval("agreement", tuple(np.where(binary, b, r) for b, r in zip(balanced, ranked, strict=True))),
            "labels_constant": np.fmax.reduce(judged, axis=0) == np.fmin.reduce(judged, axis=0),
        }
    )
    findings.add(table)
    findings.add(errors[["rho_signed", "rho_absolute", "rho_conditional", "p_value", "systematic", "effect"]])
    if not is_binary(evidence.surrogate).all():
        findings.add({"surrogate_auroc": auroc_with_interval(evidence.surrogate, truth)[0]})
    _name_confusions(evidence, labels, truth, rules, seed, findings)


def _name_confusions(
    evidence: Evidence, labels: np.ndarray, truth: np.ndarray, rules: VerdictRules, seed: int, findings: Findings
) -> None:
    rows = ~np.isnan(labels + truth).all(axis=1)
    codes = (np.full(len(truth), -1) if evidence.codes is None else evidence.codes)[rows, None]
    classes = np.where(codes < 0, np.float32("nan"), codes == np.arange(len(evidence.class_names)))
    names = [("concept", name) for name in evidence.concepts] + [("class", name) for name in evidence.class_names]
    found = find_confusions(labels[rows], truth[rows], classes, seed, rules.alpha)
    findings.add(
        {
            "confused_with": [names[c.candidate][1] if c else None for c in found],
            "confusion_kind": [names[c.candidate][0] if c else None for c in found],
            "confusion_where": [("absent", "present")[c.truth] if c else None for c in found],
            "confusion_effect": [c.effect if c else np.nan for c in found],
            "confusion_p_value": [c.p_value if c else np.nan for c in found],
        }
    )
