"""Class accuracy of h*, the head that takes each concept at its name."""

import numpy as np

from cbm_audit.auditing.case import CLASSES, MODEL, Case, Check, Found, Need
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats import classes

CLASS_TABLE = Need("class_concepts", lambda evidence: not np.isnan(evidence.class_table).all())


def oracle_of(evidence: Evidence) -> Linear:
    scores = evidence.complete_scores
    count = scores.shape[1]
    return classes.oracle_head(evidence.class_table[:, :count], evidence.thresholds[:count], scores)


def oracle_accuracy(evidence: Evidence) -> float:
    test = evidence.is_test & ~np.isnan(evidence.model_scores).all(axis=1)
    return classes.accuracy(oracle_of(evidence)(evidence.complete_scores[test]), evidence.codes[test])


def _run(case: Case) -> Found[None]:
    found = oracle_accuracy(case.evidence)
    sentence = f"Class accuracy is {found:.3f} with the oracle head, which takes each concept at its name."
    return Found(summary={"acc_oracle": found}, sentences=[] if np.isnan(found) else [sentence])


ORACLE_HEAD = Check("oracle_head", (MODEL, CLASSES, CLASS_TABLE), _run)
