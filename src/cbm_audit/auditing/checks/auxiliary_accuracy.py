"""The model's concepts on the set that they were learnt on, to set beside the task's."""

from dataclasses import dataclass

from cbm_audit.auditing.case import AUXILIARY, TRUTH, Case, Check, Found, Need
from cbm_audit.core.groups import groups_of
from cbm_audit.core.thresholds import presence
from cbm_audit.stats.agreement import auroc_with_interval, rates
from cbm_audit.stats.intervals import Estimate, estimates

WEIGHTS = Need("model", lambda evidence: evidence.model is not None)
LABELS = Need("auxiliary_labels", lambda task: task.auxiliary is not None and TRUTH.is_met(task.auxiliary))


@dataclass(frozen=True)
class OnAuxiliary:
    auroc_auxiliary: Estimate
    balanced_accuracy_auxiliary: float


def _run(case: Case) -> Found[OnAuxiliary]:
    evidence, source = case.evidence, case.evidence.auxiliary_set()
    model, rows = evidence.concept_model(), source.is_judged
    scores, truth = evidence.widen(model.concept_scores(source.activations))[rows], source.truth[rows]
    # Cross-validation rescales the task's scores and thresholds, but not the model.
    thresholds = evidence.widen(model.thresholds) if evidence.cross_validated else evidence.thresholds
    ranked = estimates(auroc_with_interval(scores, truth, groups_of(source.groups, rows)))
    return Found(list(map(OnAuxiliary, ranked, rates(presence(scores, thresholds), truth)["balanced_accuracy"])))


AUXILIARY_ACCURACY = Check("auxiliary_accuracy", (WEIGHTS, AUXILIARY, LABELS), _run)
