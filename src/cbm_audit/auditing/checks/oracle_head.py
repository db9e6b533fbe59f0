"""Class accuracy of h*, the head that takes each concept at its name."""

import numpy as np

from cbm_audit.auditing.case import CLASSES, SCORES, Case, Check, CheckResult, Need
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats import classes

CLASS_TABLE = Need("class_concepts", lambda case: case.evidence.class_table if has_class_table(case.evidence) else None)


def has_class_table(evidence: Evidence) -> bool:
    return not np.isnan(evidence.class_table).all()


def oracle_of(evidence: Evidence) -> Linear:
    scores = evidence.scores
    return classes.oracle_head(evidence.class_table[:, : len(scores.names)], scores.thresholds, scores.complete)


def oracle_accuracy(evidence: Evidence) -> float:
    test = evidence.samples.is_test & evidence.scores.is_known
    return classes.accuracy(oracle_of(evidence)(evidence.scores.complete[test]), evidence.samples.codes[test])


def _run(case: Case) -> CheckResult[None]:
    found = oracle_accuracy(case.evidence)
    sentence = f"Class accuracy is {found:.3f} with the oracle head, which takes each concept at its name."
    return CheckResult(summary={"acc_oracle": found}, sentences=[] if np.isnan(found) else [sentence])


ORACLE_HEAD = Check("oracle_head", (SCORES, CLASSES, CLASS_TABLE), _run)
