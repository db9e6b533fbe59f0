"""Which rules judge a concept: those for a model, or those for a labeller."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbm_audit.auditing.case import MODEL, SCORES, SURROGATE, Case, Check
from cbm_audit.auditing.checks.auxiliary_accuracy import AUXILIARY_ACCURACY
from cbm_audit.auditing.checks.confusions import CONFUSIONS, Confused
from cbm_audit.auditing.checks.divergence import DIVERGENCE
from cbm_audit.auditing.checks.divergence_by_concept import DIVERGENCE_BY_CONCEPT
from cbm_audit.auditing.checks.follows_class import FOLLOWS_CLASS
from cbm_audit.auditing.checks.label_agreement import LABEL_AGREEMENT
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION
from cbm_audit.auditing.checks.learnt_errors import LEARNT_ERRORS
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import PROBE, learning_curve
from cbm_audit.auditing.checks.remedies import REMEDIES, Remedy
from cbm_audit.auditing.checks.rivals import RIVALS, Rival
from cbm_audit.auditing.checks.surrogate_errors import SURROGATE_ERRORS
from cbm_audit.auditing.verdicts.facts import LabelFacts, ScoreFacts, ShiftFacts
from cbm_audit.auditing.verdicts.of_labels import judge_labels
from cbm_audit.auditing.verdicts.of_scores import judge_score
from cbm_audit.auditing.verdicts.outcomes import MORE_CLASSES, NOT_VISIBLE, REVIEW_IT, Verdict, label_more, sentences
from cbm_audit.evidence.held_out import class_level_weight_of
from cbm_audit.report.wording import NO_LABELS
from cbm_audit.stats.intervals import Estimate

_WANT_LABELS = ("few_labels", "projection", "threshold", "shift")
_FIRST_SHEET = 200


def _is_repaired(case: Case) -> bool:
    return case.has(MODEL) and case.get(MODEL).is_repaired


def _follows_class(case: Case, concept: int) -> bool:
    row = case.row(FOLLOWS_CLASS, concept)
    return bool(row and row.follows_class and not _is_repaired(case))


def _label_facts(case: Case, concept: int) -> LabelFacts | None:
    """None for a repaired model too: it no longer rests on the labeller."""
    found = case.row(LABEL_AGREEMENT, concept)
    if found is None or found.n_label_truth == 0 or _is_repaired(case):
        return None
    return LabelFacts(
        name=case.evidence.concepts[concept],
        rules=case.rules,
        found=found,
        link=case.row(SURROGATE_ERRORS, concept),
        confused=case.row(CONFUSIONS, concept) or Confused(),
        follows_class=_follows_class(case, concept),
        projection=case.row(LABEL_PROJECTION, concept),
    )


def _labels_are_class_level(case: Case) -> bool:
    return class_level_weight_of(case.evidence) == 1


def _shift_facts(case: Case, concept: int) -> ShiftFacts | None:
    if (along := case.row(DIVERGENCE_BY_CONCEPT, concept)) is None:
        return None
    sets_differ = case.result(DIVERGENCE).summary["divergence"]["low"] > 0
    return ShiftFacts(case.rules, sets_differ, along, case.row(AUXILIARY_ACCURACY, concept))


def _from_trials(case: Case, concept: int) -> dict[str, Any]:
    remedy = case.row(REMEDIES, concept) or Remedy()
    return {
        "refit_gain": remedy.remedy_gain.value if remedy.is_refit else 0,
        "new_threshold_helps": remedy.remedy == "threshold",
        "doubling_gain": lambda: case.once(learning_curve)[concept],
    }


def _model_facts(case: Case, concept: int, labels: LabelFacts | None, shift: ShiftFacts | None) -> ScoreFacts | None:
    tracking = case.row(MODEL_CONCEPTS, concept)
    if tracking is None or tracking.n_model_truth == 0:
        return None
    learnt = case.row(LEARNT_ERRORS, concept)
    return ScoreFacts(
        subject="Its score",
        rules=case.rules,
        tracking=tracking,
        rival=case.row(RIVALS, concept) or Rival(),
        probe=case.row(PROBE, concept),
        labels=labels,
        shift=shift,
        follows_labeller=learnt.follows_labeller if learnt else Estimate(),
        **_from_trials(case, concept),
    )


def _why_unmeasured(case: Case, concept: int) -> Verdict:
    is_scored = not np.isnan(case.evidence.scores.values[:, concept : concept + 1]).all()
    if not case.truth.counts[concept]:
        return Verdict("not measurable", "few_labels", NO_LABELS, REVIEW_IT if is_scored else "")
    if is_scored:
        reason = "None of its true labels is for a row that the model can be judged on."
        return Verdict("not measurable", "few_labels", reason)
    if case.has(SURROGATE) and not case.truth.is_uniform:
        reason = "A review's images are drawn by a model's score, so they can't judge a labeller."
        return Verdict("not measurable", "few_labels", reason, "Label a random sample, with `cbm-audit sheet`.")
    reason = "No row has both a true label and a score or label to compare."
    return Verdict("not measurable", "few_labels", reason, "Give a model's score or a labeller's labels for it.")


def _without_direct_measurement(
    case: Case, concept: int, model: ScoreFacts | None, labels: LabelFacts | None
) -> Verdict:
    if labels and not labels.too_few:
        verdict = judge_labels(labels, **_from_trials(case, concept))
        if not case.has(SCORES):
            return verdict
        reason = f"{verdict.reason} The model's own score couldn't be measured on enough rows."
        if verdict.grade == "faithful":
            return Verdict("not measurable", "few_labels", reason)
        return replace(verdict, reason=reason)
    verdict = judge_score(model) if model else judge_labels(labels) if labels else _why_unmeasured(case, concept)
    if _follows_class(case, concept):
        return Verdict("at risk", "reads_class", f"The labels follow the class and not the image. {verdict.reason}")
    return verdict


def _by_the_rules(case: Case, concept: int) -> Verdict:
    """A direct measurement of the model decides. Only without one do its labels and shift set the verdict."""
    if not case.truth.is_visible[concept]:
        return NOT_VISIBLE
    labels, shift = _label_facts(case, concept), _shift_facts(case, concept)
    model = _model_facts(case, concept, labels, shift)
    if model and not model.too_few:
        verdict = judge_score(model)
        needs_classes = verdict.cause in ("few_labels", "undetermined") and case.once(_labels_are_class_level)
        return replace(verdict, next_step=MORE_CLASSES, action=None) if needs_classes else verdict
    verdict = _without_direct_measurement(case, concept, model, labels)
    if shift and shift.is_large and verdict.grade != "unfaithful":
        return Verdict("at risk", "shift", sentences(verdict.reason, shift.stated))
    return verdict


def judge(case: Case, concept: int, checks: Sequence[Check[Any]]) -> Verdict:
    """By the rules, and then as each of the checks amends it, in their order."""
    verdict = _by_the_rules(case, concept)
    if verdict.cause in _WANT_LABELS and not verdict.next_step:
        verdict = replace(verdict, action=label_more(max(_FIRST_SHEET, int(np.round(case.truth.counts.max(), -2)))))
    for check in checks:
        if check.amend and (row := case.row(check, concept)) is not None:
            verdict = check.amend(verdict, row)
    return verdict
