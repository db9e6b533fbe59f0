"""From what the checks found to a verdict for each concept. docs/verdicts.md states the rules."""

from dataclasses import replace

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.checks.auxiliary_accuracy import AUXILIARY_ACCURACY
from cbm_audit.auditing.checks.concept_accuracy import CONCEPT_ACCURACY
from cbm_audit.auditing.checks.confusions import CONFUSIONS, Confused
from cbm_audit.auditing.checks.divergence import DIVERGENCE
from cbm_audit.auditing.checks.divergence_by_concept import DIVERGENCE_BY_CONCEPT
from cbm_audit.auditing.checks.follows_class import FOLLOWS_CLASS
from cbm_audit.auditing.checks.label_agreement import LABEL_AGREEMENT
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import PROBE
from cbm_audit.auditing.checks.rivals import RIVALS, Rival
from cbm_audit.auditing.checks.surrogate_errors import SURROGATE_ERRORS
from cbm_audit.auditing.verdicts.facts import LabelFacts, ScoreFacts, ShiftFacts
from cbm_audit.auditing.verdicts.of_labels import judge_labels
from cbm_audit.auditing.verdicts.of_scores import judge_score
from cbm_audit.auditing.verdicts.outcomes import MORE_CLASSES, NOT_VISIBLE, REVIEW_IT, Verdict, sentences
from cbm_audit.report.wording import NO_LABELS


def _follows_class(case: Case, concept: int) -> bool:
    row = case.row(FOLLOWS_CLASS, concept)
    return bool(row and row.follows_class and not case.evidence.is_repaired)


def _label_facts(case: Case, concept: int) -> LabelFacts | None:
    """None for a repaired model too: it no longer rests on the labeller."""
    found = case.row(LABEL_AGREEMENT, concept)
    if found is None or found.n_label_truth == 0 or case.evidence.is_repaired:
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


def _shift_facts(case: Case, concept: int) -> ShiftFacts | None:
    if (along := case.row(DIVERGENCE_BY_CONCEPT, concept)) is None:
        return None
    sets_differ = case.found(DIVERGENCE).summary["divergence"]["low"] > 0
    return ShiftFacts(case.rules, sets_differ, along, case.row(AUXILIARY_ACCURACY, concept))


def _model_facts(case: Case, concept: int, labels: LabelFacts | None, shift: ShiftFacts | None) -> ScoreFacts | None:
    tracking = case.row(MODEL_CONCEPTS, concept)
    if tracking is None or tracking.n_model_truth == 0:
        return None
    return ScoreFacts(
        subject="Its score",
        rules=case.rules,
        tracking=tracking,
        rival=case.row(RIVALS, concept) or Rival(),
        probe=case.row(PROBE, concept),
        at_threshold=case.row(CONCEPT_ACCURACY, concept),
        labels=labels,
        shift=shift,
    )


def _why_unmeasured(case: Case, concept: int) -> Verdict:
    evidence = case.evidence
    if not evidence.n_truth[concept]:
        next_step = REVIEW_IT if evidence.is_scored[concept] else ""
        return Verdict("not measurable", "few_labels", NO_LABELS, next_step)
    if evidence.is_scored[concept]:
        reason = "None of its true labels is for a row that the model can be judged on."
        return Verdict("not measurable", "few_labels", reason)
    reason = "No row has both a true label and a score or label to compare."
    return Verdict("not measurable", "few_labels", reason, "Give a model's score or a labeller's labels for it.")


def _without_direct_measurement(
    case: Case, concept: int, model: ScoreFacts | None, labels: LabelFacts | None
) -> Verdict:
    if labels and not labels.too_few:
        verdict = judge_labels(labels)
        if not case.evidence.is_scored.any():
            return verdict
        reason = f"{verdict.reason} The model's own score couldn't be measured on enough rows."
        if verdict.grade == "faithful":
            return Verdict("not measurable", "few_labels", reason)
        return replace(verdict, reason=reason)
    verdict = judge_score(model) if model else judge_labels(labels) if labels else _why_unmeasured(case, concept)
    if _follows_class(case, concept):
        return Verdict("at risk", "reads_class", f"The labels follow the class and not the image. {verdict.reason}")
    return verdict


def judge(case: Case, concept: int) -> Verdict:
    """A direct measurement of the model decides. Only without one do its labels and shift set the verdict."""
    if case.evidence.review and (sample := case.evidence.review[concept]) and not sample.is_visible:
        return NOT_VISIBLE
    labels, shift = _label_facts(case, concept), _shift_facts(case, concept)
    model = _model_facts(case, concept, labels, shift)
    if model and not model.too_few:
        verdict = judge_score(model)
        needs_classes = verdict.cause == "few_labels" and case.evidence.truth_is_class_level
        return replace(verdict, next_step=MORE_CLASSES) if needs_classes else verdict
    verdict = _without_direct_measurement(case, concept, model, labels)
    if shift and shift.is_large and verdict.grade != "unfaithful":
        return Verdict("at risk", "shift", sentences(verdict.reason, shift.stated))
    return verdict
