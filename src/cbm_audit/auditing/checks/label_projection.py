"""The projection that a labeller would give at this sample size: fitted on its labels, and measured like a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, SURROGATE, TRUTH, Case, Check, Found
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS, Tracking
from cbm_audit.auditing.checks.probe import PROBE, Probe, compare_with_probe, labellers_projection_scores, probe_scores
from cbm_audit.auditing.checks.rivals import RIVALS, Rival
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.thresholds import best_thresholds, presence
from cbm_audit.evidence.evidence import unknown
from cbm_audit.stats.agreement import rates
from cbm_audit.stats.intervals import Estimate


@dataclass(frozen=True)
class Projection:
    projection_auroc: Estimate
    projection_average_precision: Estimate
    projection_balanced_accuracy: float  # at the cut that best agrees with the labels
    projection_rival: str | None
    projection_auroc_apart: Estimate
    tracking: Tracking = field(metadata=INTERNAL)
    rival: Rival = field(metadata=INTERNAL)
    probe: Probe | None = field(metadata=INTERNAL)


def _run(case: Case) -> Found[Projection]:
    evidence, surrogate = case.evidence, case.evidence.labeller()
    scores = labellers_projection_scores(case)
    everything = np.ones(len(evidence), dtype=bool)
    as_a_model = replace(evidence, model=None, scores=scores, thresholds=unknown(scores.shape[1]), is_test=everything)
    own_case = Case(as_a_model, case.rules, case.seed)
    rivals = own_case.found(RIVALS)
    probes: Sequence[Probe | None] = [None] * len(evidence.concepts)
    if case.found_if_possible(PROBE).rows:
        probes = compare_with_probe(as_a_model, case.once(probe_scores))
    answers = presence(scores, best_thresholds(scores, surrogate.labels))
    accuracies = rates(answers, evidence.truth)["balanced_accuracy"]

    rows = [
        Projection(found.auroc, found.average_precision, accuracy, rival.rival, rival.auroc_apart, found, rival, probe)
        for found, rival, probe, accuracy in zip(
            own_case.found(MODEL_CONCEPTS).rows, rivals.rows, probes, accuracies, strict=True
        )
    ]
    if evidence.is_scored.any():  # the model's own rivals are reported instead
        return Found(rows)
    return Found(rows, rivals.summary, rivals.sentences)


LABEL_PROJECTION = Check("label_projection", (SURROGATE, TRUTH, ACTIVATIONS), _run)
