"""The projection that a labeller would give at this sample size: fitted on its labels, and measured like a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cbm_audit.auditing.case import ACTIVATIONS, SCORES, SURROGATE, UNIFORM_TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import PROBE, Probe, compare_with_probe, labellers_projection_scores
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.auditing.prepare import with_unfitted_scores
from cbm_audit.core.thresholds import best_thresholds, presence
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.intervals import Estimate


@dataclass(frozen=True)
class Projection:
    projection_auroc: Estimate
    projection_average_precision: Estimate
    projection_balanced_accuracy: float  # at the cut that best agrees with the labels
    projection_rival: str | None
    projection_auroc_apart: Estimate
    probe: Probe | None = field(metadata=INTERNAL)


def projection_case(case: Case) -> Case:
    """Return the case with that projection in the place of the model."""
    return with_unfitted_scores(case, case.once(labellers_projection_scores))


def _run(case: Case) -> CheckResult[Projection]:
    own_case, scores, surrogate = (
        case.once(projection_case),
        case.once(labellers_projection_scores),
        case.get(SURROGATE),
    )
    rivals = own_case.result(RIVALS)
    probes: Sequence[Probe | None] = [None] * len(case.concepts)
    if case.result_if_possible(PROBE).rows:
        probes = compare_with_probe(case, own_case.held_out)
    answers = presence(scores, best_thresholds(scores, surrogate.labels))
    accuracies = rates(answers, case.truth.table)["balanced_accuracy"]

    rows = [
        Projection(found.auroc, found.average_precision, accuracy, rival.rival, rival.auroc_apart, probe)
        for found, rival, probe, accuracy in zip(
            own_case.result(MODEL_CONCEPTS).rows, rivals.rows, probes, accuracies, strict=True
        )
    ]
    if case.has(SCORES):  # the model's own rivals are reported instead
        return CheckResult(rows)
    return CheckResult(rows, rivals.summary)


LABEL_PROJECTION = Check("label_projection", (SURROGATE, UNIFORM_TRUTH, ACTIVATIONS), _run)
