"""A concept's verdict, with its cause and its next step. The requirements alone make the grade."""

from dataclasses import replace

import numpy as np

from cbm_audit.auditing.case import Case
from cbm_audit.auditing.checks.label_noise import Noise
from cbm_audit.auditing.checks.learnt_errors import LEARNT_ERRORS
from cbm_audit.auditing.checks.probe import PROBE, learning_curve
from cbm_audit.auditing.checks.remedies import REMEDIES, Remedy
from cbm_audit.auditing.verdicts.assessment import Assessment, assess, label_facts, shift_facts
from cbm_audit.auditing.verdicts.causes import diagnose
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.data.verdict import Action, Cause, Reason, Step, Verdict, advise, because, deciding
from cbm_audit.stats.intervals import Estimate

_WANT_TRAINING_LABELS = ("projection", "threshold", "shift")
_READS_RIVAL = ("reads_class", "reads_concept")
_REPAIRABLE = (*_WANT_TRAINING_LABELS, *_READS_RIVAL, "labels", "too_broad")
_NEVER_FROM_NOISE = ("reads_elsewhere", "inseparable", "inverted", "shift")
_FIRST_SHEET = 200


def _with_diagnostics(case: Case, concept: int, found: Assessment, score: ScoreFacts, remedy: Remedy) -> ScoreFacts:
    score = replace(
        score,
        refit_gain=remedy.remedy_gain.value if remedy.is_refit else 0,
        new_threshold_helps=remedy.remedy == "threshold",
        doubling_gain=lambda: case.once(learning_curve)[concept],
    )
    if found.labels:
        projection = found.labels.projection
        return replace(score, labels=found.labels, probe=projection.probe if projection else None)
    learnt = case.row(LEARNT_ERRORS, concept)
    return replace(
        score,
        probe=case.row(PROBE, concept),
        labels=label_facts(case, concept),
        shift=shift_facts(case, concept),
        follows_labeller=learnt.follows_labeller if learnt else Estimate(),
    )


def _blames_noise(cause: Cause, noise: Noise) -> tuple[Reason, Step] | None:
    """Return the reason and the step, if errors in the true labels could be all that is wrong."""
    if cause in _READS_RIVAL:
        exceptions = because("noisy_exceptions", count=noise.errors_apart), advise("judge_exceptions")
        return exceptions if noise.errors_apart else None
    if not noise.could_explain or cause in _NEVER_FROM_NOISE:
        return None
    if noise.suspected_rate:
        step = advise("judge_disagreements", count=noise.disagreements, images=noise.to_judge_again)
        return because("suspected_errors", rate=noise.suspected_rate, ceiling=noise.ceiling), step
    reason = because("noisy_labels", ceiling=noise.ceiling)
    if noise.to_judge_again:
        return reason, advise("noisy_labels", images=noise.to_judge_again)
    return reason, advise("go_on", "another_rater")


def _of_trials(remedy: Remedy) -> list[Reason]:
    if not remedy.tried:
        return []
    outcome, cost = ("remedy_gains", "remedy_costs") if remedy.remedy else ("no_gain", "trial_cost")
    remedies = (remedy.remedy,) if remedy.remedy else remedy.tried
    reasons = [because(outcome, remedies=remedies, measure=remedy.remedy_measure, gain=remedy.remedy_gain)]
    return [*reasons, because(cost, lost=remedy.auroc_lost)] if remedy.auroc_lost else reasons


def _of_review(score: ScoreFacts) -> list[Reason]:
    metrics = score.metrics
    if score.has_many_unsure:
        return [because("many_unsure", count=metrics.n_unsure)]
    if metrics.is_sequential and metrics.precision.low >= score.rules.good_average_precision:
        return [because("precise_but_misses", precision=metrics.precision, missed=metrics.missed)]
    return []


def _remedy_step(case: Case, cause: Cause, remedy: Remedy) -> Step:
    kinds = [f"remedy_{remedy.remedy}"]
    if cause == "inverted":  # a refit would follow labels that are the wrong way round just as well
        kinds.insert(0, "check_coding")
    if not case.samples.has_split and case.truth.is_uniform:
        kinds.append("spends_all_rows")
    is_retuning = remedy.remedy == "threshold" and case.evidence.model is None
    return advise(*kinds, action=Action("check" if is_retuning else "repair"), remedy=remedy.remedy)


def _sheet(case: Case, *, for_repair: bool) -> Action:
    """Ask for about as many labels again, on the training rows or on the test rows."""
    count = (case.truth.is_labelled & (case.samples.is_train if for_repair else case.samples.is_test)).sum()
    return Action("sheet", {"budget": max(_FIRST_SHEET, int(np.round(count, -2))), "for_repair": for_repair})


def _usual_step(case: Case, cause: Cause, score: ScoreFacts | None, remedy: Remedy) -> Step:
    if cause in ("few_labels", "undetermined") and score and not score.too_few and case.class_weight == 1:
        return advise("more_classes")
    if cause == "few_labels" and score and score.metrics.is_sequential:
        return advise("go_on", "too_close")
    to_test, to_train = _sheet(case, for_repair=False), _sheet(case, for_repair=case.samples.has_split)
    if remedy.lacks_training_labels and cause in _REPAIRABLE:
        return advise("label_training_rows", action=to_train) if case.samples.has_split else advise("set_rows_aside")
    if cause == "undetermined" and score and score.probe:
        return advise("label_more", action=to_test)
    if cause == "few_labels":
        return advise(cause, action=to_test)
    return advise(cause, action=to_train if cause in _WANT_TRAINING_LABELS else None)


def _explained(case: Case, concept: int, found: Assessment, tries_remedies: bool) -> tuple[Cause, list[Reason], Step]:
    """Return why a concept doesn't pass, the reasons for saying so, and what to do about it."""
    decides, score, remedy = deciding(found.requirements), found.score, Remedy()
    if decides.step or decides.finding == "unmeasured":
        cause: Cause = decides.cause or "few_labels"
        return cause, [], decides.step or _usual_step(case, cause, score, remedy)
    if tries_remedies:
        remedy = case.row(REMEDIES, concept) or remedy
        score = score and _with_diagnostics(case, concept, found, score, remedy)
    cause, reasons = (decides.cause, []) if decides.cause or score is None else diagnose(score)
    # Noise alone gives no other score a gain.
    if not remedy.remedy and (noisy := _blames_noise(cause, found.noise)):
        return "noisy_labels", [noisy[0]], noisy[1]
    labels = found.labels or (score.labels if score else None)
    reasons += [*(labels.confusion if labels else ()), *(_of_review(score) if score else ()), *_of_trials(remedy)]
    return (
        cause,
        reasons,
        _remedy_step(case, cause, remedy) if remedy.remedy else _usual_step(case, cause, score, remedy),
    )


def judge(case: Case, concept: int, *, tries_remedies: bool = True) -> Verdict:
    """Give a concept its verdict. Without `tries_remedies`, no probe or refit helps to name the cause."""
    found = assess(case, concept)
    stated = dict(found.requirements)
    cause: Cause = ""
    explanation: list[Reason] = []
    step = advise("")
    if deciding(stated).finding != "shown":
        cause, explanation, step = _explained(case, concept, found, tries_remedies)
        step = stated["held_out"].step or step
        if stated["separable"].finding == "shown":
            del stated["separable"]
    reasons = [*(reason for requirement in stated.values() for reason in requirement.reasons), *explanation]
    if concept in case.unfinished:
        reasons = [because("unfinished"), *reasons] if case.unfinished[concept] else reasons
        step = advise("go_on")
    return Verdict(found.requirements, cause, tuple(reasons), step, is_of_projection=found.labels is not None)
