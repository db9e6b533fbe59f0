"""A concept's requirements, and the verdict that follows from them. `report` puts reasons and steps into words."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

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
    "hiding_setup",
    "fails_at_site",
    "inseparable",
    "noisy_labels",
    "backbone",
    "projection",
    "labels",
    "shift",
    "threshold",
]
# A requirement that is neither shown nor refuted is unknown, in one of four ways: its estimate is below the bar, the
# rows confound it, it couldn't be measured, or its interval is too wide.
Finding = Literal["refuted", "below", "confounded", "unmeasured", "imprecise", "shown"]
REQUIREMENTS = ("held_out", "tracks_name", "separable", "right_place")  # as their columns are named

# The first of these that any requirement has decides.
_GRADES: dict[Finding, Grade] = {
    "refuted": "unfaithful",
    "below": "at risk",
    "confounded": "at risk",
    "unmeasured": "not measurable",
    "imprecise": "at risk",
    "shown": "faithful",
}


@dataclass(frozen=True)
class Reason:
    kind: str  # a key of `report.reasons.REASONS`
    values: Mapping[str, Any]


def because(kind: str, /, **values: Any) -> Reason:
    return Reason(kind, values)


@dataclass(frozen=True)
class Action:
    """The command that carries out a step. The user's own inputs are added when it is printed."""

    command: Literal["repair", "repair-parts", "sheet", "check"]
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    kinds: tuple[str, ...]  # keys of `report.steps.STEPS`, a sentence or two each
    values: Mapping[str, Any]
    action: Action | None = None
    remedy: str = ""  # the name of the remedy that it applies


def advise(*kinds: str, action: Action | None = None, remedy: str = "", **values: Any) -> Step:
    return Step(kinds, values, action, remedy)


@dataclass(frozen=True)
class Requirement:
    finding: Finding
    reasons: tuple[Reason, ...] = ()
    cause: Cause = ""  # where the finding itself gives one
    step: Step | None = None  # likewise

    @classmethod
    def of(cls, finding: Finding, *reasons: Reason, cause: Cause = "", step: Step | None = None) -> "Requirement":
        return cls(finding, reasons, cause, step)

    @property
    def state(self) -> str:
        return self.finding if self.finding in ("shown", "refuted") else "unknown"


Requirements = Mapping[str, Requirement]  # those that apply, by name


def deciding(requirements: Requirements) -> Requirement:
    """Return the requirement that is furthest from being shown. Of equals, it is the first."""
    return min(requirements.values(), key=lambda requirement: list(_GRADES).index(requirement.finding))


@dataclass(frozen=True)
class Verdict:
    requirements: Requirements
    cause: Cause
    reasons: tuple[Reason, ...]
    step: Step
    is_of_projection: bool = False  # the score is that of a projection fitted to a labeller, and no model's

    @property
    def grade(self) -> Grade:
        """Unfaithful if any requirement is refuted, faithful if all are shown, and else at risk or not measurable."""
        return _GRADES[deciding(self.requirements).finding]
