"""How often a labeller's yes or no is wrong."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.intervals import Estimate, estimates_in


@dataclass(frozen=True)
class LabelRates:
    error: Estimate
    miss_rate: Estimate
    false_alarm_rate: Estimate
    balanced_accuracy: Estimate = field(metadata=INTERNAL)


def _run(case: Case) -> CheckResult[LabelRates]:
    surrogate = case.get(SURROGATE)
    table = rates(surrogate.labels, case.truth.table, case.clusters)
    columns = [estimates_in(table, name) for name in ("error", "miss_rate", "false_alarm_rate", "balanced_accuracy")]
    rows = list(map(LabelRates, *columns))
    if np.isnan(surrogate.thresholds).any():
        return CheckResult(rows, lacking="needs thresholds, since the surrogate holds scores; they are judged by AUROC")
    return CheckResult(rows)


LABEL_RATES = Check("label_rates", (SURROGATE, UNIFORM_TRUTH), _run)
