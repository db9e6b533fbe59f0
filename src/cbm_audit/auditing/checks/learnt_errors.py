"""Whether a model has learnt its labeller's errors: where the truth is the same, does its score follow the labeller?"""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import SCORES, SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.arrays import padded
from cbm_audit.stats.intervals import Estimate
from cbm_audit.stats.rivals import stratified_auroc


@dataclass(frozen=True)
class LearntErrors:
    follows_labeller: Estimate = field(metadata=INTERNAL)  # AUROC for the labeller's label, stratified by the truth


def _run(case: Case) -> CheckResult[LearntErrors]:
    """Every labelled row counts: the question is what the model learnt, and on its training rows that shows best."""
    truth, surrogate = case.truth.with_groups(case.samples.groups), case.get(SURROGATE)
    scores = padded(case.get(SCORES).values[truth.rows], len(case.concepts))
    labels, strata = surrogate.labels[truth.rows], np.nan_to_num(truth.labels, nan=-1).astype(int)
    columns = zip(scores.T, labels.T, strata.T, strict=True)
    return CheckResult([LearntErrors(stratified_auroc(*column, truth.groups).auroc) for column in columns])


LEARNT_ERRORS = Check("learnt_errors", (SCORES, SURROGATE, UNIFORM_TRUTH), _run)
