"""How unfaithful a concept is, times how much the head leans on it."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.reliance import RELIANCE


@dataclass(frozen=True)
class Harm:
    harm: float


def _run(case: Case) -> CheckResult[Harm]:
    pairs = zip(case.result(MODEL_CONCEPTS).rows, case.result(RELIANCE).rows, strict=True)
    return CheckResult([Harm(np.clip(2 * (1 - tracking.auroc.value), 0, 1) * use.reliance) for tracking, use in pairs])


HARM = Check("harm", (SCORES, TRUTH), _run)
