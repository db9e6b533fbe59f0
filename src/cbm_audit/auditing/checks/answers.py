"""What a sample that was drawn by score adds to the report: how much of the concept each score misses."""

from dataclasses import dataclass

from cbm_audit.auditing.case import Case, Check, Found
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.stats.intervals import Estimate


@dataclass(frozen=True)
class Answers:
    missed: Estimate
    balanced_accuracy: Estimate
    n_unsure: int


def _run(case: Case) -> Found[Answers]:
    if case.truth.is_uniform:
        return Found()
    rows = case.found(MODEL_CONCEPTS).rows
    answers, concepts = sum(row.n_model_truth + row.n_unsure for row in rows), sum(r.n_model_truth > 0 for r in rows)
    sentence = (
        f"The true labels are {answers:,} answers of a review, about {concepts} concepts, each weighted by its chance "
        "of being asked. One concept is tried as another's rival only on the images that were asked about for both."
    )
    columns = [Answers(row.missed, row.balanced_accuracy, row.n_unsure) for row in rows]
    return Found(columns, {"n_answers": answers}, [sentence])


ANSWERS = Check("answers", (), _run)
