"""One decision in words, for a reader who knows the images and not the method."""

from dataclasses import dataclass
from pathlib import Path

from cbm_audit.inputs.images import load_image, thumbnail
from cbm_audit.report import pages, wording

_SHOWN = 12
_PLAIN = {
    "faithful": "passed its check",
    "at risk": "in doubt",
    "unfaithful": "failed its check",
    "not measurable": "not checked",
}


@dataclass(frozen=True)
class Contribution:
    concept: str
    state: str
    share: float  # of everything that pulled on the decision, for or against
    supports: bool
    verdict: str
    reason: str


@dataclass(frozen=True)
class Explanation:
    image: str
    predicted: str
    true_class: str | None
    contributions: list[Contribution]  # the largest first
    bypass: float  # the share of a hybrid model's path around the concepts
    warnings: list[str]

    def share_of(self, verdict: str) -> float:
        return sum(part.share for part in self.contributions if part.verdict == verdict)


def _summary(explanation: Explanation) -> list[str]:
    lines = [f"The model says '{explanation.predicted}'."]
    lines += [f"The recorded class is '{explanation.true_class}'."] if explanation.true_class else []
    if not explanation.contributions:
        return [*lines, "No concept played a part in that."]
    phrases = {
        "faithful": "passed their check",
        "at risk": "are in doubt",
        "unfaithful": "failed their check",
        "not measurable": "weren't checked",
    }
    parts = [f"{share:.0%} on concepts that {phrases[v]}" for v in phrases if (share := explanation.share_of(v))]
    parts += [f"{explanation.bypass:.0%} on a path that uses no concept at all"] if explanation.bypass else []
    lines.append(f"This decision rests {', '.join(parts)}.")
    if explanation.share_of("faithful") < 0.5:
        lines.append(
            "So don't take the concepts' names as the model's reasons: most aren't known to mean what they say."
        )
    return lines


def _rest(explanation: Explanation) -> str:
    rest = explanation.contributions[_SHOWN:]
    return f"{len(rest)} smaller contributions add up to {sum(part.share for part in rest):.0%}." if rest else ""


def as_text(explanation: Explanation) -> str:
    lines = [wording.wrapped(line) for line in _summary(explanation)]
    for part in explanation.contributions[:_SHOWN]:
        side = "for" if part.supports else "against"
        lines.append(
            wording.wrapped(f"{part.share:4.0%} {side}: {part.concept} is {part.state} ({_PLAIN[part.verdict]})", "  ")
        )
    lines += [_rest(explanation), *(wording.wrapped(f"Warning: {warning}") for warning in explanation.warnings)]
    return "\n".join(filter(None, lines))


def render(explanation: Explanation, file: Path | None) -> str:
    return pages.render(
        "explanation.html",
        explanation=explanation,
        summary=_summary(explanation),
        shown=explanation.contributions[:_SHOWN],
        rest=_rest(explanation),
        plain=_PLAIN,
        order=wording.ORDER,
        picture=pages.jpeg_uri(thumbnail(load_image(file), 672)) if file else None,
    )
