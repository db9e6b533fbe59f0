"""How well a labeller agrees with the truth: balanced accuracy, or AUROC for scores that have no threshold."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.label_rates import LABEL_RATES
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.arrays import all_binary, known_mean
from cbm_audit.stats.agreement import auroc_with_interval, sides
from cbm_audit.stats.intervals import Estimate, estimates

_BAD_MEAN = 0.65


@dataclass(frozen=True)
class Agreement:
    n_label_truth: int
    n_label_positives: int
    agreement: Estimate
    labels_constant: bool
    surrogate_auroc: float
    is_binary: bool = field(metadata=INTERNAL)


def _in_words(rows: list[Agreement]) -> list[str]:
    mean = known_mean(np.array([row.agreement.value for row in rows]))
    if np.isnan(mean):
        return []
    bad = " That is little better than chance: this labeller labels these images badly." if mean < _BAD_MEAN else ""
    return [f"The labels' mean agreement with the truth is {mean:.2f}, where chance is 0.5.{bad}"]


def _run(case: Case) -> CheckResult[Agreement]:
    surrogate, truth, units = case.get(SURROGATE), case.truth.table, case.clusters
    present, absent = sides(surrogate.as_used, truth)
    judged = np.where(present | absent, surrogate.as_used, np.nan)
    has_threshold = ~np.isnan(surrogate.thresholds)
    ranked = estimates(auroc_with_interval(surrogate.scores, truth, units))
    balanced = [row.balanced_accuracy for row in case.result(LABEL_RATES).rows]
    columns = (
        (present | absent).sum(axis=0),
        present.sum(axis=0),
        [balanced[concept] if is_cut else ranked[concept] for concept, is_cut in enumerate(has_threshold)],
        np.fmax.reduce(judged, axis=0) == np.fmin.reduce(judged, axis=0),
        np.where(all_binary(surrogate.scores), np.nan, [estimate.value for estimate in ranked]),
        has_threshold,
    )
    rows = [Agreement(*values) for values in zip(*columns, strict=True)]
    if (rule := surrogate.threshold_rule) in ("binary", "none"):
        return CheckResult(rows, sentences=_in_words(rows))
    return CheckResult(rows, {"label_threshold_rule": rule}, [*_in_words(rows), f"Label thresholds: {rule}."])


LABEL_AGREEMENT = Check("label_agreement", (SURROGATE, UNIFORM_TRUTH), _run)
