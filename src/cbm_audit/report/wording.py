"""An audit in words, from the content of its report.json."""

import textwrap
import unicodedata
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from cbm_audit.report.terms import cause_label

ORDER = ("unfaithful", "at risk", "not measurable", "faithful")
Content = dict[str, Any]
_SHOWN = 8


_EACH_REMEDY = "Apply each concept's best remedy, which its row of the report gives."


@dataclass(frozen=True)
class Step:
    """What to do, and about which concepts."""

    text: str
    command: str  # empty if there is none
    by_cause: dict[str, list[Content]] = field(default_factory=dict)  # the most urgent first

    @property
    def is_repair(self) -> bool:
        """Whether it applies remedies that were shown to help."""
        return bool(self.command) and any(row.get("remedy") for rows in self.by_cause.values() for row in rows)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def has_no_labels(row: Content) -> bool:
    return (
        row["verdict"] == "not measurable"
        and row["cause"] == "few_labels"
        and not (row["n_truth"] or row.get("n_unsure"))
    )


def most_urgent_first(content: Content) -> list[Content]:
    """Sort the concepts by verdict, with faults first, and then by harm and reliance. Each gets its `number`."""

    def urgency(row: Content) -> tuple[float, ...]:
        quality = next((row[name] for name in ("auroc", "agreement") if row.get(name) is not None), 1)
        harm, reliance = row.get("harm") or 0, row.get("reliance") or 0
        return ORDER.index(row["verdict"]), row.get("cause") == "inseparable", -harm, quality, -reliance

    return sorted((row | {"number": number} for number, row in enumerate(content["concepts"])), key=urgency)


def _complement(row: Content) -> str | None:
    return other if isinstance(other := row.get("complement_of"), str) else None


def _categorical(row: Content) -> str | None:
    return name if isinstance(name := row.get("value_of"), str) else None


def _leave_a_third_value(first: Content, second: Content) -> bool:
    """Tell whether two values leave rows for a third, as two of four colours do. A review's counts can't show it."""
    counts = [row.get(name) or 0 for row in (first, second) for name in ("n_model_truth", "n_model_positives")]
    return "n_unsure" not in first and counts[0] == counts[2] and counts[1] + counts[3] < 0.9 * counts[0]


def once_each(rows: list[Content]) -> list[Content]:
    """Keep a row for each concept: the worst, where a concept has several.

    Those are the values of a categorical concept, size=big and size=small, and two columns that complement each other.
    """
    by_column: dict[str, list[int]] = {}
    for position, row in enumerate(rows):
        column = min(row["concept"], _complement(row) or row["concept"]).partition("=")[0]
        by_column.setdefault(_categorical(row) or column, []).append(position)
    better = set()
    for pair in by_column.values():
        names = {rows[position]["concept"] for position in pair}
        are_values = all("=" in rows[position]["concept"] or _complement(rows[position]) for position in pair)
        is_pair = (
            len(pair) == len(names) == 2 and are_values and not _leave_a_third_value(*(rows[each] for each in pair))
        )
        if is_pair or _categorical(rows[pair[0]]):
            better |= set(pair) - {min(pair, key=lambda position: ORDER.index(rows[position]["verdict"]))}
    return [row for position, row in enumerate(rows) if position not in better]


def counts(content: Content) -> dict[str, int]:
    found = Counter(row["verdict"] for row in once_each(content["concepts"]))
    return {verdict: found[verdict] for verdict in ORDER}


def two_valued_note(content: Content) -> str:
    rows, total = len(content["concepts"]), sum(counts(content).values())
    if rows == total:
        return ""
    kind = (
        "a categorical concept, or one with two values,"
        if any(map(_categorical, content["concepts"]))
        else "a concept with two values"
    )
    return f"The totals count {kind} once, by its worst verdict. The table has all {rows:,} concept scores."


def headline(content: Content) -> str:
    """What was found, in a sentence or two."""
    rows = content["concepts"]
    if rows and all(has_no_labels(row) for row in rows):
        return "No concept has true labels, so none has been shown to mean what its name says."
    inseparable = sum(row["cause"] == "inseparable" for row in once_each(rows))
    no_fault = (
        f"No fault was found in {counted(inseparable, 'concept')} at risk: these rows can't tell such a concept from "
        "the class or from another concept."
    )
    return " ".join(filter(None, [_reliance_sentence(rows), no_fault if inseparable else ""]))


def _reliance_sentence(rows: list[Content]) -> str:
    shares: Counter[str] = Counter()
    for row in rows:
        shares["inseparable" if row["cause"] == "inseparable" else row["verdict"]] += row.get("reliance") or 0
    if not any(shares.values()):
        return ""
    good, bad, unknown, open_share = percentages(
        [shares["faithful"], shares["unfaithful"] + shares["at risk"], shares["not measurable"], shares["inseparable"]]
    )
    inseparable, other = (f"{open_share}% on inseparable ones, ", "otherwise ") if shares["inseparable"] else ("", "")
    return (
        f"Of the head's reliance, {good}% is on faithful concepts, {inseparable}{bad}% on those that are unfaithful or "
        f"{other}at risk, and {unknown}% on those that weren't measured."
    )


def percentages(shares: list[float]) -> list[int]:
    """Rounded by largest remainder, so that they add up."""
    whole = [int(100 * share) for share in shares]
    by_remainder = sorted(range(len(shares)), key=lambda position: whole[position] - 100 * shares[position])
    for position in by_remainder[: round(100 * sum(shares)) - sum(whole)]:
        whole[position] += 1
    return whole


def next_steps(content: Content) -> list[Step]:
    """Every concept that has a cause is in one step. The step of the most urgent concept comes first."""
    steps: dict[str, Step] = {}
    for row in once_each(most_urgent_first(content)):
        if row.get("cause"):
            own = Step(**content["steps"][row["next_step"]])
            key = own.command if own.command and row.get("remedy") else row["next_step"]  # one repair serves them all
            step = steps.setdefault(key, own)
            if step.text != own.text:
                step = steps[key] = replace(step, text=_EACH_REMEDY)
            step.by_cause.setdefault(row["cause"], []).append(row)
    return list(steps.values())


def review_prompt(command: str) -> str:
    prompt = "Next, judge a few images of the concepts that matter most"
    if " --images IMAGES " in command:
        return f"{prompt}. Put your own paths in the place of the words in capitals:"
    return f"{prompt}:"


def skipped_by_need(content: Content) -> dict[str, list[str]]:
    checks: dict[str, list[str]] = {}
    for check, need in content["skipped"].items():
        checks.setdefault(need, []).append(check)
    return checks


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey. Unusual spaces stay, since a path may hold them."""
    return "".join(" " if unicodedata.category(character) in ("Cc", "Cs") else character for character in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(printable(text), 110, initial_indent=indent, subsequent_indent=indent + "  ")


def _step_lines(step: Step) -> list[str]:
    """A command gets a line of its own, unwrapped, so that it can be copied."""
    causes = [
        f"{cause_label(cause)} ({cause}, {counted(len(rows), 'concept')})" for cause, rows in step.by_cause.items()
    ]
    lines = [wrapped(f"{'; '.join(causes)}: {step.text}", "  ")]
    if step.command:
        lines.append(f"    {printable(step.command)}")
    return lines


def _concept_lines(content: Content) -> list[str]:
    rows = most_urgent_first(content)
    doubtful = [row for row in once_each(rows) if row["verdict"] != "faithful" and not has_no_labels(row)]
    lines = [wrapped(f"{row['concept']}: {row['verdict']}. {row['reason']}", "  ") for row in doubtful[:_SHOWN]]
    if len(doubtful) > _SHOWN:
        lines.append(f"  ... and {len(doubtful) - _SHOWN:,} more that aren't shown faithful")
    if unchecked := [row for row in rows if has_no_labels(row) and row.get("reliance")]:
        lines.append("The head relies most on these concepts that have no true labels:")
        lines += [wrapped(f"{row['reliance']:5.1%}  {row['concept']}", "  ") for row in unchecked[:_SHOWN]]
    return lines


def tally(content: Content) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts(content).items() if count)


def terminal_summary(content: Content, where: str = "") -> str:
    """`where` says where the report was saved. A command to run next comes last."""
    total = sum(counts(content).values())
    lines = [": ".join(filter(None, [f"{counted(total, 'concept')} on {content['rows']:,} rows", tally(content)]))]
    lines += [wrapped(headline(content)), *_concept_lines(content)]
    lines += [wrapped(line) for line in (*content.get("findings", []), two_valued_note(content))]
    lines += [wrapped(each["in_words"].replace("\n ", "")) for each in content.get("readings", [])]
    lines += [wrapped(f"Warning: {warning}") for warning in content["warnings"]]
    if groups := [f"{', '.join(checks)} ({need})" for need, checks in skipped_by_need(content).items()]:
        lines.append(wrapped(f"Skipped: {'; '.join(groups)}."))
    command = content.get("next_command")
    if not command and (steps := next_steps(content)):
        lines += ["Next steps, by cause:", *(line for step in steps for line in _step_lines(step))]
    lines.append(where)
    if command:
        lines += [wrapped(review_prompt(command)), f"  {printable(command)}"]
    return "\n".join(filter(None, lines))
