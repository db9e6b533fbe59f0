"""An audit on one screen: at most 30 lines and 250 words, whatever its size. `wording` has the full account."""

import re
import textwrap

from cbm_audit.report import wording
from cbm_audit.report.terms import cause_label
from cbm_audit.report.wording import Content

_CONCEPTS, _WARNINGS = 3, 2
_WORDS, _CHARACTERS = 27, 200  # of each entry, which so takes two lines


def _start_of(text: str) -> str:
    """Return as many whole sentences as fit, or else the start of the first."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", text)
    starts = [" ".join(sentences[:count]) for count in range(len(sentences), 0, -1)]
    fitting = (start for start in starts if len(start.split()) <= _WORDS and len(start) <= _CHARACTERS)
    return next(fitting, textwrap.shorten(" ".join(text.split()[:_WORDS]), _CHARACTERS, placeholder="") + " ...")


def _counts(content: Content) -> str:
    rows, total = content["concepts"], sum(wording.counts(content).values())
    judged = max((row.get("n_model_truth") or row.get("n_label_truth") or 0 for row in rows), default=0)
    scores = f" ({len(rows):,} scores)" * (len(rows) != total)
    start = f"{wording.counted(total, 'concept')}{scores}, judged on {judged:,} of {content['rows']:,} rows"
    return ": ".join(filter(None, [start, wording.tally(content)]))


def _concepts(content: Content) -> list[str]:
    lines = []
    for row in [row for row in wording.once_each(wording.most_urgent_first(content)) if row["cause"]][:_CONCEPTS]:
        relied_on = f"It has {row['reliance']:.0%} of the head's reliance. " if row.get("reliance") else ""
        about = (
            f"{relied_on}{row['reason']}"
            if wording.has_no_labels(row)
            else f"{cause_label(row['cause'])}. {row['reason']}"
        )
        name = textwrap.shorten(row["concept"], 60, placeholder="") or row["concept"][:60]
        lines.append(wording.wrapped(_start_of(f"{name}: {row['verdict']}. {about}"), "  "))
    return lines


def _warnings(content: Content) -> list[str]:
    """Give the last ones, which are about the verdicts. The first are mostly about how files were read."""
    warnings = content["warnings"]
    lines = [wording.wrapped(f"Warning: {_start_of(warning)}") for warning in warnings[-_WARNINGS:]]
    return lines + [f"The report has {wording.counted(len(warnings) - _WARNINGS, 'more warning')}."] * (
        len(warnings) > _WARNINGS
    )


def _next_step(content: Content) -> tuple[str, str]:
    """Return one step and its command. A repair serves many concepts, so it comes first."""
    if command := content.get("next_command"):
        return wording.review_prompt(command), command
    steps = sorted(wording.next_steps(content), key=lambda step: (not step.is_repair, not step.command))
    if not steps:
        return "", ""
    first, *others = (row["concept"] for rows in steps[0].by_cause.values() for row in rows)
    about = f"{first[:60]!r}" + f" and {len(others):,} more" * bool(others)
    return _start_of(f"Next, for {about}: {steps[0].text}"), steps[0].command


def one_screen(content: Content, where: str) -> str:
    """`where` says where the report was saved. The command comes last, on a line of its own."""
    step, command = _next_step(content)
    lines = [
        _counts(content),
        *_concepts(content),
        *_warnings(content),
        f"{where} (or give --verbose)",
        wording.wrapped(step),
    ]
    return "\n".join(filter(None, [*lines, command and f"  {wording.printable(command)}"]))
