"""Which remedy to advise for each concept that falls short: the best of those tried, if its gain is shown."""

from dataclasses import dataclass, field, replace

import numpy as np

from cbm_audit.auditing.case import ACTIVATIONS, SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION, projection_case
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.rivals import RIVALS
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.auditing.trials import Aim, Trial, Trials, training_labels
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.core.parallel import parallel_map
from cbm_audit.remedies.refitter import TOP_SCORES, Fix, Refitter, labels_to_fit
from cbm_audit.stats.intervals import Estimate

_MOST_BALANCED = 30  # concepts; each needs fits of its own


@dataclass(frozen=True)
class Remedy:
    remedy: str = ""  # empty unless its gain is shown
    remedy_gain: Estimate = field(default_factory=Estimate)  # of the best that was tried
    remedy_measure: str | None = None
    trial: Trial | None = field(default=None, metadata=INTERNAL)  # of the remedy
    refit_seems_better: bool = field(default=False, metadata=INTERNAL)  # though its gain isn't shown
    lacks_training_labels: bool = field(default=False, metadata=INTERNAL)
    tried: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    auroc_lost: float = field(default=0, metadata=INTERNAL)

    @property
    def is_refit(self) -> bool:
        return self.remedy not in ("", "threshold")


def _refit_is_new(case: Case) -> bool:
    """Whether a refit would do more than repeat the model's repair. That would only undo a balanced refit."""
    model = case.evidence.model
    if model is None or not model.is_repaired or case.is_fitted is None:
        return True
    return bool(2 * case.is_fitted[(rows := labels_to_fit(case.evidence).rows)].sum() <= len(rows))


def _attempts(case: Case, score: ScoreFacts, may_balance: bool) -> list[tuple[Fix, Aim]]:
    """List the fixes that could bring a score nearer to a pass, each with the measure that it falls short in."""
    rival = score.rival.rival or ""
    if not score.falls_short:
        return []
    if score.ranks_well and score.threshold_seems_off:
        is_unbalanced = score.balanced_accuracy.value < case.rules.good_balanced_accuracy
        return [(Fix("threshold"), Aim("balanced_accuracy" if is_unbalanced else "precision"))]
    if not case.has(ACTIVATIONS):
        return []
    aim = Aim("auroc_apart", rival) if score.loses_to_rival else Aim("average_precision")
    aim = aim if score.auroc.value >= case.rules.good_auroc else Aim("auroc")
    attempts = [(Fix(), aim)] if case.once(_refit_is_new) else []
    if may_balance and rival and score.reads_its_rival:
        attempts.append((Fix("balance", rival), Aim("auroc_apart", rival)))
    elif may_balance and score.is_too_broad and case.has(SCORES):
        attempts.append((Fix("balance", TOP_SCORES), Aim("average_precision")))
    return attempts


def _name(fix: Fix, case: Case) -> str:
    if fix.kind != "refit":
        return fix.kind
    return "new_site" if case.evidence.auxiliary else "labeller" if case.evidence.surrogate else "refit"


def _helps(trial: Trial, score: ScoreFacts) -> bool:
    """Tell whether the trial's gain is shown, and doesn't leave the overall AUROC as low as the stratified one was."""
    is_worth_its_cost = (
        not trial.auroc_lost
        or score.auroc.value - trial.auroc_lost
        > np.fmax(score.stratified_auroc.value, 0.5) + score.rules.min_probe_gain
    )
    return trial.gain.low > 0 and trial.gain.value >= score.rules.min_probe_gain and bool(is_worth_its_cost)


def _remedy(trials: Trials, concept: int, score: ScoreFacts, attempts: list[tuple[Fix, Aim]]) -> Remedy:
    """Pick the best trial that helps, by an interval that holds for any. A later one must win by `min_probe_gain`."""
    tried = [trial for each in attempts if not np.isnan((trial := trials.run(concept, *each)).gain.value)]
    if not tried:
        return Remedy()
    tried = [replace(trial, gain=trial.gain.among(len(tried)).within(-1, 1)) for trial in tried]
    names = tuple(_name(trial.fix, trials.case) for trial in tried)
    if not (helpful := [trial for trial in tried if _helps(trial, score)]):
        closest = max(tried, key=lambda trial: trial.gain.value)
        found = Remedy("", closest.gain, closest.aim.measure, tried=names, auroc_lost=closest.auroc_lost)
        return replace(found, refit_seems_better=tried[0].fix == Fix() and tried[0].gain.value > 0)
    highest = max(trial.gain.value for trial in helpful)
    best = next(trial for trial in helpful if trial.gain.value >= highest - score.rules.min_probe_gain)
    return Remedy(names[tried.index(best)], best.gain, best.aim.measure, best, tried=names, auroc_lost=best.auroc_lost)


def _run(case: Case) -> CheckResult[Remedy]:
    if not case.has(TRUTH) or not (case.has(SCORES) or case.result_if_possible(LABEL_PROJECTION).rows):
        return CheckResult()
    subject = case if case.has(SCORES) else case.once(projection_case)
    pairs = zip(subject.result(MODEL_CONCEPTS).rows, subject.result(RIVALS).rows, strict=True)
    facts = [ScoreFacts(case.rules, metrics, rival) for metrics, rival in pairs]
    confounded = [
        k for k, score in enumerate(facts) if not score.too_few and (score.reads_its_rival or score.is_too_broad)
    ]
    balanced = sorted(confounded, key=lambda k: (-facts[k].auroc.value, case.concepts[k]))[:_MOST_BALANCED]
    attempts = [_attempts(case, score, concept in balanced) for concept, score in enumerate(facts)]
    if not any(attempts) or (truth := training_labels(case)) is None:
        return CheckResult([Remedy(lacks_training_labels=bool(own)) for own in attempts])
    trials = Trials(case, Refitter.of(case.evidence, truth, case.seed, case.classes))
    trials.share_work({fix.kind for own in attempts for fix, _ in own})
    rows = parallel_map(lambda k: _remedy(trials, k, facts[k], attempts[k]), range(len(facts)))
    notes = []
    if case.has(ACTIVATIONS) and len(confounded) > len(balanced):
        notes.append(
            f"A balanced refit was tried for {len(balanced)} of the {len(confounded)} concepts that might need "
            "one: those with the highest AUROC."
        )
    return CheckResult(rows, sentences=notes)


REMEDIES = Check("remedies", (), _run)
