"""Whether a labeller's labels follow the class and not the image."""

from dataclasses import dataclass

from cbm_audit.auditing.case import CLASSES, SURROGATE, Case, Check, CheckResult
from cbm_audit.core.arrays import unknown
from cbm_audit.stats.confusions import class_dependence


@dataclass(frozen=True)
class ClassDependence:
    class_share_labels: float
    class_share_truth: float
    within_class_correlation: float
    follows_class: bool | None


def _run(case: Case) -> CheckResult[ClassDependence]:
    truth = case.truth.table if case.truth.is_uniform else unknown(*case.truth.table.shape)
    table = class_dependence(case.get(SURROGATE).as_used, truth, case.get(CLASSES))
    return CheckResult([ClassDependence(**row) for row in table.to_dict("records")])


FOLLOWS_CLASS = Check("follows_class", (SURROGATE, CLASSES), _run)
