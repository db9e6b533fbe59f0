"""The model's yes or no, at its threshold, against the truth."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, CheckResult, Skipped
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.core.thresholds import presence
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.intervals import Estimate


@dataclass(frozen=True)
class AtThreshold:
    accuracy: float
    balanced_accuracy: Estimate


def _run(case: Case) -> CheckResult[AtThreshold]:
    judged = case.held_out
    if np.isnan(judged.thresholds).all():
        raise Skipped("needs thresholds, since this model defines none; AUROC needs none")
    table = rates(presence(judged.scores, judged.thresholds), judged.truth.labels, weights=judged.truth.weights)
    balanced = [row.balanced_accuracy for row in case.result(MODEL_CONCEPTS).rows]
    rows = list(map(AtThreshold, 1 - table["error"], balanced))
    if not (rule := case.get(SCORES).threshold_rule):
        return CheckResult(rows)
    return CheckResult(rows, {"model_threshold_rule": rule}, [f"Model thresholds: {rule}."])


CONCEPT_ACCURACY = Check("concept_accuracy", (SCORES, TRUTH), _run)
