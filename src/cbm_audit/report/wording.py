"""An audit in words, from the content of its report.json."""

import textwrap
from collections import Counter
from typing import Any

ORDER = ("unfaithful", "at risk", "not measurable", "faithful")
NO_LABELS = "It has no true labels."
Content = dict[str, Any]
_SHOWN = 8


def most_urgent_first(content: Content) -> list[Content]:
    """By verdict, and then by harm and reliance. Each gets its `number`."""

    def urgency(row: Content) -> tuple[float, ...]:
        quality = next((row[name] for name in ("auroc", "agreement") if row.get(name) is not None), 1)
        return ORDER.index(row["verdict"]), -(row.get("harm") or 0), quality, -(row.get("reliance") or 0)

    return sorted((row | {"number": number} for number, row in enumerate(content["concepts"])), key=urgency)


def _counted_verdicts(content: Content) -> list[str]:
    """A column with two values, such as size=big and size=small, is one concept. It counts by its worse verdict."""
    by_column: dict[str, list[Content]] = {}
    for row in content["concepts"]:
        by_column.setdefault(row["concept"].partition("=")[0], []).append(row)
    verdicts = []
    for rows in by_column.values():
        names, found = {row["concept"] for row in rows}, [row["verdict"] for row in rows]
        is_two_valued = len(rows) == len(names) == 2 and all("=" in name for name in names)
        verdicts += [min(found, key=ORDER.index)] if is_two_valued else found
    return verdicts


def counts(content: Content) -> dict[str, int]:
    found = Counter(_counted_verdicts(content))
    return {verdict: found[verdict] for verdict in ORDER}


def headline(content: Content) -> str:
    """What was found, in a sentence or two."""
    rows = content["concepts"]
    if rows and all(row["reason"] == NO_LABELS for row in rows):
        return "No concept has true labels, so none has been shown to mean what its name says."
    shares = {verdict: sum(row.get("reliance") or 0 for row in rows if row["verdict"] == verdict) for verdict in ORDER}
    if not any(shares.values()):
        return ""
    return (
        f"Of the head's reliance, {shares['faithful']:.0%} is on faithful concepts, "
        f"{shares['unfaithful'] + shares['at risk']:.0%} on those that are unfaithful or at risk, and "
        f"{shares['not measurable']:.0%} on those that weren't measured."
    )


def next_steps(content: Content) -> list[str]:
    """A line for each cause: how many concepts have it, and what to do. The commonest first."""
    steps = Counter((row["cause"], row["next_step"]) for row in content["concepts"] if row.get("cause"))
    return [f"{cause} ({count}): {step}" for (cause, step), count in steps.most_common()]


def findings(content: Content) -> list[str]:
    """The checks' sentences about the model or labeller as a whole."""
    pairs = len(content["concepts"]) - len(_counted_verdicts(content))
    counted = [f"The totals count each of {pairs} two-valued columns once; the table has both values."] if pairs else []
    return content.get("findings", []) + counted


def skipped_by_need(content: Content) -> dict[str, list[str]]:
    checks: dict[str, list[str]] = {}
    for check, need in content["skipped"].items():
        checks.setdefault(need, []).append(check)
    return checks


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(_printable(text), 110, initial_indent=indent, subsequent_indent=indent + "  ")


def _step_lines(step: str) -> list[str]:
    """A command gets a line of its own, unwrapped, so that it can be copied."""
    text, _, command = step.partition(" Run `")
    return [wrapped(text, "  "), *([f"    {_printable(command[:-1])}"] if command else [])]


def _concept_lines(content: Content) -> list[str]:
    rows = most_urgent_first(content)
    doubtful = [row for row in rows if row["verdict"] != "faithful" and row["reason"] != NO_LABELS]
    lines = [wrapped(f"{row['concept']}: {row['verdict']}. {row['reason']}", "  ") for row in doubtful[:_SHOWN]]
    if len(doubtful) > _SHOWN:
        lines.append(f"  ... and {len(doubtful) - _SHOWN} more that aren't shown faithful")
    if unchecked := [row for row in rows if row["reason"] == NO_LABELS and row.get("reliance")]:
        lines.append("The head relies most on these concepts that have no true labels:")
        lines += [wrapped(f"{row['reliance']:5.1%}  {row['concept']}", "  ") for row in unchecked[:_SHOWN]]
    return lines


def terminal_summary(content: Content, where: str = "") -> str:
    """`where` says where the report was saved. A command to run next comes last."""
    found = counts(content)
    tally, total = ", ".join(f"{count} {verdict}" for verdict, count in found.items() if count), sum(found.values())
    lines = [f"{total} concept{'s' * (total != 1)} on {content['rows']:,} rows" + (f": {tally}" if tally else "")]
    lines += [wrapped(sentence)] if (sentence := headline(content)) else []
    lines += _concept_lines(content)
    lines += [wrapped(line) for line in findings(content)]
    lines += [wrapped(each["in_words"].replace("\n ", "")) for each in content.get("readings", [])]
    lines += [wrapped(f"Warning: {warning}") for warning in content["warnings"]]
    groups = [f"{', '.join(checks)} ({need})" for need, checks in skipped_by_need(content).items()]
    lines += [wrapped(f"Skipped: {'; '.join(groups)}.")] if groups else []
    command = content.get("next_command")
    if not command and (steps := next_steps(content)):
        lines += ["Next steps, by cause:", *(line for step in steps for line in _step_lines(step))]
    lines += [where] if where else []
    if command:
        lines += ["Next, judge a few images of the concepts that matter most:", f"  {_printable(command)}"]
    return "\n".join(lines)
