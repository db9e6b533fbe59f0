"""What a concept must show to pass. In each function, the first line that applies decides (docs/verdicts.md)."""

from dataclasses import replace

from cbm_audit.auditing.checks.answers import Answers
from cbm_audit.auditing.checks.label_noise import Noise
from cbm_audit.auditing.checks.new_classes import NewClasses
from cbm_audit.auditing.checks.sites import AtSites
from cbm_audit.auditing.verdicts.facts import LabelFacts, ScoreFacts
from cbm_audit.core.errors import some
from cbm_audit.data.verdict import Reason, Requirement, advise, because

# For each way in which new classes left the class open: why, if that needs saying, and what can settle it.
_IF_CLASS_IS_OPEN: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "no_classes": ((), ("give_classes",)),
    "no_activations": ((), ("give_activations", "hold_out_classes")),
    "falls_short": (("refit_falls_short",), ("inseparable", "try_other_features")),
    "disagrees": (("refit_disagrees",), ("inseparable", "hold_out_classes")),
    "not_linear": (("not_linear",), ("inseparable", "hold_out_classes", "give_model")),
}


def _unless_noise(noise_could_explain: object, *reasons: Reason) -> Requirement:
    """Refute, unless errors in the true labels could be to blame. Noise never gives a pass."""
    return Requirement.of("below" if noise_could_explain else "refuted", *reasons)


def _false_alarms(score: ScoreFacts) -> Reason:
    if score.metrics.n_model_positives == 0:
        return because("never_present", count=score.metrics.n_model_truth)
    return because("false_alarms", average_precision=score.average_precision, auroc=score.auroc.value)


def tracks_name(score: ScoreFacts, noise: Noise) -> Requirement:
    """The score ranks images by the concept, is precise, and has the right threshold if it has one."""
    rules, auroc = score.rules, score.auroc
    if score.too_few:
        return Requirement.of("unmeasured", score.too_few, cause="few_labels")
    if auroc.high < 0.5:
        return Requirement.of("refuted", because("inverted", auroc=auroc))
    if auroc.high < rules.bad_auroc:
        return _unless_noise(noise.could_explain, because("poor", auroc=auroc))
    if score.is_mostly_wrong:
        return _unless_noise(noise.could_explain, _false_alarms(score))
    if score.too_few_clusters and score.could_still_pass and not (score.threshold_is_shown_off or score.is_too_broad):
        return Requirement.of("unmeasured", score.too_few_clusters, cause="few_labels")
    if not auroc.value >= rules.good_auroc:
        return Requirement.of("below", because("loose", auroc=auroc))
    if not score.tracks_well:
        return Requirement.of("below", _false_alarms(score))
    if score.balanced_accuracy.value < rules.good_balanced_accuracy:
        return Requirement.of("below", because("threshold_accuracy", auroc=auroc.value, found=score.balanced_accuracy))
    if score.threshold_seems_off:
        return Requirement.of("below", because("threshold_precision", auroc=auroc.value, found=score.metrics.precision))
    if score.too_few_clusters or not score.is_sure:
        reason = because("seems_to_track", auroc=auroc, average_precision=score.average_precision)
        return Requirement.of("imprecise", reason)
    return Requirement.of("shown", because("tracks", auroc=auroc))


def at_every_site(pooled: Requirement, sites: AtSites, noise: Noise) -> Requirement:
    """A score that tracks its name on all rows together must not fail to at any one site."""
    if pooled.finding == "refuted":
        return pooled
    refuted, below = sites.by_finding.get("refuted", []), sites.by_finding.get("below", [])
    if refuted or (below and pooled.finding != "below"):
        worst, names = [*refuted, *below][0], [each.site for each in (*refuted, *below)]
        reason = because("fails_at_site", site=worst.site, auroc=worst.auroc, precision=worst.average_precision)
        found = _unless_noise(noise.could_explain or not refuted, *pooled.reasons, reason)
        return replace(found, cause="fails_at_site", step=advise("fails_at_site", sites=some(names)))
    if pooled.finding == "shown" and (unknown := sites.by_finding.get("unmeasured")):
        reason = because("unknown_at_sites", sites=some(sorted(each.site for each in unknown)))
        return replace(pooled, reasons=(*pooled.reasons, reason))
    return pooled


def _confounded(new_classes: NewClasses, is_fixed_by_class: bool, twins: tuple[str, ...]) -> Requirement:
    reasons: list[Reason] = []
    steps: list[str] = []
    if is_fixed_by_class:
        why, ways = _IF_CLASS_IS_OPEN.get(new_classes.outcome, ((), ("inseparable",)))
        reasons += [because("fixed_by_class"), *(because(kind, auroc=new_classes.auroc) for kind in why)]
        steps += ways
    if twins:
        reasons.insert(1, because("also_has_twins" if is_fixed_by_class else "has_twins", twins=twins))
        steps.append("part_twins")
    return Requirement.of("confounded", *reasons, cause="inseparable", step=advise(*steps))


def separable(score: ScoreFacts, noise: Noise, new_classes: NewClasses, answers: Answers | None) -> Requirement:
    """The score still tracks its name with the class held fixed, or on new classes, and with each rival held fixed."""
    rival = score.rival
    if score.too_few:
        return Requirement.of("unmeasured")
    within = {"rival": rival.rival, "stratified": rival.auroc_apart}
    loses = because("loses_within_class" if rival.is_class else "loses_within_concept", **within)
    if score.reads_only_its_rival:
        return _unless_noise(noise.errors_apart, loses)
    if score.reads_its_rival or (score.loses_to_rival and score.tracks_well):
        return Requirement.of("below", loses)
    if not score.tracks_well:  # then its rivals aren't worth a reason or a step
        holds = rival.rival and not (rival.is_class_open or rival.twins or rival.open_rival)
        return Requirement.of("shown" if holds else "imprecise")
    is_class_open = rival.is_class_open and not new_classes.is_shown
    untried = answers.untried_rivals if answers else ()
    # While a review's further answers could part the two, the evidence is only thin.
    is_fixed = is_class_open and rival.is_fixed_by_class and not (answers and answers.differs_within_class)
    twins = tuple(twin for twin in rival.twins if twin not in untried)
    if twins or is_fixed:
        return _confounded(new_classes, is_fixed, twins)
    if untried:
        reason = because("untried_rival", rival=untried[0])
        return Requirement.of("imprecise", reason, cause="few_labels", step=advise("go_on", "judge_both"))
    if is_class_open:
        return Requirement.of("imprecise", because("imprecise_within_class"), cause="few_labels")
    if rival.open_rival:
        reason = because("imprecise_within_concept", rival=rival.open_rival)
        return Requirement.of("imprecise", reason, cause="few_labels")
    reasons = [because("keeps_within_class" if rival.is_class else "keeps_within_concept", **within)] * bool(
        rival.rival
    )
    if new_classes.is_shown:
        reasons.append(because(f"holds_by_{new_classes.outcome}", auroc=new_classes.auroc.value))
    return Requirement.of("shown", *reasons)


def label_fault(labels: LabelFacts, noise: Noise) -> Requirement | None:
    """Return what keeps a labeller's labels from tracking their name, whatever a projection makes of them."""
    agreement, rules = labels.agreement, labels.rules
    if labels.too_few:
        return Requirement.of("unmeasured", labels.too_few, cause="few_labels")
    if agreement.high < 0.5 and agreement.value < 1 - rules.chance_agreement and not labels.found.labels_constant:
        return Requirement.of("refuted", because("labels_inverted", labels=labels), cause="inverted")
    if labels.found.labels_constant:
        kind = "labels_constant"
    elif agreement.high < rules.chance_agreement:
        kind = "labels_at_chance"
    elif labels.errors_are_learnt and labels.error >= rules.large_error:
        kind = "labels_systematic"
    elif labels.projection is None:
        return Requirement.of("unmeasured", because("no_projection", labels=labels), cause="few_labels")
    else:
        return None
    return replace(_unless_noise(noise.could_explain, because(kind, labels=labels)), cause="labels")


def labels_track(labels: LabelFacts, of_projection: Requirement) -> Requirement:
    """Return the requirement for labels whose projection is shown to track its name."""
    rules = labels.rules
    has_errors = labels.error > rules.small_error
    if not labels.agreement.low >= rules.chance_agreement:
        return Requirement.of("imprecise", because("labels_imprecise", labels=labels), cause="few_labels")
    agreement = because("labels_agree", labels=labels)
    if has_errors and labels.errors_are_learnt:
        return Requirement.of("below", because("labels_slightly_systematic", labels=labels), cause="labels")
    if has_errors and labels.follows_class:
        return Requirement.of("below", because("labels_follow_class"), agreement, cause="reads_class")
    if has_errors and labels.found.n_label_truth < rules.min_rows_for_random:
        return Requirement.of("imprecise", because("labels_few", labels=labels), cause="few_labels")
    return Requirement.of("shown", *of_projection.reasons, agreement)
