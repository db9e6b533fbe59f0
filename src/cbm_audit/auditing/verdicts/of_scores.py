"""A score's verdict, and then its cause. In each table the first rule that applies decides (docs/verdicts.md)."""

from dataclasses import replace

from cbm_audit.auditing.verdicts.facts import ScoreFacts
from cbm_audit.auditing.verdicts.outcomes import (
    CHECK_BY_HAND,
    REVIEW_MORE,
    Cause,
    Grade,
    Rule,
    Verdict,
    first_rule,
    label_more,
    sentences,
)


def _loses_to_rival(score: ScoreFacts) -> str:
    return (
        f"{score.subject} has AUROC {score.auroc.value:.2f} over all images. {score.among_equals}, it has "
        f"{score.stratified}."
    )


def _is_imprecise(score: ScoreFacts) -> str:
    if score.tracking.n_model_positives == 0:
        return f"The concept is in none of the {score.tracking.n_model_truth} images judged, even the highest scoring."
    return (
        f"{score.subject} is often high without the concept: average precision {score.average_precision}, at an "
        f"AUROC of {score.auroc.value:.2f}."
    )


def _threshold_is_off(score: ScoreFacts) -> str:
    return f"{score.subject} ranks images well (AUROC {score.auroc.value:.2f}), but its threshold is off"


# Only direct measurements of the score. A score that no rule stops is faithful.
GRADES: tuple[Rule[ScoreFacts, Grade], ...] = (
    Rule(
        "unfaithful",
        lambda score: score.auroc.high < 0.5,
        lambda score: f"{score.subject} is higher when the concept is absent: AUROC {score.auroc}.",
    ),
    Rule(
        "unfaithful",
        lambda score: score.auroc.high < score.rules.bad_auroc,
        lambda score: f"{score.subject} tells present from absent poorly: AUROC {score.auroc}.",
    ),
    Rule("unfaithful", lambda score: score.reads_only_its_rival, _loses_to_rival),
    Rule("unfaithful", lambda score: score.is_mostly_wrong, _is_imprecise),
    Rule("at risk", lambda score: score.reads_its_rival, _loses_to_rival),
    Rule(
        "at risk",
        lambda score: not score.auroc.value >= score.rules.good_auroc,
        lambda score: f"{score.subject} follows the true label only loosely: AUROC {score.auroc}.",
    ),
    Rule("at risk", lambda score: score.loses_to_rival, _loses_to_rival),
    Rule("at risk", lambda score: not score.ranks_well, _is_imprecise),
    Rule(
        "at risk",
        lambda score: score.balanced_accuracy.value < score.rules.good_balanced_accuracy,
        lambda score: f"{_threshold_is_off(score)}: balanced accuracy is {score.balanced_accuracy}.",
    ),
    Rule(
        "at risk",
        lambda score: score.precision_at_threshold.value < score.rules.good_precision,
        lambda score: f"{_threshold_is_off(score)}: its precision there is {score.precision_at_threshold}.",
    ),
    Rule(
        "at risk",
        lambda score: not score.is_sure,
        lambda score: (
            f"{score.subject} seems to follow the true label: AUROC {score.auroc}, and average precision "
            f"{score.average_precision}."
        ),
    ),
)


def _probe_reaches(score: ScoreFacts) -> str:
    return f"A probe trained on true labels reaches AUROC {score.probe_auroc:.2f}"


def _blames_labels(score: ScoreFacts) -> str:
    stated = score.labels.stated if score.labels else ""
    better = f"{_probe_reaches(score)}." if score.probe_is_better else ""
    follows = "Its score follows their errors." if score.has_learnt_label_errors else ""
    return sentences(f"The labels that it learns from have {stated}.", follows, better)


# The most specific cause first. Labels and shift appear only here: they explain a verdict, and never change it.
CAUSES: tuple[Rule[ScoreFacts, Cause], ...] = (
    Rule(
        "shift",
        lambda score: score.ranking_was_lost_to_shift,
        lambda score: (
            f"On the auxiliary set it has AUROC {score.on_auxiliary.auroc_auxiliary.value:.2f}, so it was lost in the "
            "move to the task's images."
        ),
    ),
    Rule(
        "shift",
        lambda score: score.threshold_was_moved_by_shift,
        lambda score: (
            f"On the auxiliary set it is {score.on_auxiliary.balanced_accuracy_auxiliary:.2f}, so the scores moved "
            "between the two sets."
        ),
    ),
    Rule(
        "reads_class",
        lambda score: score.reads_its_rival and score.rival.is_class,
        lambda score: "Most of its AUROC comes from telling the classes apart.",
    ),
    Rule(
        "reads_concept",
        lambda score: score.reads_its_rival,
        lambda score: f"Another concept explains the score better than its name does: this reads {score.better_name}.",
    ),
    Rule(
        "reads_concept",
        lambda score: score.follows_another_concept and not score.has_learnt_label_errors,
        lambda score: (
            f"It reads {score.better_name}, which explains {score.rival.explained:.0%} of its variance, where its name "
            f"explains {score.rival.explained_by_name:.0%}."
        ),
    ),
    Rule("inverted", lambda score: score.auroc.high < 0.5, lambda score: ""),
    Rule(
        "too_broad",
        lambda score: score.is_too_broad,
        lambda score: (
            f"It finds the concept, but is right only {score.tracking.precision.value:.0%} of the times that it fires, "
            "as a score of something broader would be."
        ),
    ),
    Rule("shift", lambda score: score.shift_is_the_only_lead, lambda score: score.shift.stated if score.shift else ""),
    Rule("labels", lambda score: score.has_learnt_label_errors, _blames_labels),
    Rule("threshold", lambda score: score.threshold_is_shown_off or score.new_threshold_helps, lambda score: ""),
    Rule("labels", lambda score: score.labels_are_to_blame, _blames_labels),
    Rule(
        "projection",
        lambda score: score.probe_is_better,
        lambda score: f"The activations hold more than this score uses. {_probe_reaches(score)}.",
    ),
    Rule(
        "few_labels", lambda score: score.could_still_pass, lambda score: "More true labels could still make it pass."
    ),
    Rule(
        "backbone",
        lambda score: score.backbone_is_the_limit,
        lambda score: (
            f"{_probe_reaches(score)}, which rules out a useful gain, and more labels don't improve it. So for a "
            "linear projection the backbone is the limit."
        ),
    ),
    Rule(
        "no_signal",
        lambda score: score.probe is None and score.auroc.high < score.rules.chance_agreement,
        lambda score: "",
    ),
)


def _passed(score: ScoreFacts) -> Verdict:
    reason = f"{score.subject} follows the true label: AUROC {score.auroc}."
    if score.rival.rival is not None:
        reason += f" {score.among_equals}, it keeps {score.stratified.value:.2f}."
    if twins := score.rival.inseparable_in_words:
        limit = f"These rows can't separate the concept from {twins}, so the pass holds only for images like them."
        return Verdict("faithful", "", sentences(reason, limit), CHECK_BY_HAND)
    return Verdict("faithful", "", reason)


def falls_short(score: ScoreFacts) -> bool:
    """Whether it can be measured, and doesn't pass."""
    return not score.too_few and any(rule.applies(score) for rule in GRADES)


def _by_rules(score: ScoreFacts) -> Verdict:
    if (fault := first_rule(GRADES, score)) is None:
        return _passed(score)
    grade, measured = fault
    cause, explained = first_rule(CAUSES, score) or ("undetermined", "These labels can't show what the cause is.")
    confusion = score.labels.confusion if score.labels else ""
    return Verdict(grade, cause, sentences(measured, explained, confusion, score.review_note))


def _with_enough_labels(score: ScoreFacts) -> Verdict:
    if score.too_few:
        return Verdict("not measurable", "few_labels", score.too_few)
    verdict = _by_rules(score)
    if score.too_few_clusters and verdict.cause in ("", "few_labels"):
        return Verdict("not measurable", "few_labels", score.too_few_clusters)
    return verdict


def judge_score(score: ScoreFacts) -> Verdict:
    verdict = _with_enough_labels(score)
    if score.tracking.is_sequential and verdict.cause == "few_labels":
        return replace(verdict, next_step=REVIEW_MORE)
    if verdict.cause == "undetermined" and score.probe:
        step = f"True labels for about {score.labels_to_settle:,} more images would probably settle it."
        return replace(verdict, next_step=step, action=label_more(score.labels_to_settle))
    return verdict
