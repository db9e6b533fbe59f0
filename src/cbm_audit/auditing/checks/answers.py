"""What a sample drawn by score adds to the report: each score's misses, and a rival that is yet to be tried."""

from dataclasses import dataclass, field

import numpy as np

from cbm_audit.auditing.case import Case, Check, CheckResult
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS, ScoreMetrics
from cbm_audit.auditing.checks.rivals import RIVALS, holds, rival_pairs
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.report.wording import counted
from cbm_audit.stats.intervals import Estimate
from cbm_audit.stats.ranks import Ranking
from cbm_audit.stats.rivals import stratified_auroc
from cbm_audit.stats.tracking import measured_label_errors

_MOST_SHARED, _ENOUGH_SHARED = 0.8, 48  # of a concept's images: a share, or a number
_HARDLY_ANY = 0.025  # effective rows that differ, for each answer. So few would take too many answers to compare.


@dataclass(frozen=True)
class Answers:
    missed: Estimate
    balanced_accuracy: Estimate
    n_unsure: int
    n_told: int = field(metadata=INTERNAL)
    untried_rivals: tuple[str, ...] = field(metadata=INTERNAL)
    differs_within_class: bool = field(metadata=INTERNAL)  # often enough for more answers to compare


def _is_tried(case: Case, concept: int, rival: int) -> bool:
    """Tell whether enough images were judged for both: to compare the two, or to see that they hardly ever differ."""
    truth, rules = case.held_out.truth, case.rules
    own, other = truth.labels[:, concept], np.nan_to_num(truth.labels[:, rival], nan=-1).astype(int)
    weights = truth.weights[:, concept] * truth.weights[:, rival]
    stratified = stratified_auroc(case.held_out.scores[:, concept], own, other, truth.groups, weights)
    if stratified.effective_rows >= rules.min_rows_apart or holds(stratified, rules):
        return True
    is_shared = other[~np.isnan(own)] >= 0
    has_enough = is_shared.mean() >= _MOST_SHARED or is_shared.sum() >= _ENOUGH_SHARED
    return has_enough and stratified.effective_rows < _HARDLY_ANY * is_shared.sum()


def _may_differ_within_class(case: Case, concept: int) -> bool:
    truth = case.held_out.truth
    scores, classes = case.held_out.scores[:, concept], case.classes[truth.rows]
    rows = stratified_auroc(scores, truth.labels[:, concept], classes).effective_rows
    return rows >= _HARDLY_ANY * truth.counts[concept] and not case.classes_are_predicted


def _untried_rivals(case: Case, concept: int, found: ScoreMetrics, candidates: np.ndarray) -> tuple[str, ...]:
    """Name the concepts that this score may read instead, and that weren't judged on enough of its images to tell."""
    if not (found.auroc.value >= case.rules.good_auroc and len(candidates)):
        return ()
    truth, scores = case.held_out.truth, case.held_out.scores[:, concept]
    labels = truth.labels[:, candidates].T
    weights = truth.weights[:, candidates].T * ~np.isnan(labels + scores)
    areas = np.nan_to_num(Ranking(np.nan_to_num(scores)).auroc(labels == 1, weights), nan=0.5)
    areas = np.maximum(areas, 1 - areas)
    closest_first = candidates[np.argsort(-areas, kind="stable")][: (areas >= case.rules.good_auroc).sum()]
    row = case.result(RIVALS).rows[concept]
    suspects = dict.fromkeys([*(case.concepts[rival] for rival in closest_first), *row.twins])
    return tuple(
        name
        for name in suspects
        if name != row.complement_of and not _is_tried(case, concept, case.concepts.index(name))
    )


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
            _untried_rivals(case, concept, found, np.flatnonzero(may_be_rival[concept])),
            found.auroc.value >= case.rules.good_auroc and _may_differ_within_class(case, concept),
        )
        for concept, found in enumerate(tracked)
    ]
    return CheckResult(rows, {"n_answers": sum(row.n_told + row.n_unsure for row in rows)}, _sentences(case, rows))


ANSWERS = Check("answers", (), _run)
