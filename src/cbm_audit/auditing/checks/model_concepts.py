"""The first question: does the score track the name, with precision counted? On held-out rows."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import MODEL, TRUTH_OR_REVIEW, Case, Check, Found
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.core.groups import count_groups
from cbm_audit.core.seeds import generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.agreement import auroc_with_interval, sides
from cbm_audit.stats.intervals import Estimate, estimates
from cbm_audit.stats.precision import auroc_at_the_top, average_precision, precision
from cbm_audit.stats.stratified import Sample, weighted_measures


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


@dataclass(frozen=True)
class ReviewedTracking(Tracking):
    missed: Estimate
    balanced_accuracy: Estimate
    n_unsure: int


def reviewed_tracking(scores: np.ndarray, sample: Sample | None, threshold: float) -> ReviewedTracking:
    """From a review's answers for some rows of the (N,) scores."""
    if sample is None:
        return ReviewedTracking(0, 0, Estimate(), Estimate(), Estimate(), np.nan, 0, 0, Estimate(), Estimate(), 0)
    found = weighted_measures(scores[sample.rows], sample, threshold, generator("review intervals"))
    present, absent = int(sample.present.sum()), int((~sample.present).sum())
    return ReviewedTracking(
        n_model_truth=present + absent,
        n_model_positives=present,
        auroc=found.auroc,
        average_precision=found.average_precision,
        precision=found.precision,
        auroc_at_the_top=np.nan,
        positive_units=present,
        negative_units=absent,
        missed=found.missed,
        balanced_accuracy=found.balanced_accuracy,
        n_unsure=sample.unsure,
    )


def _from_review(evidence: Evidence) -> Found[Tracking]:
    rows = list(map(reviewed_tracking, evidence.scores.T, evidence.held_out_review, evidence.thresholds))
    answers, concepts = sum(row.n_model_truth + row.n_unsure for row in rows), sum(r.n_model_truth > 0 for r in rows)
    sentence = (
        f"The true labels are {answers:,} answers of a review, about {concepts} concepts, each weighted by its chance "
        "of being asked. A review asks about other images for each concept, so no concept was tried as another's rival."
    )
    return Found(rows, {"n_answers": answers}, [sentence])


def _run(case: Case) -> Found[Tracking]:
    if case.evidence.review:
        return _from_review(case.evidence)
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


MODEL_CONCEPTS = Check("model_concepts", (MODEL, TRUTH_OR_REVIEW), _run)
