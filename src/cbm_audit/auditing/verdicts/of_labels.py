"""A labeller's verdict. The first rule that applies decides; otherwise its projection is judged like a model."""

from dataclasses import replace
from typing import Any

from cbm_audit.auditing.verdicts.facts import LabelFacts, ScoreFacts
from cbm_audit.auditing.verdicts.of_scores import judge_score
from cbm_audit.auditing.verdicts.outcomes import Cause, Grade, Rule, Verdict, first_rule, sentences

LabelRule = Rule[LabelFacts, tuple[Grade, Cause]]

FAULTS: tuple[LabelRule, ...] = (
    Rule(
        ("unfaithful", "labels"),
        lambda labels: labels.found.labels_constant,
        lambda labels: "The labeller gives every image the same answer.",
    ),
    Rule(
        ("unfaithful", "inverted"),
        lambda labels: labels.agreement.high < 0.5 and labels.agreement.value < 1 - labels.rules.chance_agreement,
        lambda labels: f"The labels mostly say the opposite of the truth: {labels.stated}.",
    ),
    Rule(
        ("unfaithful", "labels"),
        lambda labels: labels.agreement.high < labels.rules.chance_agreement,
        lambda labels: f"The labels are little better than chance: {labels.stated}.",
    ),
    Rule(
        ("unfaithful", "labels"),
        lambda labels: labels.errors_are_learnt and labels.error >= labels.rules.large_error,
        lambda labels: f"The labels' errors are large and systematic, so a model will learn them: {labels.stated}.",
    ),
)

# What keeps labels from a pass although their projection has one.
DOUBTS: tuple[LabelRule, ...] = (
    Rule(
        ("at risk", "few_labels"),
        lambda labels: not labels.agreement.low >= labels.rules.chance_agreement,
        lambda labels: f"The labels can't be shown to be much better than chance: {labels.stated}.",
    ),
    Rule(
        ("at risk", "labels"),
        lambda labels: labels.errors_are_learnt and labels.error > labels.rules.small_error,
        lambda labels: f"The labels' errors are systematic, though not large: {labels.stated}.",
    ),
    Rule(
        ("at risk", "reads_class"),
        lambda labels: labels.follows_class and labels.error > labels.rules.small_error,
        lambda labels: f"The labels follow the class and not the image: {labels.stated}.",
    ),
    Rule(
        ("at risk", "few_labels"),
        lambda labels: (
            labels.error > labels.rules.small_error and labels.found.n_label_truth < labels.rules.min_rows_for_random
        ),
        lambda labels: f"The labels have errors, and too few rows are known to show what those do: {labels.stated}.",
    ),
)


def _by_rules(rules: tuple[LabelRule, ...], labels: LabelFacts) -> Verdict | None:
    if (found := first_rule(rules, labels)) is None:
        return None
    (grade, cause), reason = found
    return Verdict(grade, cause, sentences(reason, labels.confusion))


def judge_labels(labels: LabelFacts, **of_projection: Any) -> Verdict:
    """`of_projection` are further fields of its projection's facts."""
    if labels.too_few:
        return Verdict("not measurable", "few_labels", labels.too_few)
    if fault := _by_rules(FAULTS, labels):
        return fault
    if (fitted := labels.projection) is None:
        return Verdict("not measurable", "few_labels", f"No projection could be fitted on the labels: {labels.stated}.")
    subject = "The score of a projection trained on these labels"
    verdict = judge_score(
        ScoreFacts(subject, labels.rules, fitted.tracking, fitted.rival, fitted.probe, labels, **of_projection)
    )
    if verdict.grade != "faithful":
        return verdict
    passed = replace(verdict, reason=f"{verdict.reason} The labels themselves have {labels.stated}.")
    return _by_rules(DOUBTS, labels) or passed
