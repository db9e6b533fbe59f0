"""The model's yes or no, at its threshold, against the truth."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import MODEL, TRUTH, Case, Check, Found, Skipped
from cbm_audit.core.thresholds import presence
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.intervals import Estimate, estimates_in


@dataclass(frozen=True)
class AtThreshold:
    accuracy: float
    balanced_accuracy: Estimate


def _run(case: Case) -> Found[AtThreshold]:
    evidence = case.evidence
    if np.isnan(evidence.thresholds).all():
        raise Skipped("needs thresholds, since this model defines none; AUROC needs none")
    scores, truth, units = evidence.held_out
    table = rates(presence(scores, evidence.thresholds), truth, units)
    rows = list(map(AtThreshold, 1 - table["error"], estimates_in(table, "balanced_accuracy")))
    if not (rule := evidence.threshold_rule):
        return Found(rows)
    return Found(rows, {"model_threshold_rule": rule}, [f"Model thresholds: {rule}."])


CONCEPT_ACCURACY = Check("concept_accuracy", (MODEL, TRUTH), _run)
