"""What a sample drawn by score adds to the report: each score's misses, and a rival that is yet to be tried."""

from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.auditing.case import Case, Check, CheckResult
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS, ScoreMetrics
from cbm_audit.auditing.checks.rivals import rival_pairs
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.auditing.verdicts.outcomes import NOT_VISIBLE, REVIEW_MORE, Verdict
from cbm_audit.report.wording import counted
from cbm_audit.stats.intervals import Estimate
from cbm_audit.stats.ranks import Ranking
from cbm_audit.stats.rivals import stratified_auroc
from cbm_audit.stats.tracking import measured_label_errors

_ERRORS_LEFT = 1 / 3  # a rival is suspected if 1 - AUROC on its answers is at most this share of that on the concept's
_PRECISE = 0.9
_MOST_SHARED = 0.8  # of a concept's images
_TWIN_ROWS = 0.025  # effective rows apart, for each image judged for both. So few would take too many to compare.


@dataclass(frozen=True)
class Answers:
    missed: Estimate
    balanced_accuracy: Estimate
    n_unsure: int
    n_told: int = field(metadata=INTERNAL)
    untried_rival: str | None = field(metadata=INTERNAL)
    may_read_class: bool = field(metadata=INTERNAL)


def _is_tried(case: Case, concept: int, rival: int) -> bool:
    """Whether enough images were judged for both: to compare the two, or to see that they hardly ever differ."""
    truth, rules = case.held_out.truth, case.rules
    own, other = truth.labels[:, concept], np.nan_to_num(truth.labels[:, rival], nan=-1).astype(int)
    weights = truth.weights[:, concept] * truth.weights[:, rival]
    stratified = stratified_auroc(case.held_out.scores[:, concept], own, other, truth.groups, weights)
    if stratified.effective_rows >= rules.min_rows_apart or stratified.auroc.low > rules.chance_agreement:
        return True
    is_shared = other[~np.isnan(own)] >= 0
    return is_shared.mean() >= _MOST_SHARED and stratified.effective_rows < _TWIN_ROWS * is_shared.sum()


def _untried_rival(case: Case, concept: int, found: ScoreMetrics, candidates: np.ndarray) -> str | None:
    """The concept whose answers this score ranks best, if it ranks them much better than its own.

    Only a score with false alarms among its top images is suspected: it may read something broader.
    """
    has_flat_top = found.auroc_at_the_top.value < case.rules.good_auroc_apart
    has_false_alarms = has_flat_top or found.average_precision.value < _PRECISE
    if not (found.auroc.value >= case.rules.good_auroc and has_false_alarms and len(candidates)):
        return None
    truth, scores = case.held_out.truth, case.held_out.scores[:, concept]
    labels = truth.labels[:, candidates].T
    weights = truth.weights[:, candidates].T * ~np.isnan(labels + scores)
    areas = np.nan_to_num(Ranking(np.nan_to_num(scores)).auroc(labels == 1, weights), nan=0.5)
    areas = np.maximum(areas, 1 - areas)
    rival = int(candidates[areas.argmax()])
    if 1 - areas.max() > _ERRORS_LEFT * (1 - found.auroc.value) or _is_tried(case, concept, rival):
        return None
    return case.concepts[rival]


def _may_read_class(case: Case, concept: int) -> bool:
    """It varies within a class, on too few answers for a comparison, and the score doesn't follow it on those."""
    truth, rules = case.held_out.truth, case.rules
    scores, classes = case.held_out.scores[:, concept], case.samples.codes[truth.rows]
    stratified = stratified_auroc(scores, truth.labels[:, concept], classes, truth.groups, truth.weights[:, concept])
    return stratified.effective_rows < rules.min_per_side and stratified.auroc.value < rules.good_auroc


def _sentences(case: Case, rows: list[Answers]) -> list[str]:
    images, concepts = sum(row.n_told + row.n_unsure for row in rows), sum(row.n_told > 0 for row in rows)
    said = [
        f"The true labels are {images:,} answers of a review, about {counted(concepts, 'concept')}, each weighted by "
        "its chance of being asked. One concept is tried as another's rival only on the images that were asked about "
        "for both."
    ]
    if not case.truth.raters:
        return [*said, "No question was asked twice, so the intervals don't allow for slips."]
    measured, is_judged = measured_label_errors(case.truth), case.truth.counts > 0
    if rate := measured.rates[is_judged].mean():
        said.append(f"About {rate:.0%} of the answers to repeated questions were slips. The intervals allow for that.")
    if unsafe := (is_judged & ~measured.are_random).sum():
        said.append(
            f"For {counted(unsafe, 'concept')} the slips may fall on the images that the score finds hard, "
            "so the lower limits rest on the first answers, and are lowered further."
        )
    return said


def _run(case: Case) -> CheckResult[Answers]:
    if case.truth.is_uniform:
        return CheckResult()
    tracked, labels = case.result(MODEL_CONCEPTS).rows, case.held_out.truth.labels
    rarer_side = np.minimum((labels == 1).sum(axis=0), (labels == 0).sum(axis=0))
    may_be_rival = rival_pairs(case.concepts) & (rarer_side >= case.rules.min_per_side) & case.truth.is_visible
    rows = [
        Answers(
            found.missed,
            found.balanced_accuracy,
            found.n_unsure,
            found.n_model_truth,
            _untried_rival(case, concept, found, np.flatnonzero(may_be_rival[concept])),
            found.auroc.value >= case.rules.good_auroc and _may_read_class(case, concept),
        )
        for concept, found in enumerate(tracked)
    ]
    return CheckResult(rows, {"n_answers": sum(row.n_told + row.n_unsure for row in rows)}, _sentences(case, rows))


def _amend(verdict: Verdict, row: Answers) -> Verdict:
    if row.n_unsure and not row.n_told and verdict.grade == "not measurable" and verdict != NOT_VISIBLE:
        reason = f'All {row.n_unsure} answers of its review were "can\'t tell".'
        step = "Ask someone who can judge it, or drop it if it can't be seen in these images."
        return replace(verdict, reason=reason, next_step=step, action=None)
    if verdict.grade == "faithful" and row.untried_rival:
        reason = (
            f"{verdict.reason} But it follows '{row.untried_rival}' more closely, and too few images were judged "
            "for both to say which of them it reads."
        )
        step = "Go on with the review. If it asks no more, judge both concepts on images in which they differ."
        return Verdict("at risk", "few_labels", reason, step)
    if verdict.grade == "faithful" and row.may_read_class:
        reason = f"{verdict.reason} But it may read the class: too few answers differ within a class to tell."
        return Verdict("at risk", "few_labels", reason, REVIEW_MORE)
    return verdict


ANSWERS = Check("answers", (), _run, _amend)
