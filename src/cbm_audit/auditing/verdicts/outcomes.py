"""Verdicts, causes with their next steps, and the rules that lead to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

Grade = Literal["faithful", "at risk", "unfaithful", "not measurable"]
Cause = Literal[
    "",
    "few_labels",
    "undetermined",
    "no_signal",
    "inverted",
    "too_broad",
    "reads_class",
    "reads_concept",
    "reads_elsewhere",
    "noisy_labels",
    "backbone",
    "projection",
    "labels",
    "shift",
    "threshold",
]
Facts = TypeVar("Facts")
Outcome = TypeVar("Outcome")

# Where no remedy was shown to help. One that was takes their place.
NEXT_STEPS: dict[Cause, str] = {
    "": "Nothing is needed for images like these.",
    "few_labels": "Label more held-out images, with and without the concept.",
    "undetermined": "Give activations and true labels for a few hundred images, so that remedies can be tried.",
    "no_signal": "Don't offer it as an explanation. With activations, an audit can try to fit it again.",
    "inverted": "Check that 1 means present in every table; if it does, negate the score or rename the concept.",
    "too_broad": "Look at its top images and give it a broader name. No other remedy has been shown to help.",
    "reads_class": "Don't offer it as an explanation. No remedy has been shown to help on these labels.",
    "reads_concept": "Rename it after its rival. No other remedy has been shown to help on these labels.",
    "reads_elsewhere": "Don't offer it as an explanation of that region; learn it from the region alone.",
    "noisy_labels": "Have the images on which the raters disagree judged again.",
    "backbone": "Try another backbone or layer, or drop the concept, since a repair can't add what the features lack.",
    "projection": "Label more images to fit it on, since the activations hold more than the score uses.",
    "labels": "Correct the labeller or its prompt. No repair has been shown to help on these true labels.",
    "shift": "Label more images of the task, so that a new threshold or a refit can be shown to help.",
    "threshold": "Label more images. Its threshold is off, but no new one has been shown to be better.",
}
CHECK_BY_HAND = "To rely on it where the two differ, audit images in which they do."


@dataclass(frozen=True)
class Action:
    """The command that carries out a next step. The user's own inputs are added when it is printed."""

    command: Literal["repair", "sheet"]
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    grade: Grade
    cause: Cause
    reason: str
    next_step: str = ""  # if not the cause's usual one
    action: Action | None = None
    remedy: str = ""  # the name of one that was tried, and helped


NOT_VISIBLE = Verdict(
    "not measurable",
    "no_signal",
    "It was marked as not visible in images, so whatever its score reads is something else.",
    "Remove it from the concept list, or replace it with something that can be seen.",
)
REVIEW_MORE = "Go on with the review. If it asks no more, the concept is too close to the bar for a few answers."
MORE_CLASSES = "Label images of more classes. True labels are the same within a class, so more of these add little."
REVIEW_IT = "Judge a few of its images in a review, or give true labels."


def label_more(count: int) -> Action:
    return Action("sheet", {"budget": count})


@dataclass(frozen=True)
class Rule(Generic[Facts, Outcome]):
    outcome: Outcome
    applies: Callable[[Facts], bool]
    says: Callable[[Facts], str]


def first_rule(rules: Sequence[Rule[Facts, Outcome]], facts: Facts) -> tuple[Outcome, str] | None:
    return next(((rule.outcome, rule.says(facts)) for rule in rules if rule.applies(facts)), None)


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)
