"""How well each score tracks its name on held-out rows, with precision counted."""

from dataclasses import dataclass, field

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.groups import effective_groups
from cbm_audit.evidence.held_out import HeldOut
from cbm_audit.stats.agreement import sides
from cbm_audit.stats.intervals import Estimate, estimates
from cbm_audit.stats.precision import auroc_at_the_top
from cbm_audit.stats.tracking import score_metrics


@dataclass(frozen=True)
class ScoreMetrics:
    n_model_truth: int
    n_model_positives: int
    auroc: Estimate
    average_precision: Estimate
    precision: Estimate
    auroc_at_the_top: Estimate = field(metadata=INTERNAL)
    positive_clusters: int = field(metadata=INTERNAL)  # rows, or the effective number of groups if there are any
    negative_clusters: int = field(metadata=INTERNAL)
    is_clustered: bool = field(default=False, metadata=INTERNAL)
    missed: Estimate = field(default_factory=Estimate, metadata=INTERNAL)
    balanced_accuracy: Estimate = field(default_factory=Estimate, metadata=INTERNAL)  # undefined without a threshold
    n_unsure: int = field(default=0, metadata=INTERNAL)
    is_sequential: bool = field(default=False, metadata=INTERNAL)  # labels were added until the verdict was settled


def _metrics(judged: HeldOut) -> list[ScoreMetrics]:
    scores, truth = judged.scores, judged.truth
    present, absent = sides(scores, truth.labels)
    at_the_top = estimates(auroc_at_the_top(scores, truth.labels, truth.groups, truth.weights))
    return [
        ScoreMetrics(
            n_model_truth=int((present[:, concept] | absent[:, concept]).sum()),
            n_model_positives=int(present[:, concept].sum()),
            auroc=found["auroc"],
            average_precision=found["average_precision"],
            precision=found["precision"],
            auroc_at_the_top=at_the_top[concept],
            positive_clusters=effective_groups(truth.groups, present[:, concept]),
            negative_clusters=effective_groups(truth.groups, absent[:, concept]),
            is_clustered=truth.groups is not None,
            missed=found["recall"].complement(),
            balanced_accuracy=found["balanced_accuracy"],
            n_unsure=int(truth.unsure[concept]),
            is_sequential=not truth.is_uniform,
        )
        for concept, found in enumerate(score_metrics(scores, truth, judged.thresholds))
    ]


def _run(case: Case) -> CheckResult[ScoreMetrics]:
    return CheckResult(_metrics(case.held_out))


MODEL_CONCEPTS = Check("model_concepts", (SCORES, TRUTH), _run)
