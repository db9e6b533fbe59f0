"""The model's concepts on the set that they were learnt on, to set beside the task's."""

from dataclasses import dataclass, replace

import numpy as np

from cbm_audit.auditing.case import AUXILIARY, MODEL, SCORES, Case, Check, CheckResult, Need, Skipped
from cbm_audit.core.thresholds import presence
from cbm_audit.core.verdict_rules import VerdictRules
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import held_out
from cbm_audit.evidence.overlap import cross_validated_scores, fitted_rows
from cbm_audit.evidence.views import scores_of
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.stats.agreement import auroc_with_interval, rates
from cbm_audit.stats.intervals import Estimate, estimates


def _labels(case: Case) -> LabelSample | None:
    source = case.evidence.auxiliary
    return source.truth if source and len(source.truth) else None


LABELS = Need("auxiliary_labels", _labels)


@dataclass(frozen=True)
class OnAuxiliary:
    auroc_auxiliary: Estimate
    balanced_accuracy_auxiliary: float


def on_auxiliary(model: ConceptModel, source: Evidence, thresholds: np.ndarray) -> list[OnAuxiliary]:
    """Measure the model on a set's test rows. A row that it was fitted on counts only by its out-of-fold score."""
    scores, samples = scores_of(model, source), source.samples
    values = np.where(fitted_rows(model, samples)[0], cross_validated_scores(model, samples), scores.values)
    seen = replace(source, scores=replace(scores, values=values, thresholds=thresholds))
    judged = held_out(seen, samples.groups)
    ranked = estimates(
        auroc_with_interval(judged.scores, judged.truth.labels, judged.truth.groups, judged.truth.weights)
    )
    at_threshold = rates(presence(judged.scores, judged.thresholds), judged.truth.labels)
    return list(map(OnAuxiliary, ranked, at_threshold["balanced_accuracy"]))


def is_worse_than(here: Estimate, there: Estimate, rules: VerdictRules) -> bool:
    """Whether an AUROC that was good on the auxiliary set is clearly lower on the task."""
    return there.value >= rules.good_auroc and there.low > here.high


def _run(case: Case) -> CheckResult[OnAuxiliary]:
    rows = on_auxiliary(case.get(MODEL), case.get(AUXILIARY), case.get(SCORES).thresholds)
    if all(np.isnan(row.auroc_auxiliary.value) for row in rows):
        raise Skipped("needs labelled auxiliary rows that the model wasn't fitted on")
    return CheckResult(rows)


AUXILIARY_ACCURACY = Check("auxiliary_accuracy", (MODEL, AUXILIARY, LABELS), _run)
