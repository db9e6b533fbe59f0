"""Verdicts, causes with their next steps, and the rules that lead to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

Grade = Literal["faithful", "at risk", "unfaithful", "not measurable"]
Cause = Literal[
    "",
    "few_labels",
    "no_signal",
    "inverted",
    "too_broad",
    "reads_class",
    "reads_concept",
    "backbone",
    "projection",
    "labels",
    "shift",
    "threshold",
]
Facts = TypeVar("Facts")
Outcome = TypeVar("Outcome")

NEXT_STEPS: dict[Cause, str] = {
    "": "Nothing is needed for images like these.",
    "few_labels": "Label more held-out images, with and without the concept; `cbm-audit sheet` draws some.",
    "no_signal": "Give activations and more true labels, so that a probe can tell whether repair would help.",
    "inverted": "Check that 1 means present in every table; if it does, negate the score or rename the concept.",
    "too_broad": "Look at its top images and give it a broader name, or train it against the look-alikes.",
    "reads_class": "Don't offer it as an explanation; train it with present and absent examples from the same class.",
    "reads_concept": "Rename it after its rival, or train it on images in which the two differ.",
    "backbone": "Try another backbone or layer, or drop the concept, since repair can't add what the features lack.",
    "projection": "Fit the concept again on true labels, with `cbm-audit repair`.",
    "labels": "Correct the labeller or its prompt, or add true labels with `cbm-audit repair`.",
    "shift": "Learn the concept on the task's images; if only its threshold is off, `cbm-audit repair` can move it.",
    "threshold": "Set its threshold again, on true labels of the task's images.",
}
CHECK_BY_HAND = "To rely on it where the two differ, audit images in which they do."


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    cause: Cause
    reason: str
    next_step: str = ""  # if not the cause's usual one


NOT_VISIBLE = Verdict(
    "not measurable",
    "no_signal",
    "It was marked as not visible in images, so whatever its score reads is something else.",
    "Remove it from the concept list, or replace it with something that can be seen.",
)
REPAIR_FROM_REVIEW = "Drop it, or give the model and this review to `cbm-audit repair`."
REVIEW_MORE = "Go on with the review. If it asks no more, the concept is too close to the bar for a few answers."
MORE_CLASSES = "Label images of more classes. True labels are the same within a class, so more of these add little."
REVIEW_IT = "Judge a few of its images with `cbm-audit review`, or give true labels."


@dataclass(frozen=True)
class Rule(Generic[Facts, Outcome]):
    outcome: Outcome
    applies: Callable[[Facts], bool]
    says: Callable[[Facts], str]


def first_rule(rules: Sequence[Rule[Facts, Outcome]], facts: Facts) -> tuple[Outcome, str] | None:
    return next(((rule.outcome, rule.says(facts)) for rule in rules if rule.applies(facts)), None)


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)
