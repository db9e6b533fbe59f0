"""The first question: does the score track the name, with precision counted? On held-out rows."""

from dataclasses import dataclass, field

from cbm_audit.auditing.case import MODEL, TRUTH, Case, Check, Found
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.groups import count_groups
from cbm_audit.metrics.agreement import auroc_with_interval, sides
from cbm_audit.metrics.intervals import Estimate, estimates
from cbm_audit.metrics.precision import auroc_at_the_top, average_precision, precision


@dataclass(frozen=True)
class Tracking:
    n_model_truth: int
    n_model_positives: int
    auroc: Estimate
    average_precision: Estimate
    precision: Estimate
    auroc_at_the_top: float = field(metadata=INTERNAL)
    positive_units: int = field(metadata=INTERNAL)  # rows, or groups if there are any
    negative_units: int = field(metadata=INTERNAL)


def _run(case: Case) -> Found[Tracking]:
    scores, truth, units = case.evidence.held_out
    present, absent = sides(scores, truth)
    columns = (
        (present | absent).sum(axis=0),
        present.sum(axis=0),
        estimates(auroc_with_interval(scores, truth, units)),
        estimates(average_precision(scores, truth, units)),
        estimates(precision(scores, truth, case.evidence.thresholds, units)),
        auroc_at_the_top(scores, truth),
        [count_groups(units, rows) for rows in present.T],
        [count_groups(units, rows) for rows in absent.T],
    )
    return Found([Tracking(*values) for values in zip(*columns, strict=True)])


MODEL_CONCEPTS = Check("model_concepts", (MODEL, TRUTH), _run)
