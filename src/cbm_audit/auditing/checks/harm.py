"""How unfaithful a concept is, times how much the head leans on it."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, Found
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.reliance import RELIANCE


@dataclass(frozen=True)
class Harm:
    harm: float


def _run(case: Case) -> Found[Harm]:
    pairs = zip(case.found(MODEL_CONCEPTS).rows, case.found(RELIANCE).rows, strict=True)
    return Found([Harm(np.clip(2 * (1 - tracking.auroc.value), 0, 1) * use.reliance) for tracking, use in pairs])


HARM = Check("harm", (SCORES, TRUTH), _run)
