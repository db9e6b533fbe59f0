"""One decision in words, for a reader who knows the images and not the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cbm_audit.core.errors import some
from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.report import pages, wording
from cbm_audit.report.section import Section

_SHOWN = 12
_CLOSE = 2  # a decision is close if it isn't this many times as likely as the runner-up


@dataclass(frozen=True)
class Candidate:
    name: str
    chance: float

    def __str__(self) -> str:
        """Never 100% or 0%, which a softmax can't give."""
        percent = "over 99%" if self.chance > 0.99 else "under 1%" if self.chance < 0.01 else f"{self.chance:.0%}"
        return f"'{self.name}' ({percent})"


@dataclass(frozen=True)
class Contribution:
    concept: str
    state: str | None  # present or absent, if its score has a threshold
    is_raised: bool  # its score is above its mean
    share: float  # of everything that pulled on the decision, for or against
    supports: bool
    verdict: str
    reason: str
    label: str | None  # this image's true label
    mirrors_class: str | None

    @property
    def is_mistaken(self) -> bool:
        """Only a score with a threshold says present or absent, and can contradict a label."""
        return {self.state, self.label} == {"present", "absent"}

    @property
    def finding(self) -> str:
        """What the model saw that moved the decision. That is the score's distance from its mean, not its state."""
        if self.state == ("present" if self.is_raised else "absent"):
            return f"finds '{self.concept}'" if self.is_raised else f"doesn't find '{self.concept}'"
        finding = f"sees {'more' if self.is_raised else 'less'} of '{self.concept}' than usual"
        return f"{finding}, though it counts it as {self.state}" if self.state else finding


@dataclass(frozen=True)
class Explanation:
    image: str
    model: str
    decision: Candidate
    runner_up: Candidate
    true_class: str | None
    contributions: list[Contribution]  # the largest first
    bypass: float  # the share of a hybrid model's path around the concepts
    audit: str | None  # where the verdicts were read from
    warnings: list[str]

    @property
    def predicted(self) -> str:
        return self.decision.name

    def share_of(self, verdict: str) -> float:
        return sum(part.share for part in self.contributions if part.verdict == verdict)


def _decision(explanation: Explanation) -> str:
    first, second = explanation.decision, explanation.runner_up
    sentences = [f"The runner-up is {second}."]
    if first.chance < _CLOSE * second.chance:
        sentences.append("So this is a close decision.")
    if explanation.true_class:
        sentences.append(f"The recorded class is '{explanation.true_class}'.")
    return " ".join(sentences)


def _summary(explanation: Explanation) -> list[str]:
    lines = [f"The model says {explanation.decision}.", _decision(explanation)]
    if not explanation.contributions:
        return [*lines, "No concept played a part in that."]
    shares = {f"concepts that are {verdict}": explanation.share_of(verdict) for verdict in reversed(wording.ORDER)}
    shares["a path that uses no concept at all"] = explanation.bypass
    percents = zip(shares, wording.percentages(list(shares.values())), strict=True)
    lines.append(f"This decision rests {', '.join(f'{percent}% on {what}' for what, percent in percents if percent)}.")
    if explanation.share_of("faithful") < 0.5:
        lines.append(
            "So don't take the concepts' names as the model's reasons: most aren't known to mean what they say."
        )
    if mistaken := [part for part in explanation.contributions if part.is_mistaken]:
        lines.append(
            f"By this image's true labels, the model is wrong about {some(part.concept for part in mistaken)}, on "
            f"which {sum(part.share for part in mistaken):.0%} of the decision rests."
        )
    return lines


def _rest(explanation: Explanation) -> str:
    rest = explanation.contributions[_SHOWN:]
    if not rest:
        return ""
    return f"The remaining {sum(part.share for part in rest):.0%} is on {wording.counted(len(rest), 'concept')}."


def _line(part: Contribution, predicted: str) -> str:
    line = f"{part.share:4.0%} {'for' if part.supports else 'against'} '{predicted}', as the model {part.finding}."
    if part.label:
        line += f" {'But its' if part.is_mistaken else 'Its'} true label is {part.label}."
    mirror = f", and mirrors the class '{part.mirrors_class}'" if part.mirrors_class else ""
    return f"{line} This concept is {part.verdict}{mirror}."


def as_text(explanation: Explanation) -> str:
    lines = [wording.wrapped(line) for line in _summary(explanation)]
    lines += [wording.wrapped(_line(part, explanation.predicted), "  ") for part in explanation.contributions[:_SHOWN]]
    lines += [_rest(explanation), *(wording.wrapped(f"Warning: {warning}") for warning in explanation.warnings)]
    return "\n".join(filter(None, lines))


def render(explanation: Explanation, file: Path | None, sections: Sequence[Section] = ()) -> str:
    return pages.render(
        "explanation.html",
        explanation=explanation,
        summary=_summary(explanation),
        shown=explanation.contributions[:_SHOWN],
        rest=_rest(explanation),
        picture=pages.jpeg_uri(thumbnail(load_image(file), 672)) if file else None,
        sections=sections,
    )
