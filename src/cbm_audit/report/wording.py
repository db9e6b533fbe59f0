"""An audit in words, from the content of its report.json."""

import textwrap
from collections import Counter
from typing import Any

ORDER = ("unfaithful", "at risk", "not measurable", "faithful")
Content = dict[str, Any]
_SHOWN = 8


def worst_first(content: Content) -> list[Content]:
    def badness(row: Content) -> tuple[float, ...]:
        quality = next((row[name] for name in ("auroc", "agreement") if row.get(name) is not None), 1)
        return ORDER.index(row["verdict"]), -(row.get("harm") or 0), quality

    return sorted(content["concepts"], key=badness)


def counts(content: Content) -> dict[str, int]:
    found = Counter(row["verdict"] for row in content["concepts"])
    return {verdict: found[verdict] for verdict in ORDER}


def next_steps(content: Content) -> list[str]:
    """A line for each cause: how many concepts have it, and what to do. The commonest first."""
    steps = Counter((row["cause"], row["next_step"]) for row in content["concepts"] if row.get("cause"))
    return [f"{cause} ({count}): {step}" for (cause, step), count in steps.most_common()]


def findings(content: Content) -> list[str]:
    """The checks' sentences about the model or labeller as a whole."""
    return content.get("findings", [])


def skipped_by_need(content: Content) -> dict[str, list[str]]:
    checks: dict[str, list[str]] = {}
    for check, need in content["skipped"].items():
        checks.setdefault(need, []).append(check)
    return checks


def _wrapped(text: str, indent: str = "") -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, 110, initial_indent=indent, subsequent_indent=indent + "  ")


def terminal_summary(content: Content) -> str:
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts(content).items() if count)
    total = len(content["concepts"])
    lines = [f"{total} concept{'s' * (total != 1)} on {content['rows']:,} rows" + (f": {tally}" if tally else "")]
    doubtful = [row for row in worst_first(content) if row["verdict"] != "faithful"]
    lines += [_wrapped(f"{row['concept']}: {row['verdict']}. {row['reason']}", "  ") for row in doubtful[:_SHOWN]]
    if len(doubtful) > _SHOWN:
        lines.append(f"  ... and {len(doubtful) - _SHOWN} more that aren't shown faithful")
    if steps := next_steps(content):
        lines += ["Next steps, by cause:", *(_wrapped(step, "  ") for step in steps)]
    lines += [_wrapped(line) for line in findings(content)]
    lines += [_wrapped(f"Warning: {warning}") for warning in content["warnings"]]
    groups = [f"{', '.join(checks)} ({need})" for need, checks in skipped_by_need(content).items()]
    lines += [_wrapped(f"Skipped: {'; '.join(groups)}.")] if groups else []
    return "\n".join(lines)
