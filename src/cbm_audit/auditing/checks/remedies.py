"""Which remedy to advise for each concept that falls short: the best of those tried, if its gain is shown."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cbm_audit.auditing.case import SCORES, TRUTH, Case, Check, CheckResult
from cbm_audit.auditing.checks.label_projection import LABEL_PROJECTION, projection_case
from cbm_audit.auditing.checks.model_concepts import MODEL_CONCEPTS
from cbm_audit.auditing.checks.probe import PROBE
from cbm_audit.auditing.checks.rivals import RIVALS, TOP_SCORES
from cbm_audit.auditing.columns import INTERNAL
from cbm_audit.auditing.trials import Trial, Trials
from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.core.parallel import parallel_map
from cbm_audit.data.verdict import Action
from cbm_audit.stats.intervals import Estimate

_MOST_BALANCED = 30  # concepts; each needs fits of its own
_NEW_LABELS = 2  # a repaired model is refitted only with this many times the labels that it had


@dataclass(frozen=True)
class Remedy:
    remedy: str = ""  # empty unless its gain is shown
    remedy_gain: Estimate = field(default_factory=Estimate)  # of the best that was tried
    remedy_measure: str | None = None
    action: Action | None = field(default=None, metadata=INTERNAL)
    tried: tuple[str, ...] = field(default=(), metadata=INTERNAL)
    auroc_lost: float = field(default=0, metadata=INTERNAL)

    @property
    def is_refit(self) -> bool:
        return self.remedy not in ("", "threshold")


def _refit_is_new(case: Case, uses_all_labels: bool) -> bool:
    """Tell whether a refit would do more than repeat a repair that the model has had."""
    model, samples = case.evidence.model, case.samples
    if model is None or not model.is_repaired or case.evidence.auxiliary:
        return True
    if uses_all_labels:  # the test rows are there to judge the repair
        return False
    had = max(int(record.for_concepts.any(axis=1).sum()) for record in model.fitted if not record.from_labeller)
    return bool((case.truth.is_labelled & (samples.is_train | (not case.truth.is_uniform))).sum() >= _NEW_LABELS * had)


def _failing_measure(score: ScoreFacts) -> str:
    if not score.auroc.value >= score.rules.good_auroc:
        return "auroc"
    return "auroc_apart" if score.loses_to_rival else "average_precision"


def _refit_trials(trials: Trials, concept: int, score: ScoreFacts, may_balance: bool) -> list[Trial]:
    case, rival = trials.case, score.rival.rival
    measure, name = _failing_measure(score), "refit"
    if case.evidence.auxiliary or case.evidence.surrogate:
        name = "new_site" if case.evidence.auxiliary else "labeller"
    strata = trials.strata(concept, rival) if rival and score.loses_to_rival else None
    found = [
        Trial(name, measure, gain, options)
        for gain, options in trials.refit_gains(concept, measure, strata)
        if _refit_is_new(case, bool(options))
    ]
    if may_balance and rival and score.reads_its_rival:
        found.append(trials.balanced(concept, rival, "auroc_apart"))
    elif may_balance and score.is_too_broad and case.has(SCORES):
        found.append(trials.balanced(concept, TOP_SCORES, "average_precision"))
    return found


def _helps(trial: Trial, score: ScoreFacts) -> bool:
    """Tell whether the trial's gain is shown, and doesn't leave the overall AUROC as low as the stratified one was."""
    is_worth_its_cost = (
        not trial.auroc_lost
        or score.auroc.value - trial.auroc_lost
        > np.fmax(score.stratified_auroc.value, 0.5) + score.rules.min_probe_gain
    )
    return trial.gain.low > 0 and trial.gain.value >= score.rules.min_probe_gain and bool(is_worth_its_cost)


def _tried(trials: Trials, facts: list[ScoreFacts], balanced: list[int], concept: int) -> list[Trial]:
    """Return a concept's trials, with intervals that hold for whichever of them is picked."""
    case, score, tried = trials.case, facts[concept], []
    if not score.falls_short:
        return []
    if score.ranks_well and score.threshold_seems_off:
        is_unbalanced = score.balanced_accuracy.value < case.rules.good_balanced_accuracy
        tried.append(trials.threshold(concept, "balanced_accuracy" if is_unbalanced else "precision"))
    elif case.result_if_possible(PROBE).rows:
        tried += _refit_trials(trials, concept, score, concept in balanced)
    tried = [trial for trial in tried if not np.isnan(trial.gain.value)]
    return [replace(trial, gain=trial.gain.among(len(tried))) for trial in tried]


def _all_labels_first(tried: list[Trial]) -> list[Trial]:
    return sorted(tried, key=lambda trial: (trial.remedy == "balance", "all_labels" not in trial.options))


def _remedy(tried: list[Trial], score: ScoreFacts) -> Remedy:
    """Pick the best trial that helps. A later one must beat an earlier one by `min_probe_gain`."""
    if not tried:
        return Remedy()
    names, helpful = (
        tuple(dict.fromkeys(trial.remedy for trial in tried)),
        [each for each in tried if _helps(each, score)],
    )
    if not helpful:
        closest = max(tried, key=lambda trial: trial.gain.value)
        return Remedy("", closest.gain, closest.measure, None, names, closest.auroc_lost)
    highest = max(trial.gain.value for trial in helpful)
    best = next(trial for trial in helpful if trial.gain.value >= highest - score.rules.min_probe_gain)
    return Remedy(best.remedy, best.gain, best.measure, Action("repair", best.options), names, best.auroc_lost)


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
    # A gain is claimed for more images of these classes, so classes aren't the units here, whatever their labels.
    trials = Trials(case, replace(subject.held_out, truth=subject.held_out.truth.with_groups(case.samples.groups)))
    has_probe = bool(case.result_if_possible(PROBE).rows)
    if has_probe and any(score.falls_short for score in facts):
        trials.share_work(balancing=bool(balanced))
    tried = parallel_map(partial(_tried, trials, facts, balanced), range(len(facts)))
    rows = list(map(_remedy, tried, facts))
    if any(row.is_refit and row.action and row.action.options == {"all_labels": True} for row in rows):
        # One command should serve all concepts, so the refit on training labels alone gives way where it can.
        rows = [_remedy(_all_labels_first(own), score) for own, score in zip(tried, facts, strict=True)]
    notes = []
    if has_probe and len(confounded) > len(balanced):
        notes.append(
            f"A balanced refit was tried for {len(balanced)} of the {len(confounded)} concepts that might need "
            "one: those with the highest AUROC."
        )
    return CheckResult(rows, sentences=notes)


REMEDIES = Check("remedies", (), _run)
